// What the banded routines share: the view of a band, and triangular solves.
#pragma once
#include "banded/window.cuh"
#include "triangular/substitute.cuh"

// LAPACK's band storage as the square matrix that it stands for, given the row of `ab` that holds
// the main diagonal. Only elements within the band may be touched.
template <class T, class Stored, bool ByRows, bool Conjugated, class Index>
__device__ __forceinline__ auto unbanded(View<T, Stored, ByRows, Conjugated, Index> ab, int main) {
  return View<T, Stored, ByRows, Conjugated, Offset>{ab.address(main, 0), ab.cols, ab.cols,
                                                     ab.row_stride, ab.col_stride - ab.row_stride};
}

// Calls solve(part) for each group of up to Columns columns of b.
template <int Columns, class B, class Solve>
__device__ __forceinline__ void for_each_side_group(B b, Solve solve) {
#pragma unroll 1
  for (int first = 0; first < b.cols; first += Columns)
    solve(b.col_range(first, lesser(Columns, b.cols - first)));
}

// b <- inverse(L) * b, for a lower triangle with Below diagonals under the main one.
template <int Below, Diagonal diagonal, class Team, class L, class B>
__device__ __forceinline__ void substitute_band(General, Team team, L l, B b) {
  using T = typename B::Value;
#pragma unroll 1
  for (int j = 0; j < l.rows; ++j) {
    const int below = lesser(Below, l.rows - 1 - j);
    const auto solved = b.row_range(j, 1);
    const DiagonalDivisor<diagonal, T> pivot(l, j);
    transform(team, solved, [&](T x) { return pivot.divide(x); });
    subtract_outer(team, b.row_range(j + 1, below), l.block(j + 1, j, below, 1), solved);
  }
}

template <int Below, Diagonal diagonal, int Depth, int Length, int K, int Rows, class Team, class L,
          class B>
__device__ __forceinline__ void substitute_band(BandWindow<Depth, Length, K, Rows> window,
                                                Team team, L l, B b) {
  using T = typename B::Value;
  using Row = BandLine<T, Below + 1, K>;  // from the diagonal leftwards
  using Solved = BandLine<T, 0, K>;
  for_each_side_group<K>(b, [&](B x) __attribute__((always_inline)) {
    Solved latest[Below + 1] = {};
    const auto load = [&](int i) __attribute__((always_inline)) {
      Row row{};
#pragma unroll
      for (int c = 0; c <= Below; ++c) row.band[c] = i < l.rows && c <= i ? l(i, i - c) : T(c == 0);
      row.load_sides(x, i);
      return row;
    };
    const auto step = [&](int, Row row) __attribute__((always_inline)) {
      const DiagonalDivisor<diagonal, T> pivot(matrix_at<T, false>(row.band, 1, 1, 1), 0);
#pragma unroll
      for (int c = Below; c > 0; --c) {
        latest[c] = latest[c - 1];
#pragma unroll
        for (int k = 0; k < K; ++k)
          row.side[k] = minus_product(row.side[k], row.band[c], latest[c].side[k]);
      }
#pragma unroll
      for (int k = 0; k < K; ++k) latest[0].side[k] = pivot.divide(row.side[k]);
      return latest[0];
    };
    sweep_band(window, team, l.rows, load, step, [&](int i, Solved row) { row.store_sides(x, i); });
  });
}

// The same team, but writing nothing if the factorisation has failed. Unlike a branch, this keeps
// the teams of a warp in lockstep.
template <class Team>
__device__ __forceinline__ Team unless_failed(Team team, int info) {
  team.active = team.active && info == 0;
  return team;
}
