// trsqrt. Block (i, j) of the root needs those below it and those to its left, so the members take
// the blocks of one superdiagonal at a time.
#pragma once
#include "schur/blocks.cuh"
#include "schur/sylvester.cuh"

// The principal root over the whole exponent range.
template <class R>
__device__ __forceinline__ Complex<R> root_of_any(Complex<R> x) {
  constexpr R up = SafeRange<R>::rescue, root_of_up = same_type<R, float> ? 0x1p15 : 0x1p30;
  const bool is_small = taxicab(x) < 1;
  return principal_root(x * (is_small ? up : 1 / up)) * (is_small ? 1 / root_of_up : root_of_up);
}

// Replaces the block that starts at t(k, k) by its root, which is NaN if that is not real.
template <class M>
__device__ __forceinline__ void root_diagonal_block(M t, int k) {
  using T = typename M::Value;
  if constexpr (is_complex<T>) {
    t.set(k, k, root_of_any(t(k, k)));
  } else if (is_joined_above(t, k + 1)) {
    const T b = t(k, k + 1), c = t(k + 1, k);
    const T middle = root_of_any(Complex<T>(t(k, k), sqrt(fabs(b)) * sqrt(fabs(c)))).re;
    t.set(k, k, middle), t.set(k, k + 1, b / (2 * middle));
    t.set(k + 1, k, kept_nonzero(c / (2 * middle), c)), t.set(k + 1, k + 1, middle);
  } else {
    t.set(k, k, sqrt(t(k, k)));
  }
}

template <class Problem, class Schedule, class Team, class M, class Noise, class Info>
__device__ __forceinline__ void trsqrt(Schedule, Team team, M t, Noise noise, Info info) {
  using T = typename M::Value;
  using R = Real<T>;
  constexpr int n = Problem::m_size, depth = !is_complex<T>;
  const Walker<n, Team> walk{team};
  // Neighbouring blocks are told apart by entries that a root overwrites, so they take turns.
#pragma unroll 1
  for (int parity = 0; parity < 2; ++parity) {
    walk.share(0, (n + 1 - parity) / 2, [&](int half) {
      if (!is_joined_above(t, 2 * half + parity)) root_diagonal_block(t, 2 * half + parity);
    });
    team.sync();
  }
#pragma unroll 1
  for (int distance = 1; distance < n; ++distance) {
    walk.share(0, n - distance, [&](int top) {
      const int last = top + distance;
      if (is_joined_above(t, top) || is_joined_above(t, last + 1)) return;
      if (distance == 1 && is_joined_above(t, last)) return;
      SylvesterBlock<T> block(t, t, t, top, last);
      walk.each(block.bottom() + 1, block.first(), [&](int k) { block.subtract(t, t, k); });
      const bool is_noise = taxicab(block.x[0]) <= noise(0);
      if (block.solve(t, t, R(1), R(1), R(0)) && is_noise) block.x[0] = T(0);
      block.store(t);
    });
    team.sync();
  }
  report(team, info, !magnitude_to_depth(team, t, depth).is_finite());
}
