// The Cholesky factorisation of a band.
#pragma once
#include "banded/band.cuh"

// A = L * L^H, for Below diagonals under the main one. If InPlace, `l` is `a`. Otherwise b becomes
// inverse(L) * b too. Returns 0, or the 1-based column of the first pivot that is not positive.
template <int Below, bool InPlace, class Team, class A, class L, class B>
__device__ __forceinline__ int band_cholesky(General, Team team, A a, L l, B b) {
  using T = typename A::Value;
  if constexpr (!InPlace) {
#pragma unroll 1
    for (int j = team.rank; j < a.cols; j += Team::size) {
#pragma unroll 1
      for (int i = j; i < lesser(a.rows, j + Below + 1); ++i) l.set(i, j, a(i, j));
    }
    team.sync();
  }
#pragma unroll 1
  for (int j = 0; j < a.cols; ++j) {
    const auto pivot = real(l(j, j));
    team.sync();
    if (!(pivot > 0)) return j + 1;

    const int below = lesser(Below, a.rows - 1 - j);
    const auto root = sqrt(pivot), inverse = 1 / root;
    const auto column = l.block(j + 1, j, below, 1);
    if (team.rank == 0) l.set(j, j, root);
    transform(team, column, [&](T x) { return x * inverse; });
    subtract_outer<Part::lower>(team, l.block(j + 1, j + 1, below, below), column,
                                column.adjoint());
  }
  if constexpr (!InPlace) substitute_band<Below, Diagonal::roots>(General{}, team, l, b);
  return 0;
}

template <class Schedule>
inline constexpr bool stores_columns = true;
template <int Depth, int Length, int Columns>
inline constexpr bool stores_columns<BandWindow<Depth, Length, Columns, 0>> = false;

// In a narrow window, each step finds one row of L from the Below rows before it.
template <int Below, int K, class Window, class Team, class A, class L, class B>
__device__ __forceinline__ int band_cholesky_alone(Window window, Team team, A a, L l, B b) {
  using T = typename A::Value;
  using Row = BandLine<T, Below + 1, K>;  // from the diagonal leftwards
  Row latest[Below + 1] = {};             // each with the reciprocal of its diagonal entry
  int info = 0;
  const auto load = [&](int i) __attribute__((always_inline)) {
    Row row{};
#pragma unroll
    for (int c = 0; c <= Below; ++c) row.band[c] = i < a.rows && c <= i ? a(i, i - c) : T(c == 0);
    row.load_sides(b, i);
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
#pragma unroll
      for (int k = 0; k < K; ++k)
        row.side[k] = minus_product(row.side[k], row.band[c], latest[c].side[k]);
    }
    const auto pivot = real(row.band[0]), inverse = inverse_root(pivot);
    if (info == 0 && !(pivot > 0)) info = i + 1;
#pragma unroll
    for (int k = 0; k < K; ++k) row.side[k] = row.side[k] * inverse;
    latest[0] = row;
    latest[0].band[0] = inverse;
    row.band[0] = root_from_inverse(pivot, inverse);
    return row;
  };
  const auto store = [&](int i, Row row) __attribute__((always_inline)) {
#pragma unroll
    for (int c = 0; c <= Below; ++c)
      if (c <= i) l.set(i, i - c, row.band[c]);
    row.store_sides(b, i);
  };
  sweep_band(window, team, a.rows, load, step, store);
  return team.fetch(info, 0);
}

// In a wide one, row t enters at step t, and column j = t - Below leaves. The rows share that
// column through its slot, and it is divided by the root of its pivot only as it is stored.
template <int Below, int K, class Window, class Team, class A, class L, class B>
__device__ __forceinline__ int band_cholesky_together(Window window, Team team, A a, L l, B b) {
  using T = typename A::Value;
  using Row = BandLine<T, Below + 1, K>;  // from column j on
  using Column = Row;                     // from the diagonal down, with row j of b
  using Slot = typename Window::template Slot<T>;
  const int n = a.rows;
  int info = 0;
  DealtRows<Row, Below, Window::rows> own(team);

  const auto load = [&](int t) __attribute__((always_inline)) {
    Row row{};
#pragma unroll
    for (int c = 0, j = t - Below; c <= Below; ++c, ++j)
      row.band[c] = t < n && j >= 0 ? a(t, j) : T(0);
    row.load_sides(b, t);
    return row;
  };
  const auto step = [&](int t, Slot& slot) __attribute__((always_inline)) {
    own.enter(slot);
    team.sync();
#pragma unroll
    for (int r = 0; r < Window::rows; ++r) {
      if (own.place[r] >= 0) slot.entry[own.place[r]] = own.row[r].band[0];
#pragma unroll
      for (int k = 0; k < K; ++k)
        if (own.place[r] == 0) slot.entry[Row::length + k] = own.row[r].side[k];
    }
    team.sync();
    Row top = Column::in(slot);
#pragma unroll
    for (int c = 1; c <= Below; ++c) top.band[c] = conj(top.band[c]);
    const auto pivot = real(top.band[0]), inverse = inverse_root(pivot);
    if (info == 0 && !(pivot > 0)) info = t - Below + 1;
#pragma unroll
    for (int r = 0; r < Window::rows; ++r)
      own.row[r] = own.row[r].eliminated(own.row[r].band[0] * inverse * inverse, top);
    own.slide();
  };
  const auto store = [&](int t, Column column) __attribute__((always_inline)) {
    const int j = t - Below;
    if (j < 0) return;
    const auto pivot = real(column.band[0]), inverse = inverse_root(pivot);
    l.set(j, j, root_from_inverse(pivot, inverse));
#pragma unroll
    for (int c = 1; c <= Below; ++c)
      if (j + c < n) l.set(j + c, j, column.band[c] * inverse);
#pragma unroll
    for (int k = 0; k < K; ++k) column.side[k] = column.side[k] * inverse;
    column.store_sides(b, j);
  };
  sweep_slots<Column, true, Below>(window, team, n + Below, load, step, store);
  return info;
}

template <int Below, bool InPlace, int Depth, int Length, int Columns, int Rows, class Team,
          class A, class L, class B>
__device__ __forceinline__ int band_cholesky(BandWindow<Depth, Length, Columns, Rows> window,
                                             Team team, A a, L l, B b) {
  constexpr int K = InPlace ? 0 : Columns;
  if constexpr (Rows > 0)
    return band_cholesky_together<Below, K>(window, team, a, l, b);
  else
    return band_cholesky_alone<Below, K>(window, team, a, l, b);
}
