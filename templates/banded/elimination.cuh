// Gaussian elimination with row interchanges in a band, of KL diagonals below the main one and KU
// above it. U has KL + KU above it. As in LAPACK, an interchange leaves earlier multipliers where
// they are, so L is applied a step at a time.
#pragma once
#include "banded/band.cuh"
#include "core/pivot.cuh"
#include "core/spoil.cuh"

// The row of the band, counted from row j, that step j exchanged with it. It is 0 for an entry of
// `ipiv` that names no such row.
template <int KL>
__device__ __forceinline__ int band_partner(int entry, int j, int n) {
  const unsigned offset = unsigned(entry) - 1 - unsigned(j);
  return j >= 0 && j < n && offset <= unsigned(lesser(KL, n - 1 - j)) ? int(offset) : 0;
}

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

// At step t, row t enters the window and row j = t - KL leaves it. The window starts with rows of
// the identity, which go before the matrix.
template <int KL, int KU, bool Keeps, int Depth, int Columns, class Team, class A, class LU,
          class Pivots, class B>
__device__ __forceinline__ int eliminate_band(BandWindow<Depth, Columns>, Team team, A a, LU lu,
                                              Pivots ipiv, B b) {
  using T = typename A::Value;
  constexpr int width = KL + KU + 1, K = Keeps ? 0 : Columns;
  using Row = BandLine<T, width, K>;              // from column j on
  using Done = BandLine<T, width + KL, K, true>;  // a row of U, and then the multipliers
  const int n = a.rows;
  int info = 0;
  Row rows[KL + 1] = {};
#pragma unroll
  for (int r = 0; r < KL; ++r) rows[r].band[r] = T(1);

  const auto load = [&](int t) __attribute__((always_inline)) {
    Row row{};
#pragma unroll
    for (int c = 0, j = t - KL; c < width; ++c, ++j)
      row.band[c] = t < n && j >= 0 && j < n ? a(t, j) : T(0);
    row.load_sides(b, t);
    return row;
  };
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
    if (best == 0 && info == 0 && j < n) info = j + 1;
    exchange_first(rows, done.pivot);

    const Row top = rows[0];
    const Divisor<T> divisor(best == 0 ? T(1) : top.band[0]);
#pragma unroll
    for (int r = 1; r <= KL; ++r) {
      const T multiplier = done.band[width + r - 1] = divisor.divide(rows[r].band[0]);
#pragma unroll
      for (int c = 1; c < width; ++c)
        rows[r - 1].band[c - 1] = minus_product(rows[r].band[c], multiplier, top.band[c]);
      rows[r - 1].band[width - 1] = T(0);
#pragma unroll
      for (int k = 0; k < K; ++k)
        rows[r - 1].side[k] = minus_product(rows[r].side[k], multiplier, top.side[k]);
    }
#pragma unroll
    for (int c = 0; c < width; ++c) done.band[c] = top.band[c];
#pragma unroll
    for (int k = 0; k < K; ++k) done.side[k] = top.side[k];
    return done;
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
  sweep_band<Depth>(team, n + KL, load, step, store);
  return info;
}

// Makes the elimination's steps in b; or if Transposed, their transposes from the last back.
// An entry of `ipiv` that names no row of the band fills b with NaN.
template <int KL, bool Transposed, class Team, class LU, class Pivots, class B>
__device__ __forceinline__ void replay_band(General, Team team, LU lu, Pivots ipiv, B b) {
  const int n = lu.rows;
  bool is_stray = false;
#pragma unroll 1
  for (int step = 0; step < n; ++step) {
    const int j = Transposed ? n - 1 - step : step, below = lesser(KL, n - 1 - j);
    const int partner = j + band_partner<KL>(ipiv(j), j, n);
    is_stray |= ipiv(j) != partner + 1;
    if constexpr (Transposed) {
      const auto row = b.row_range(j, 1);
      for_each_element(team, row, [&](int, int k) {
        auto rest = row(0, k);
        for (int i = j + 1; i <= j + below; ++i) rest = minus_product(rest, lu(i, j), b(i, k));
        row.set(0, k, rest);
      });
    }
    swap_rows(team, b, j, partner);
    if constexpr (!Transposed)
      subtract_outer(team, b.row_range(j + 1, below), lu.block(j + 1, j, below, 1),
                     b.row_range(j, 1));
  }
  spoil_if(team, is_stray, b);
}

// The window holds rows j to j + KL of b. One enters at one end, and one leaves at the other.
template <int KL, bool Transposed, int Depth, int K, class Team, class LU, class Pivots, class B>
__device__ __forceinline__ void replay_band(BandWindow<Depth, K>, Team team, LU lu, Pivots ipiv,
                                            B b) {
  using T = typename B::Value;
  using Column = BandLine<T, KL, K, true>;  // of multipliers, with the row that enters
  using Sides = BandLine<T, 0, K>;
  const int n = lu.rows;
  const auto column_at = [&](int t) { return Transposed ? n - 1 - t : t - KL; };
  for_each_side_group<K>(b, [&](B x) __attribute__((always_inline)) {
    Sides rows[KL + 1] = {};
    bool is_stray = false;
    const auto load = [&](int t) __attribute__((always_inline)) {
      const int j = column_at(t);
      Column column{};
#pragma unroll
      for (int r = 1; r <= KL; ++r) column.band[r - 1] = j >= 0 && j + r < n ? lu(j + r, j) : T(0);
      column.pivot = j >= 0 && j < n ? ipiv(j) : j + 1;
      column.load_sides(x, Transposed ? j : j + KL);
      return column;
    };
    const auto step = [&](int t, Column column) __attribute__((always_inline)) {
      const int partner = band_partner<KL>(column.pivot, column_at(t), n);
      is_stray |= column.pivot != column_at(t) + partner + 1;
#pragma unroll
      for (int r = 0; r < KL; ++r) {
        if constexpr (Transposed)
          rows[KL - r] = rows[KL - r - 1];
        else
          rows[r] = rows[r + 1];
      }
#pragma unroll
      for (int k = 0; k < K; ++k) rows[Transposed ? 0 : KL].side[k] = column.side[k];
      if constexpr (!Transposed) exchange_first(rows, partner);
#pragma unroll
      for (int r = 1; r <= KL; ++r) {
        Sides &changed = rows[Transposed ? 0 : r], &other = rows[Transposed ? r : 0];
#pragma unroll
        for (int k = 0; k < K; ++k)
          changed.side[k] = minus_product(changed.side[k], column.band[r - 1], other.side[k]);
      }
      if constexpr (Transposed) exchange_first(rows, partner);
      return rows[Transposed ? KL : 0];
    };
    const auto store = [&](int t, Sides row) {
      row.store_sides(x, column_at(t) + (Transposed ? KL : 0));
    };
    sweep_band<Depth>(team, n + KL, load, step, store);
    spoil_if(team, is_stray, x);
  });
}
