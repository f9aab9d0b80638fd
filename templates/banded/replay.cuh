// The interchanges and multipliers of a band's elimination, applied to right-hand sides.
#pragma once
#include "banded/elimination.cuh"
#include "core/spoil.cuh"

// The row of the band, counted from row j, that step j exchanged with it. It is 0 for an entry of
// `ipiv` that names no such row.
template <int KL>
__device__ __forceinline__ int band_partner(int entry, int j, int n) {
  const unsigned offset = unsigned(entry) - 1 - unsigned(j);
  return j >= 0 && j < n && offset <= unsigned(lesser(KL, n - 1 - j)) ? int(offset) : 0;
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
template <int KL, bool Transposed, int Depth, int Length, int K, int Rows, class Team, class LU,
          class Pivots, class B>
__device__ __forceinline__ void replay_band(BandWindow<Depth, Length, K, Rows> window, Team team,
                                            LU lu, Pivots ipiv, B b) {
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
    sweep_band<KL>(window, team, n + KL, load, step, store);
    spoil_if(team, team.fetch(int(is_stray), 0), x);
  });
}
