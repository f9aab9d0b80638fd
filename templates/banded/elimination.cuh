// Gaussian elimination with row interchanges in a band, of KL diagonals below the main one and KU
// above it. U has KL + KU above it. As in LAPACK, an interchange leaves earlier multipliers where
// they are, so L is applied a step at a time.
#pragma once
#include "banded/band.cuh"
#include "core/pivot.cuh"

// Makes the factors of `a` in `lu`, which may be the same. If Keeps, it writes `ipiv`. Otherwise it
// makes its steps in b too, and only U is sure to be stored. Returns 0, or the first column, from
// 1, whose pivot is zero.
template <int KL, int KU, bool Keeps, class Team, class A, class LU, class Pivots, class B>
__device__ __forceinline__ int eliminate_band(General, Team team, A a, LU lu, Pivots ipiv, B b) {
  using T = typename A::Value;
  const int n = a.rows;
#pragma unroll 1
  for (int j = team.rank; j < n; j += Team::size) {
#pragma unroll 1
    for (int i = greater(0, j - KL - KU); i < lesser(n, Keeps ? j - KU : j + KL + 1); ++i)
      lu.set(i, j, i < j - KU ? T(0) : a(i, j));
  }
  team.sync();

  int info = 0, reached = 0;  // the last column that any pivot row has reached
#pragma unroll 1
  for (int j = 0; j < n; ++j) {
    const int below = lesser(KL, n - 1 - j);
    const auto pivot = find_pivot(team, lu.block(j, j, below + 1, 1));
    if constexpr (Keeps) report(team, ipiv.row_range(j, 1), j + pivot.index + 1);
    if (pivot.size == 0) {
      if (info == 0) info = j + 1;
      continue;
    }
    reached = greater(reached, lesser(j + pivot.index + KU, n - 1));
    const auto rows = lu.block(j, j, below + 1, reached - j + 1);
    const auto multipliers = rows.below_diagonal(0);
    swap_rows(team, rows, 0, pivot.index);
    const Divisor<T> divisor(rows(0, 0));
    transform(team, multipliers, [&](T x) { return divisor.divide(x); });
    subtract_outer(team, rows.trailing(1), multipliers, rows.block(0, 1, 1, reached - j));
    if constexpr (!Keeps) {
      swap_rows(team, b, j, j + pivot.index);
      subtract_outer(team, b.row_range(j + 1, below), multipliers, b.row_range(j, 1));
    }
  }
  team.sync();
  return info;
}

// Exchanges the first of some lines in registers with another.
template <class Line, int Count>
__device__ __forceinline__ void exchange_first(Line (&lines)[Count], int partner) {
  const Line first = lines[0];
#pragma unroll
  for (int r = 1; r < Count; ++r) {
    const Line own = lines[r];
    lines[r].take_if(r == partner, first);
    lines[0].take_if(r == partner, own);
  }
}

// The steps of a narrow window. At step t, row t enters it and row j = t - KL leaves it. It starts
// with rows of the identity, which go before the matrix.
template <int KL, bool Keeps, class Done, class Window, class Team, class Load, class Store>
__device__ __forceinline__ int eliminate_alone(Window window, Team team, int n, Load load,
                                               Store store) {
  using Row = decltype(load(0));
  using T = typename Row::Value;
  int info = 0;
  Row rows[KL + 1] = {};
#pragma unroll
  for (int r = 0; r < KL; ++r) rows[r].band[r] = T(1);

  const auto step = [&](int t, Row entering) __attribute__((always_inline)) {
    const int j = t - KL;
    rows[KL] = entering;
    Done done{};
    auto best = key_of(pivot_size(rows[0].band[0]));
#pragma unroll
    for (int r = 1; r <= KL; ++r) {
      const auto key = key_of(pivot_size(rows[r].band[0]));
      if (key > best && j + r < n) best = key, done.pivot = r;
    }
    if (best == 0 && info == 0) info = j + 1;
    exchange_first(rows, done.pivot);

    const Row top = rows[0];
    const Divisor<T> divisor(best == 0 ? T(1) : top.band[0]);
#pragma unroll
    for (int r = 1; r <= KL; ++r) {
      const T multiplier = divisor.divide(rows[r].band[0]);
      if constexpr (Keeps) done.band[Row::length + r - 1] = multiplier;
      rows[r - 1] = rows[r].eliminated(multiplier, top);
    }
#pragma unroll
    for (int c = 0; c < Row::length; ++c) done.band[c] = top.band[c];
#pragma unroll
    for (int k = 0; k < Row::sides; ++k) done.side[k] = top.side[k];
    return done;
  };
  sweep_band<KL>(window, team, n + KL, load, step, store);
  return team.fetch(info, 0);
}

