// What the banded routines share: the view of a band, the sweep along it, and triangular solves.
#pragma once
#include "triangular/substitute.cuh"

// LAPACK's band storage as the square matrix that it stands for, given the row of `ab` that holds
// the main diagonal. Only elements within the band may be touched.
template <class T, class Stored, bool ByRows, bool Conjugated, class Index>
__device__ __forceinline__ auto unbanded(View<T, Stored, ByRows, Conjugated, Index> ab, int main) {
  return View<T, Stored, ByRows, Conjugated, Offset>{ab.address(main, 0), ab.cols, ab.cols,
                                                     ab.row_stride, ab.col_stride - ab.row_stride};
}

// The rows that a step works on lie in registers, and slide along the band. A team is one thread or
// some lanes of a warp. Its members all do the same arithmetic, but take turns to load and store a
// step's line, so that together they touch whole sectors. Each loads Depth lines at a time, while
// the last are still in use. Up to Columns right-hand sides share a pass.
template <int Depth, int Columns>
struct BandWindow {};

// What one step of a sweep takes or gives: Length elements of the band, and a row of K right-hand
// sides.
template <class T, int Length, int K, bool HasPivot = false>
struct BandLine {
  T band[greater(Length, 1)], side[greater(K, 1)];
  int pivot;

  template <class Team>
  __device__ __forceinline__ BandLine of_member(Team team, int source) const {
    BandLine line{};
#pragma unroll
    for (int c = 0; c < Length; ++c) line.band[c] = team.fetch(band[c], source);
#pragma unroll
    for (int c = 0; c < K; ++c) line.side[c] = team.fetch(side[c], source);
    if constexpr (HasPivot) line.pivot = team.fetch(pivot, source);
    return line;
  }

  // By selects, where a branch could turn into an index, which would send the lines to memory.
  __device__ __forceinline__ void take_if(bool wanted, const BandLine& other) {
#pragma unroll
    for (int c = 0; c < Length; ++c) band[c] = chosen(wanted, other.band[c], band[c]);
#pragma unroll
    for (int c = 0; c < K; ++c) side[c] = chosen(wanted, other.side[c], side[c]);
    if constexpr (HasPivot) pivot = wanted ? other.pivot : pivot;
  }
  static __device__ __forceinline__ T chosen(bool is_first, T first, T second) {
    if constexpr (is_complex<T>)
      return {is_first ? first.re : second.re, is_first ? first.im : second.im};
    else
      return is_first ? first : second;
  }

  // A row or a column that b lacks is zero here, and is not stored.
  template <class B>
  __device__ __forceinline__ void load_sides(B b, int i) {
#pragma unroll
    for (int c = 0; c < K; ++c) side[c] = i >= 0 && i < b.rows && c < b.cols ? b(i, c) : T(0);
  }
  template <class B>
  __device__ __forceinline__ void store_sides(B b, int i) const {
#pragma unroll
    for (int c = 0; c < K; ++c)
      if (i >= 0 && i < b.rows && c < b.cols) b.set(i, c, side[c]);
  }
};

// store(t, step(t, load(t))) for t from 0 to steps - 1. Every member makes every step. `load` and
// `step` are also called past the end. A store may overwrite only what has been loaded for its own
// step or an earlier one.
template <int Depth, class Team, class Load, class Step, class Store>
__device__ __forceinline__ void sweep_band(Team team, int steps, Load load, Step step,
                                           Store store) {
  constexpr int run = Depth * Team::size;
  decltype(load(0)) present[Depth], coming[Depth] = {};
#pragma unroll 1
  for (int start = -run; start < steps; start += run) {
#pragma unroll
    for (int d = 0; d < Depth; ++d) {
      present[d] = coming[d];
      coming[d] = load(start + run + d * Team::size + team.rank);
    }
    team.sync();
#pragma unroll 1
    for (int first = greater(start, 0); first < lesser(start + run, steps); first += Team::size) {
      decltype(step(0, present[0])) own{};
#pragma unroll 2
      for (int member = 0; member < Team::size; ++member) {
        own.take_if(member == team.rank, step(first + member, present[0].of_member(team, member)));
      }
      if (team.active && first + team.rank < steps) store(first + team.rank, own);
#pragma unroll
      for (int d = 1; d < Depth; ++d) present[d - 1] = present[d];
    }
  }
  team.sync();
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

template <int Below, Diagonal diagonal, int Depth, int K, class Team, class L, class B>
__device__ __forceinline__ void substitute_band(BandWindow<Depth, K>, Team team, L l, B b) {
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
    sweep_band<Depth>(team, l.rows, load, step, [&](int i, Solved row) { row.store_sides(x, i); });
  });
}

// The same team, but writing nothing if the factorisation has failed. Unlike a branch, this keeps
// the teams of a warp in lockstep.
template <class Team>
__device__ __forceinline__ Team unless_failed(Team team, int info) {
  team.active = team.active && info == 0;
  return team;
}
