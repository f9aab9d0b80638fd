// lauum, trtri, potri and getri.
#pragma once
#include "cholesky/cholesky.cuh"
#include "inverse/invert.cuh"
#include "inverse/multiply.cuh"

template <class Problem, class Schedule, class Team, class A>
__device__ __forceinline__ void lauum(Schedule schedule, Team team, A a) {
  multiply_by_adjoint<Problem::m_size>(schedule, team, as_lower<Problem>(a));
}

// The inverse X of a lower triangle, with X * L = I to within rounding, as LAPACK gives it.
template <int N, Diagonal diagonal, class Schedule, class Team, class L>
__device__ __forceinline__ void invert_from_left(Schedule schedule, Team team, L l) {
  invert_lower<N, diagonal>(schedule, team, l.transposed().reversed());
}

// Reports a failure, or 0, and says whether the team should return. Teams that share a warp must
// stay in step, so a failed one only idles.
template <class Team, class Info>
__device__ __forceinline__ bool drops_out(Team& team, Info info, int failure) {
  report(team, info, failure);
  if constexpr (Team::size == 1 || Team::size >= warp_size) {
    return failure != 0;
  } else {
    team.active = team.active && failure == 0;
    return false;
  }
}

template <class Problem, class Schedule, class Team, class A, class Info>
__device__ __forceinline__ void trtri(Schedule schedule, Team team, A a, Info info) {
  constexpr bool unit = Problem::diag == diag::unit;
  const int zero = unit ? 0 : first_zero_on_diagonal(team, a);
  if (drops_out(team, info, zero)) return;
  invert_from_left<Problem::m_size, unit ? Diagonal::unit : Diagonal::general>(
      schedule, team, a.template reversed<Problem::fill_mode == fill_mode::upper>());
}

template <class Problem, class Schedule, class Team, class A, class Info>
__device__ __forceinline__ void potri(Schedule schedule, Team team, A a, Info info) {
  const int zero = first_zero_on_diagonal(team, a);
  if (drops_out(team, info, zero)) return;
  invert_from_left<Problem::m_size, Diagonal::general>(schedule, team, as_lower<Problem>(a));
  multiply_by_adjoint<Problem::m_size>(schedule, team, as_lower<Problem>(a));
}

// inverse(A) = inverse(U) * inverse(L) * P. Unlike LAPACK's solve with L, this needs no scratch.
template <class Problem, class Schedule, class Team, class A, class Pivots, class Work, class Info>
__device__ __forceinline__ void getri(Schedule schedule, Team team, A a, Pivots ipiv, Work,
                                      Info info) {
  if (drops_out(team, info, first_fault_in_factors(team, a, ipiv))) return;
  invert_from_left<Problem::m_size, Diagonal::general>(schedule, team, a.reversed());
  invert_from_left<Problem::m_size, Diagonal::unit>(schedule, team, a);
  multiply_factors<Problem::m_size>(schedule, team, a, ipiv);
}
