#pragma once
#include "triangular/substitute.cuh"

// X * op(A) = B is op(A)^T * X^T = B^T, so the right side is the left one, transposed.
template <class Problem, class Schedule, class Team, class A, class B>
__device__ __forceinline__ void trsm(Schedule schedule, Team team, A a, B b) {
  constexpr bool right = Problem::side == side::right;
  constexpr bool flip = right != (Problem::transpose != transpose::non_transposed);
  constexpr bool conjugate = Problem::transpose == transpose::conj_transposed;
  constexpr bool upper = flip != (Problem::fill_mode == fill_mode::upper);
  constexpr Diagonal diagonal = Problem::diag == diag::unit ? Diagonal::unit : Diagonal::general;
  solve_triangular<(right ? Problem::n_size : Problem::m_size), upper, diagonal>(
      schedule, team, a.template transposed<flip>().template conjugated<conjugate>(),
      b.template transposed<right>());
}
