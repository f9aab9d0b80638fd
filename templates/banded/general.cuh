// gbtrf, gbtrs, gbsv and gbsv_no_factors.
#pragma once
#include "banded/replay.cuh"

template <class Problem, class Stored>
__device__ __forceinline__ auto band_factors(Stored ab) {
  return unbanded(ab, Problem::kl + Problem::ku);
}

template <class Problem, class Schedule, class Team, class A, class Pivots>
__device__ __forceinline__ int factor_band(Schedule schedule, Team team, A ab, Pivots ipiv) {
  const auto lu = band_factors<Problem>(ab);
  return eliminate_band<Problem::kl, Problem::ku, true>(schedule, team, lu, lu, ipiv,
                                                        ab.col_range(0, 0));
}

// b <- inverse(U) * b
template <class Problem, class Schedule, class Team, class LU, class B>
__device__ __forceinline__ void substitute_band_back(Schedule schedule, Team team, LU lu, B b) {
  substitute_band<Problem::kl + Problem::ku, Diagonal::general>(schedule, team, lu.reversed(),
                                                                b.rows_reversed());
}

template <class Problem, class Schedule, class Team, class A, class Pivots, class Info>
__device__ __forceinline__ void gbtrf(Schedule schedule, Team team, A ab, Pivots ipiv, Info info) {
  report(team, info, factor_band<Problem>(schedule, team, ab, ipiv));
}

template <class Problem, class Schedule, class Team, class A, class Pivots, class B>
__device__ __forceinline__ void gbtrs(Schedule schedule, Team team, A ab, Pivots ipiv, B b) {
  constexpr int kl = Problem::kl, ku = Problem::ku;
  constexpr bool is_conjugated = Problem::transpose == transpose::conj_transposed;
  const auto lu = band_factors<Problem>(ab).template conjugated<is_conjugated>();
  if constexpr (Problem::transpose == transpose::non_transposed) {
    replay_band<kl, false>(schedule, team, lu, ipiv, b);
    substitute_band_back<Problem>(schedule, team, lu, b);
  } else {
    substitute_band<kl + ku, Diagonal::general>(schedule, team, lu.transposed(), b);
    replay_band<kl, true>(schedule, team, lu, ipiv, b);
  }
}

template <class Problem, class Schedule, class Team, class A, class Pivots, class B, class Info>
__device__ __forceinline__ void gbsv(Schedule schedule, Team team, A ab, Pivots ipiv, B b,
                                     Info info) {
  const int failure = factor_band<Problem>(schedule, team, ab, ipiv);
  gbtrs<Problem>(schedule, unless_failed(team, failure), ab, ipiv, b);
  report(team, info, failure);
}

template <class Problem, class Schedule, class Team, class A, class B, class Scratch, class Info>
__device__ __forceinline__ void gbsv_no_factors(Schedule schedule, Team team, A ab, B b,
                                                Scratch afb, Info info) {
  const auto lu = unbanded(afb, Problem::kl).transposed();  // a row of U in each column
  const int failure = eliminate_band<Problem::kl, Problem::ku, false>(
      schedule, team, unbanded(ab, Problem::ku), lu, nullptr, b);
  substitute_band_back<Problem>(schedule, team, lu, b);
  report(team, info, failure);
}
