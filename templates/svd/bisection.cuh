// The singular values of the bidiagonal matrix of a dense one, with several values for each member.
// Unlike the QR iteration, this keeps a whole team busy.
#pragma once
#include "core/rotation.cuh"
#include "svd/bidiagonal.cuh"

struct Bisected {};

// A value is found bit by bit, from the leading bit of its exponent. It lies below 1, and cannot be
// found if it is below `least`, where the products of squares underflow.
template <class R>
struct BisectedBits;
template <>
struct BisectedBits<float> {
  using Bits = int;
  static constexpr int count = 28;
  static constexpr Bits least = (127 - 32) << 23;
  static constexpr float nudge = 0x1p-48f;
  static __device__ __forceinline__ float value(Bits bits) { return __int_as_float(bits); }
};
template <>
struct BisectedBits<double> {
  using Bits = long long;
  static constexpr int count = 59;
  static constexpr Bits least = (1023LL - 128) << 52;
  static constexpr double nudge = 0x1p-106;
  static __device__ __forceinline__ double value(Bits bits) { return __longlong_as_double(bits); }
};

// Writes `factor` times the singular values to s, in descending order. d and e are destroyed, and
// `squares` has room for 2 N. The first member gets `info`, as from `bidiagonal_svd`.
template <int N, class Team, class D, class S, class R>
__device__ __forceinline__ int bisect_singular_values(Team team, D d, D e, S s, R factor,
                                                      R* squares) {
  using Format = BisectedBits<R>;
  constexpr int rounds = ceil_div(N, 4 * Team::size), held = ceil_div(N, rounds * Team::size);
  const auto d_squared = matrix_at<R, false>(squares, N, 1, N);
  const auto e_squared = matrix_at<R, false>(squares + N, N, 1, N);
  const auto size = bidiagonal_size(team, d, e);
  const R scale = size.to_unit() / 4, back = size.from_unit() * 4;
  for_each_element(team, d, [&](int i, int) {
    const R diagonal = d(i) * scale, above = i + 1 < N ? e(i) * scale : R(0);
    d_squared.set(i, diagonal * diagonal);
    e_squared.set(i, above * above);
  });

#pragma unroll 1
  for (int first = team.rank; team.active && first < N; first += held * Team::size) {
    typename Format::Bits found[held];
#pragma unroll
    for (int k = 0; k < held; ++k) found[k] = Format::least;
#pragma unroll 1
    for (auto bit = typename Format::Bits(1) << (Format::count - 1); bit > 0; bit >>= 1) {
      // The pivots of B^T * B - x^2 by the stationary qd transform. One is negative for each value
      // below x, and the nudge makes a zero one positive.
      R square[held], nudge[held], carried[held];
      int below[held];
#pragma unroll
      for (int k = 0; k < held; ++k) {
        const R x = Format::value(found[k] + bit);
        square[k] = x * x;
        nudge[k] = square[k] * Format::nudge;
        carried[k] = -square[k];
        below[k] = 0;
      }
#pragma unroll 8
      for (int i = 0; i < N; ++i) {
        const R diagonal = d_squared(i), above = e_squared(i);
#pragma unroll
        for (int k = 0; k < held; ++k) {
          const R pivot = (diagonal + carried[k]) + nudge[k];
          below[k] += signbit(pivot);
          carried[k] = fma(carried[k] * above, quick_reciprocal(pivot), -square[k]);
        }
      }
#pragma unroll
      for (int k = 0; k < held; ++k)
        if (below[k] < N - first - k * Team::size) found[k] += bit;
    }
#pragma unroll
    for (int k = 0; k < held; ++k) {
      const R value = found[k] == Format::least ? R(0) : Format::value(found[k]);
      if (first + k * Team::size < N) s.set(first + k * Team::size, value * back * factor);
    }
  }
  team.sync();
  if (!any_team_in_warp(team, s(N - 1) == 0)) return size.is_finite() ? 0 : N;

  // A value was too small to find, which leaves this problem to the QR iteration.
  Team unfinished = team;
  unfinished.active = team.active && s(N - 1) == 0;
  const auto no_factors = singular_factors<false, 0, 0, 0>(d, d, d);
  const int info = bidiagonal_svd<N>(General{}, unfinished, d, e, no_factors);
  for_each_element(unfinished, s, [&](int i, int) { s.set(i, d(i) * factor); });
  return !size.is_finite() ? N : unfinished.active ? info : 0;
}
