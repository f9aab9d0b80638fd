// Blocked LU in Crout's order, in place in shared or global memory. Each element is updated by one
// product only, through which everything above it and to its left streams.
#pragma once
#include "lu/rows.cuh"
#include "triangular/blocked.cuh"

// InRegisters says that a panel fits in the team's registers. A taller one is factored in place.
template <class Products, bool InRegisters>
struct BlockedLu : Products {};

// The net effect of a panel's interchanges. Its first rows come from anywhere, and every other row
// that changes receives one of the first.
template <int Width>
struct RowMoves {
  int source[Width], target[Width];  // of each of the first rows
};

// Makes the moves of the first `count` rows in every column of a. Each warp takes slabs of columns,
// so that many loads are in flight at once. There is no barrier.
template <int Width, class Team, class Matrix>
__device__ __forceinline__ void move_rows(Team team, Matrix a, const RowMoves<Width>& moves,
                                          int count) {
  using T = typename Matrix::Value;
  constexpr int held = sizeof(T) > 8 ? 4 : 8;
  constexpr int P = Matrix::by_rows ? Width / held : Width, width = held * warp_size / Width;
  using Slab = Tile<T, Width, width, P, warp_size / P>;
  Slab arriving(team.lane()), leaving(team.lane());
#pragma unroll 1
  for (int left = team.warp * width; left < a.cols; left += Team::warps * width) {
    const auto slab = a.block(0, left, count, a.cols - left), own = slab.from(0, arriving.q);
    const auto leaves = [&](int i) { return moves.target[i] >= count; };
    arriving.each([&](T& x, int r, int c) {
      x = leaving.slot[r][c] = T(0);
      if (!arriving.covers(slab, r, c)) return;
      const int i = arriving.row(r);
      x = own.from(moves.source[i], 0)(0, c * Slab::grid_cols);
      if (leaves(i)) leaving.slot[r][c] = own.from(i, 0)(0, c * Slab::grid_cols);
    });
    team.own_warp().sync();
    arriving.each([&](T& x, int r, int c) {
      if (!arriving.covers(slab, r, c)) return;
      const int i = arriving.row(r);
      own.from(i, 0).set(0, c * Slab::grid_cols, x);
      if (leaves(i)) own.from(moves.target[i], 0).set(0, c * Slab::grid_cols, leaving.slot[r][c]);
    });
  }
}

// Factors the `width` columns of `band` from column k on, and makes their interchanges in the other
// columns. The band is at most M x N, and has no fewer than `width` rows.
template <int M, int N, int Width, bool InRegisters, class Team, class Matrix, class Rule>
__device__ __forceinline__ int factor_panel(Team team, Matrix band, int k, int width, Rule rule) {
  const auto panel = band.col_range(k, width);
  const auto left = band.col_range(0, k), right = band.from(0, k + width);
  int info;
  if constexpr (InRegisters) {
    constexpr int height = ceil_div(M, Team::size) * warp_size, steps = lesser(lesser(M, N), Width);
    const int top = team.warp * height;
    PlacedTile<typename Matrix::Value, height, steps, warp_size, 1> tile(team, panel, top);
    info = row_elimination<steps, Broadcast::shared_memory>(team, tile, rule).run(width);
    tile.store_in_place(team, panel);
    if constexpr (Rule::swaps) {
      auto& moves = team.template shared<RowMoves<Width>>();
      if (team.rank < Width) moves.target[team.rank] = tile.place[0];
#pragma unroll
      for (int r = 0; r < tile.rows; ++r)
        if (unsigned(tile.place[r]) < Width) moves.source[tile.place[r]] = top + tile.row(r);
      team.sync();
#pragma unroll 1
      for (int side = 0; side < 2; ++side) move_rows(team, side == 0 ? left : right, moves, width);
    }
    team.sync();
  } else {
    info = lu<M, Width>(General{}, team, panel, rule);
    if constexpr (Rule::swaps) {
      rule.repeat(team, left, width);
      rule.repeat(team, right, width);
    }
  }
  return info;
}

template <int M, int N, class Products, bool InRegisters, class Team, class Matrix, class Rule>
__device__ __forceinline__ int lu(BlockedLu<Products, InRegisters>, Team team, Matrix a,
                                  Rule rule) {
  constexpr int Width = Products::width, Height = Products::height;
  constexpr bool several = lesser(M, N) > Width;
  const int steps = lesser(a.rows, a.cols);
  int info = 0;
#pragma unroll 1
  for (int k = 0; k < steps; k += Width) {
    const int width = steps % Width == 0 ? Width : lesser(Width, steps - k);
    const auto band = a.from(k, 0), above = a.row_range(0, k);
    if (several && k > 0) {
      subtract_product<Height, Width, Products::tensor>(
          team, band.col_range(k, width), band.col_range(0, k), above.col_range(k, width));
      team.sync();
    }
    const int failure = factor_panel<M, N, Width, InRegisters>(team, band, k, width, rule.from(k));
    if (info == 0 && failure != 0) info = k + failure;

    if (k + width == a.cols) break;
    const auto finished = band.row_range(0, width), right = finished.from(0, k + width);
    if (several && k > 0) {
      subtract_product<Width, Height, Products::tensor>(team, right, finished.col_range(0, k),
                                                        above.from(0, k + width));
      team.sync();
    }
    substitute<lesser(M, Width), Diagonal::unit>(PanelSlabs<typename Matrix::Value>{}, team,
                                                 finished.col_range(k, width), right);
  }
  return info;
}
