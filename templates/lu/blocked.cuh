// Blocked LU in Crout's order, in place in shared or global memory. Each element is updated by one
// product only, through which everything above it and to its left streams.
#pragma once
#include "lu/rows.cuh"
#include "triangular/blocked.cuh"

enum class LuPanels {
  in_place,  // too tall for the team's registers
  in_registers,
  // In registers, and each of a few has its own text, for the rows that are left. A narrow one
  // comes first, so that the others fill their warps.
  tapered,
};

template <class Products, LuPanels panels>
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

// Finishes the `width` columns from k on, and the rows of U beside them. From row k on, `a` has at
// most Rows rows. Returns `info`, given that of the columns before.
template <int Rows, int Cols, int Width, class Products, bool InRegisters, class Team, class Matrix,
          class Rule>
__device__ __forceinline__ int advance_by_panel(Team team, Matrix a, int k, int width,
                                                bool is_first, Rule rule, int info) {
  constexpr int Height = Products::height, Wide = Products::width;
  const auto band = a.from(k, 0), above = a.row_range(0, k);
  if (!is_first) {
    subtract_product<Height, Wide, Products::tensor>(
        team, band.col_range(k, width), band.col_range(0, k), above.col_range(k, width));
    team.sync();
  }
  const int failure =
      factor_panel<Rows, Cols, Width, InRegisters>(team, band, k, width, rule.from(k));
  if (info == 0 && failure != 0) info = k + failure;

  if (k + width == a.cols) return info;
  const auto finished = band.row_range(0, width), right = finished.from(0, k + width);
  if (!is_first) {
    subtract_product<Wide, Height, Products::tensor>(team, right, finished.col_range(0, k),
                                                     above.from(0, k + width));
    team.sync();
  }
  substitute<lesser(lesser(Rows, Cols), Width), Diagonal::unit>(
      PanelSlabs<typename Matrix::Value>{}, team, finished.col_range(k, width), right);
  return info;
}

// `a` is exactly M x N.
template <int M, int N, class Products, int k = 0, class Team, class Matrix, class Rule>
__device__ __forceinline__ int lu_by_tapered_panels(Team team, Matrix a, Rule rule, int info = 0) {
  constexpr int left = lesser(M, N) - k, width = (left - 1) % Products::width + 1;
  constexpr int room = width <= 8 ? 8 : width <= 16 ? 16 : 32;  // as move_rows needs it
  info =
      advance_by_panel<M - k, width, room, Products, true>(team, a, k, width, k == 0, rule, info);
  if constexpr (width < left)
    info = lu_by_tapered_panels<M, N, Products, k + width>(team, a, rule, info);
  return info;
}

template <int M, int N, class Products, LuPanels panels, class Team, class Matrix, class Rule>
__device__ __forceinline__ int lu(BlockedLu<Products, panels>, Team team, Matrix a, Rule rule) {
  if constexpr (panels == LuPanels::tapered) {
    return lu_by_tapered_panels<M, N, Products>(team, a, rule);
  } else {
    constexpr int Width = Products::width;
    constexpr bool in_registers = panels == LuPanels::in_registers;
    const int steps = lesser(a.rows, a.cols);
    int info = 0;
#pragma unroll 1
    for (int k = 0; k < steps; k += Width) {
      const int width = steps % Width == 0 ? Width : lesser(Width, steps - k);
      const bool is_first = lesser(M, N) <= Width || k == 0;
      info = advance_by_panel<M, N, Width, Products, in_registers>(team, a, k, width, is_first,
                                                                   rule, info);
    }
    return info;
  }
}

// Thin right-hand sides go through one slab each, whose loads run ahead of its steps.
template <int N, int K, transpose op, class Products, LuPanels panels, class Team, class A,
          class Rule, class B>
__device__ __forceinline__ int lu_and_solve(BlockedLu<Products, panels> schedule, Team team, A a,
                                            Rule rule, B b) {
  const int info = lu<N, N>(schedule, team, a, rule);
  if (info != 0) return info;
  if constexpr (N <= max_thin_rows && K <= max_thin_columns)
    lu_solve<N, op>(Slabs<warp_size, ceil_div(K, Team::warps)>{}, team, a, rule, b);
  else
    lu_solve<N, op>(schedule, team, a, rule, b);
  return 0;
}
