// The eigenvalues of a tridiagonal matrix that is too long for registers, by one thread. Every
// sweep starts at the first row, so the lanes of a warp keep to the same rows.
#pragma once
#include "core/swizzled.cuh"
#include "eigen/network.cuh"
#include "eigen/unit_steps.cuh"

struct EigenInPlace {};

template <class Problem, class Team, class D, class E>
__device__ __forceinline__ int eigen_tridiagonal(EigenInPlace, Team team, D d, E e, NoVectors) {
  using R = typename D::Value;
  constexpr int N = Problem::m_size;
  const auto size = magnitude_of(team, d, e);
  transform(team, d, [&](R x) { return x * size.to_unit(); });
  transform(team, e, [&](R x) { return x * size.to_unit(); });

  int last = N - 1;
#pragma unroll 1
  for (int budget = sweeps_per_value * N; budget > 0; --budget) {
    while (last > 0 && !couples(d(last - 1), e(last - 1), d(last))) --last;
    if (last == 0) break;
    ExplicitSweep<R> sweep(d(0), wilkinson_shift(d(last - 1), e(last - 1) * e(last - 1), d(last)));
    d.set(0, sweep.step(e(0), d(1)).d);
    // Operands are loaded a step ahead, since no load may pass a store.
    R next_e = e(lesser(1, N - 2)), next_d = d(lesser(2, N - 1));
#pragma unroll 4
    for (int i = 1; i < last; ++i) {
      const R beside = next_e, below = next_d;
      if (i < N - 2) {
        next_e = e(i + 1);
        next_d = d(i + 2);
      }
      const auto settled = sweep.step(beside, below);
      d.set(i, settled.d);
      e.set(i - 1, settled.e_above);
    }
    d.set(last, sweep.finish().d);
    e.set(last - 1, sweep.finish().e_above);
  }

  const Outcome<R> outcome(size, last == 0, N);
  transform(team, d, [&](R x) { return x * outcome.scale; });
  sort_by_network<N, 2>(d);
  return clear_off_diagonal(team, e, outcome.info);
}

template <class Problem, int Period, class Team, class D, class E>
__device__ __forceinline__ int eigen_tridiagonal(SwizzledDiagonal<Period, EigenInPlace>, Team team,
                                                 D d, E e, NoVectors none) {
  const Swizzled<Period, D> swizzled{d};
  swizzled.exchange();
  const int info = eigen_tridiagonal<Problem>(EigenInPlace{}, team, swizzled, e, none);
  swizzled.exchange();
  return info;
}
