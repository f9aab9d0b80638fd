// lasyf, sytrf, sytrs and sysv. A = U * D * U^T is the lower problem with every index reversed.
#pragma once
#include "indefinite/factor.cuh"
#include "indefinite/solve.cuh"

template <class Problem>
inline constexpr bool runs_backwards = Problem::fill_mode == fill_mode::upper;

template <class Problem, class Schedule, class Team, class A, class Ipiv, class Work>
__device__ __forceinline__ SymmetricOutcome factor_as_lower(Schedule schedule, Team team, A a,
                                                            Ipiv ipiv, Work work, int wanted) {
  constexpr bool upper = runs_backwards<Problem>;
  return factor_symmetric(schedule, team, a.template reversed<upper>(),
                          SymmetricPivots<upper, Ipiv>{ipiv}, work, wanted);
}

// No step starts in column nb unless the whole matrix is wanted, since it might take two.
template <class Problem, class Schedule, class Team, class Count, class A, class Ipiv, class Work,
          class Info>
__device__ __forceinline__ void lasyf(Schedule schedule, Team team, Count kb, A a, Ipiv ipiv,
                                      Work work, Info info) {
  constexpr int n = Problem::m_size, nb = Problem::k_size;
  const auto outcome = factor_as_lower<Problem>(schedule, team, a, ipiv, work, nb < n ? nb - 1 : n);
  report(team, kb, outcome.columns);
  report(team, info, outcome.info);
}

template <class Problem, class Schedule, class Team, class A, class Ipiv, class Work, class Info>
__device__ __forceinline__ void sytrf(Schedule schedule, Team team, A a, Ipiv ipiv, Work work,
                                      Info info) {
  report(team, info, factor_as_lower<Problem>(schedule, team, a, ipiv, work, a.rows).info);
}

template <class Problem, class Schedule, class Team, class A, class Ipiv, class B>
__device__ __forceinline__ void sytrs(Schedule, Team team, A a, Ipiv ipiv, B b) {
  constexpr bool upper = runs_backwards<Problem>;
  solve_symmetric<Problem::k_size>(team, a.template reversed<upper>(),
                                   SymmetricPivots<upper, Ipiv>{ipiv},
                                   b.template rows_reversed<upper>());
}

template <class Problem, class Schedule, class Team, class A, class Ipiv, class B, class Work,
          class Info>
__device__ __forceinline__ void sysv(Schedule schedule, Team team, A a, Ipiv ipiv, B b, Work work,
                                     Info info) {
  const int failure = factor_as_lower<Problem>(schedule, team, a, ipiv, work, a.rows).info;
  report(team, info, failure);
  if (failure == 0) sytrs<Problem>(schedule, team, a, ipiv, b);
}
