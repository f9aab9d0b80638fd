// sterf, steqr and htev, and the general form of the last two.
#pragma once
#include "eigen/jobs.cuh"

// d <- eigenvalues, ascending; e <- 0; z as the Job asks. Returns `info`. Each schedule has an
// overload.
template <class Problem, class Team, class D, class E, class Z>
__device__ __forceinline__ int eigen_tridiagonal(General, Team team, D d, E e, Z z) {
  if constexpr (Problem::job == job::all_vectors) set_identity(team, z);
  return implicit_ql(team, d, e, z);
}

template <class Problem, class Schedule, class Team, class D, class E, class V, class Info>
__device__ __forceinline__ void htev(Schedule schedule, Team team, D d, E e, V v, Info info) {
  report(team, info, eigen_tridiagonal<Problem>(schedule, team, d, e, vectors_in<Problem>(v)));
}

// Its schedules are those that follow the grading: see eigen/graded.cuh.
template <class Problem, class Schedule, class Team, class D, class E, class C, class Info>
__device__ __forceinline__ void steqr(Schedule schedule, Team team, D d, E e, C c, Info info) {
  htev<Problem>(schedule, team, d, e, c, info);
}

template <class Problem, class Team, class D, class E, class Info>
__device__ __forceinline__ void sterf(General, Team team, D d, E e, Info info) {
  report(team, info, root_free_ql(team, d, e));
}
