// pbtrf, pbtrs and pbsv.
#pragma once
#include "banded/band.cuh"

// A = L * L^H in place, for Below diagonals under the main one. Returns 0, or the 1-based column of
// the first pivot that is not positive.
template <int Below, class Team, class Matrix>
__device__ __forceinline__ int band_cholesky(General, Team team, Matrix a) {
  using T = typename Matrix::Value;
#pragma unroll 1
  for (int j = 0; j < a.cols; ++j) {
    const auto pivot = real(a(j, j));
    team.sync();
    if (!(pivot > 0)) return j + 1;

    const int below = lesser(Below, a.rows - 1 - j);
    const auto root = sqrt(pivot), inverse = 1 / root;
    const auto column = a.block(j + 1, j, below, 1);
    if (team.rank == 0) a.set(j, j, root);
    transform(team, column, [&](T x) { return x * inverse; });
    subtract_outer<Part::lower>(team, a.block(j + 1, j + 1, below, below), column,
                                column.adjoint());
  }
  return 0;
}

// Each step finds one row of L from the Below rows before it.
template <int Below, int Depth, int K, class Team, class Matrix>
__device__ __forceinline__ int band_cholesky(BandWindow<Depth, K>, Team team, Matrix a) {
  using T = typename Matrix::Value;
  using Row = BandLine<T, Below + 1, 0>;  // from the diagonal leftwards
  Row latest[Below + 1] = {};             // each with the reciprocal of its diagonal entry
  int info = 0;
  const auto load = [&](int i) __attribute__((always_inline)) {
    Row row{};
#pragma unroll
    for (int c = 0; c <= Below; ++c) row.band[c] = i < a.rows && c <= i ? a(i, i - c) : T(c == 0);
    return row;
  };
  const auto step = [&](int i, Row row) __attribute__((always_inline)) {
#pragma unroll
    for (int c = Below; c > 0; --c) {
      latest[c] = latest[c - 1];
#pragma unroll
      for (int left = Below; left > c; --left)
        row.band[c] = minus_product(row.band[c], row.band[left], conj(latest[c].band[left - c]));
      row.band[c] = row.band[c] * real(latest[c].band[0]);
      row.band[0] = minus_product(row.band[0], row.band[c], conj(row.band[c]));
    }
    const auto pivot = real(row.band[0]), inverse = inverse_root(pivot);
    if (info == 0 && i < a.rows && !(pivot > 0)) info = i + 1;
    latest[0] = row;
    latest[0].band[0] = inverse;
    row.band[0] = root_from_inverse(pivot, inverse);
    return row;
  };
  const auto store = [&](int i, Row row) __attribute__((always_inline)) {
#pragma unroll
    for (int c = 0; c <= Below; ++c)
      if (c <= i) a.set(i, i - c, row.band[c]);
  };
  sweep_band<Depth>(team, a.rows, load, step, store);
  return info;
}

// A = U^H * U is the lower problem with L = U^H.
template <class Problem, class Stored>
__device__ __forceinline__ auto as_lower_band(Stored ab) {
  if constexpr (Problem::fill_mode == fill_mode::upper)
    return unbanded(ab, Problem::kl).adjoint();
  else
    return unbanded(ab, 0);
}

template <class Problem, class Schedule, class Team, class A, class Info>
__device__ __forceinline__ void pbtrf(Schedule schedule, Team team, A ab, Info info) {
  report(team, info, band_cholesky<Problem::kl>(schedule, team, as_lower_band<Problem>(ab)));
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
  const int failure = band_cholesky<Problem::kl>(schedule, team, as_lower_band<Problem>(ab));
  pbtrs<Problem, Diagonal::roots>(schedule, unless_failed(team, failure), ab, b);
  report(team, info, failure);
}
