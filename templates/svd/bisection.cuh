// The singular values of the bidiagonal matrix of a dense one, with several values for each member.
// Unlike the QR iteration, this keeps a whole team busy.
#pragma once
#include "core/rotation.cuh"
#include "svd/scaling.cuh"

struct Bisected {};

// A value is found bit by bit, from the leading bit of its exponent. It lies below 1, and counts as
// 0 if it is below `least`, which is far below the error of the reduction.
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

// Writes `factor` times the singular values to s, in descending order. d and e, which has room for
// N entries, are destroyed. Returns 0, or N for Inf or NaN.
template <int N, class Team, class D, class S, class R>
__device__ __forceinline__ int bisect_singular_values(Team team, D d, D e, S s, R factor) {
  using Format = BisectedBits<R>;
  constexpr int rounds = ceil_div(N, 4 * Team::size), held = ceil_div(N, rounds * Team::size);
  const auto size = bidiagonal_size(team, d, e.row_range(0, N - 1));
  const R scale = size.to_unit() / 4, back = size.from_unit() * 4;
  for_each_element(team, d, [&](int i, int) {
    const R diagonal = d(i) * scale, above = i + 1 < N ? e(i) * scale : R(0);
    d.set(i, diagonal * diagonal);
    e.set(i, above * above);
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
        const R diagonal = d(i), above = e(i);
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
  return size.is_finite() ? 0 : N;
}
