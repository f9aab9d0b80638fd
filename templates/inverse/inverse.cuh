// lauum, trtri, potri and getri.
#pragma once
#include "cholesky/cholesky.cuh"
#include "core/pivot.cuh"
#include "core/spoil.cuh"
#include "inverse/invert.cuh"
#include "inverse/multiply.cuh"

template <class Problem, class Schedule, class Team, class A>
__device__ __forceinline__ void lauum(Schedule schedule, Team team, A a) {
  multiply_by_adjoint(schedule, team, as_lower<Problem>(a));
}

// The inverse X of a lower triangle, with X * L = I to within rounding, as LAPACK gives it.
template <Diagonal diagonal, class Schedule, class Team, class L>
__device__ __forceinline__ void invert_from_left(Schedule schedule, Team team, L l) {
  invert_lower<diagonal>(schedule, team, l.transposed().reversed());
}

template <class Problem, class Schedule, class Team, class A, class Info>
__device__ __forceinline__ void trtri(Schedule schedule, Team team, A a, Info info) {
  constexpr bool unit = Problem::diag == diag::unit;
  const int zero = unit ? 0 : first_zero_on_diagonal(team, a);
  report(team, info, zero);
  if (zero != 0) return;
  invert_from_left<unit ? Diagonal::unit : Diagonal::general>(
      schedule, team, a.template reversed<Problem::fill_mode == fill_mode::upper>());
}

template <class Problem, class Schedule, class Team, class A, class Info>
__device__ __forceinline__ void potri(Schedule schedule, Team team, A a, Info info) {
  const int zero = first_zero_on_diagonal(team, a);
  report(team, info, zero);
  if (zero != 0) return;
  invert_from_left<Diagonal::general>(schedule, team, as_lower<Problem>(a));
  multiply_by_adjoint(schedule, team, as_lower<Problem>(a));
}

// inverse(A) = inverse(U) * inverse(L) * P. Unlike LAPACK's solve with L, this needs no scratch.
template <class Problem, class Schedule, class Team, class A, class Pivots, class Work, class Info>
__device__ __forceinline__ void getri(Schedule schedule, Team team, A a, Pivots ipiv, Work,
                                      Info info) {
  const int n = a.rows, stray = first_stray_pivot(team, ipiv, 0, n, n);
  const int zero = first_zero_on_diagonal(team, a), failure = stray < n ? n + stray + 1 : zero;
  report(team, info, failure);
  if (failure != 0) return;
  invert_from_left<Diagonal::general>(schedule, team, a.reversed());
  invert_from_left<Diagonal::unit>(schedule, team, a);
  multiply_triangles<Part::whole>(schedule, team, a, a);
  interchange_rows<true>(team, a.transposed(), ipiv, 0, a.rows);
}
