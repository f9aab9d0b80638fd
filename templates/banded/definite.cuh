// pbtrf, pbtrs, pbsv and pbsv_no_factors.
#pragma once
#include "banded/cholesky.cuh"

// A = U^H * U is the lower problem with L = U^H.
template <class Problem, class Stored>
__device__ __forceinline__ auto as_lower_band(Stored ab) {
  if constexpr (Problem::fill_mode == fill_mode::upper)
    return unbanded(ab, Problem::kl).adjoint();
  else
    return unbanded(ab, 0);
}

template <class Problem, class Schedule, class Team, class A>
__device__ __forceinline__ int factor_definite_band(Schedule schedule, Team team, A ab) {
  const auto l = as_lower_band<Problem>(ab);
  return band_cholesky<Problem::kl, true>(schedule, team, l, l, ab.col_range(0, 0));
}

template <class Problem, class Schedule, class Team, class A, class Info>
__device__ __forceinline__ void pbtrf(Schedule schedule, Team team, A ab, Info info) {
  report(team, info, factor_definite_band<Problem>(schedule, team, ab));
}

template <class Problem, Diagonal diagonal = Diagonal::general, class Schedule, class Team, class A,
          class B>
__device__ __forceinline__ void pbtrs(Schedule schedule, Team team, A ab, B b) {
  const auto l = as_lower_band<Problem>(ab);
  substitute_band<Problem::kl, diagonal>(schedule, team, l, b);
  substitute_band<Problem::kl, diagonal>(schedule, team, l.adjoint().reversed(), b.rows_reversed());
}

template <class Problem, class Schedule, class Team, class A, class B, class Info>
__device__ __forceinline__ void pbsv(Schedule schedule, Team team, A ab, B b, Info info) {
  const int failure = factor_definite_band<Problem>(schedule, team, ab);
  pbtrs<Problem, Diagonal::roots>(schedule, unless_failed(team, failure), ab, b);
  report(team, info, failure);
}

template <class Problem, class Schedule, class Team, class A, class B, class Scratch, class Info>
__device__ __forceinline__ void pbsv_no_factors(Schedule schedule, Team team, A ab, B b,
                                                Scratch afb, Info info) {
  constexpr int kl = Problem::kl;
  // What a step gives, a row of L or a column, goes in one column of afb.
  constexpr bool by_rows = !stores_columns<Schedule>;
  const auto l = unbanded(afb, by_rows ? kl : 0).template transposed<by_rows>();
  const int failure = band_cholesky<kl, false>(schedule, team, as_lower_band<Problem>(ab), l, b);
  substitute_band<kl, Diagonal::roots>(schedule, unless_failed(team, failure),
                                       l.adjoint().reversed(), b.rows_reversed());
  report(team, info, failure);
}