// The same for a wide window. The pivot row reaches the others through its slot.
template <int KL, bool Keeps, class Done, class Window, class Team, class Load, class Store>
__device__ __forceinline__ int eliminate_together(Window window, Team team, int n, Load load,
                                                  Store store) {
  using Row = decltype(load(0));
  using T = typename Row::Value;
  using Slot = typename Window::template Slot<T>;
  int info = 0;
  DealtRows<Row, KL, Window::rows> own(team);

  const auto step = [&](int t, Slot& slot) __attribute__((always_inline)) {
    const int j = t - KL;
    own.enter(slot);
    PivotKey<T> keys[Window::rows], best = 0;
#pragma unroll
    for (int r = 0; r < Window::rows; ++r) {
      const bool exists = own.place[r] >= 0 && j + own.place[r] < n;
      best = GreatestKey{}(best, keys[r] = exists ? key_of(pivot_size(own.row[r].band[0])) : -1);
    }
    best = team.reduce(best, GreatestKey{});
    int partner = KL;
#pragma unroll
    for (int r = 0; r < Window::rows; ++r)
      partner = keys[r] == best ? lesser(partner, own.place[r]) : partner;
    partner = team.reduce(partner, Least{});
    if (best == 0 && info == 0) info = j + 1;

    team.sync();
#pragma unroll
    for (int r = 0; r < Window::rows; ++r) {
      if (own.place[r] == partner) own.row[r].put(slot);
      own.place[r] = own.place[r] == partner ? 0 : own.place[r] == 0 ? partner : own.place[r];
    }
    team.sync();
    const Row top = Row::in(slot);
    if constexpr (Keeps) team.sync();  // a wide load may reach the multipliers
    const Divisor<T> divisor(best == 0 ? T(1) : top.band[0]);
#pragma unroll
    for (int r = 0; r < Window::rows; ++r) {
      const T multiplier = divisor.divide(own.row[r].band[0]);
      if (Keeps && own.place[r] > 0) slot.entry[Row::length + own.place[r] - 1] = multiplier;
      own.row[r] = own.row[r].eliminated(multiplier, top);
    }
    if constexpr (Keeps)
      if (team.rank == 0) slot.entry[Row::length + KL] = T(partner);
    own.slide();
  };
  sweep_slots<Done, true, KL>(window, team, n + KL, load, step, store);
  return info;
}

template <int KL, int KU, bool Keeps, int Depth, int Length, int Columns, int Rows, class Team,
          class A, class LU, class Pivots, class B>
__device__ __forceinline__ int eliminate_band(BandWindow<Depth, Length, Columns, Rows> window,
                                              Team team, A a, LU lu, Pivots ipiv, B b) {
  using T = typename A::Value;
  constexpr int width = KL + KU + 1, K = Keeps ? 0 : Columns;
  using Row = BandLine<T, width, K>;                       // from column j on
  using Done = BandLine<T, width + Keeps * KL, K, Keeps>;  // a row of U, and then the multipliers
  const int n = a.rows;
  const auto load = [&](int t) __attribute__((always_inline)) {
    Row row{};
#pragma unroll
    for (int c = 0, j = t - KL; c < width; ++c, ++j)
      row.band[c] = t >= 0 && t < n && j >= 0 && j < n ? a(t, j) : T(0);
    row.load_sides(b, t);
    return row;
  };
  const auto store = [&](int t, Done done) __attribute__((always_inline)) {
    const int j = t - KL;
    if (j < 0) return;
#pragma unroll
    for (int c = 0; c < width; ++c)
      if (j + c < n) lu.set(j, j + c, done.band[c]);
    done.store_sides(b, j);
    if constexpr (Keeps) {
      ipiv.set(j, j + done.pivot + 1);
#pragma unroll
      for (int r = 1; r <= KL; ++r)
        if (j + r < n) lu.set(j + r, j, done.band[width + r - 1]);
    }
  };
  if constexpr (Rows > 0)
    return eliminate_together<KL, Keeps, Done>(window, team, n, load, store);
  else
    return eliminate_alone<KL, Keeps, Done>(window, team, n, load, store);
}
