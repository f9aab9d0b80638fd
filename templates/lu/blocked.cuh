// Blocked LU in Crout's order, in place in shared or global memory. Each element is updated by one
// product only, through which everything above it and to its left streams.
#pragma once
#include "lu/row_moves.cuh"
#include "lu/rows.cuh"
#include "triangular/blocked.cuh"

enum class LuPanels {
  in_place,  // too tall for the team's registers
  in_registers,
  // In registers, and each of a few has its own text, for the rows that are left. A narrow one
  // comes first, so that the others fill their warps.
  tapered,
  // The same narrow one, and then one text for the rest. Past about 128 KB, a kernel outgrows the
  // instruction cache and takes twice as long.
  led,
};

// Rides says that the right-hand sides of a solve share each panel's tile, as for an LuTile.
template <class Products, LuPanels panels, bool Rides>
struct BlockedLu : Products {};

// Factors the `width` columns of `band` from column k on, and makes their interchanges in the other
// columns. The band is at most M x N, and has no fewer than `width` rows. The K columns of `sides`
// ride along.
template <int M, int N, int K, int Width, bool InRegisters, class Team, class Matrix, class Sides,
          class Rule>
__device__ __forceinline__ int factor_panel(Team team, Matrix band, Sides sides, int k, int width,
                                            Rule rule) {
  static_assert(InRegisters || K == 0, "the sides ride in the panel's tile");
  const auto panel = band.col_range(k, width);
  const auto left = band.col_range(0, k), right = band.from(0, k + width);
  int info;
  if constexpr (InRegisters) {
    constexpr int height = ceil_div(M, Team::size) * warp_size, steps = lesser(lesser(M, N), Width);
    const int top = team.warp * height;
    PlacedTile<typename Matrix::Value, height, steps + K, warp_size, 1> tile(team, panel, top);
    if constexpr (K > 0) tile.template append<steps>(team, sides.from(top, 0));
    info = row_elimination<steps, Broadcast::shared_memory>(team, tile, rule).run(width);
    tile.store_in_place(team, panel);
    if constexpr (K > 0) tile.template store_in_place<steps>(team, sides);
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
template <int Rows, int Cols, int K, int Width, class Products, bool InRegisters, class Team,
          class Matrix, class Sides, class Rule>
__device__ __forceinline__ int advance_by_panel(Team team, Matrix a, Sides sides, int k, int width,
                                                bool is_first, Rule rule, int info) {
  constexpr int Height = Products::height, Wide = Products::width;
  const auto band = a.from(k, 0), above = a.row_range(0, k);
  if (!is_first) {
    subtract_product<Height, Wide, Products::tensor>(
        team, band.col_range(k, width), band.col_range(0, k), above.col_range(k, width));
    team.sync();
  }
  const int failure = factor_panel<Rows, Cols, K, Width, InRegisters>(team, band, sides.from(k, 0),
                                                                      k, width, rule.from(k));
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

// The panel at column k, with a text of its own. It leaves a whole number of full panels.
// `a` is exactly M x N.
template <int M, int N, int K, class Products, int k>
struct LeadingPanel {
  static constexpr int width = (lesser(M, N) - k - 1) % Products::width + 1, end = k + width;

  template <class Team, class Matrix, class Sides, class Rule>
  static __device__ __forceinline__ int advance(Team team, Matrix a, Sides sides, Rule rule,
                                                int info) {
    constexpr int room = width <= 8 ? 8 : width <= 16 ? 16 : 32;  // as move_rows needs it
    return advance_by_panel<M - k, width, K, room, Products, true>(team, a, sides, k, width, k == 0,
                                                                   rule, info);
  }
};

// From column First on. Also makes the interchanges in the K columns of `sides`, and solves with L
// for them.
template <int M, int N, int K, class Products, LuPanels panels, int First = 0, class Team,
          class Matrix, class Sides, class Rule>
__device__ __forceinline__ int lu_by_panels(Team team, Matrix a, Sides sides, Rule rule,
                                            int info = 0) {
  if constexpr (panels == LuPanels::tapered || (panels == LuPanels::led && First == 0)) {
    using Panel = LeadingPanel<M, N, K, Products, First>;
    info = Panel::advance(team, a, sides, rule, info);
    if constexpr (Panel::end < lesser(M, N))
      info = lu_by_panels<M, N, K, Products, panels, Panel::end>(team, a, sides, rule, info);
  } else {
    constexpr int Width = Products::width;
    constexpr bool in_registers = panels != LuPanels::in_place;
    const int steps = lesser(a.rows, a.cols);
#pragma unroll 1
    for (int k = First; k < steps; k += Width) {
      const int width = (steps - First) % Width == 0 ? Width : lesser(Width, steps - k);
      const bool is_first = First == 0 && (lesser(M, N) <= Width || k == 0);
      info = advance_by_panel<M - First, N - First, K, Width, Products, in_registers>(
          team, a, sides, k, width, is_first, rule, info);
    }
  }
  return info;
}

template <int M, int N, class Products, LuPanels panels, bool Rides, class Team, class Matrix,
          class Rule>
__device__ __forceinline__ int lu(BlockedLu<Products, panels, Rides>, Team team, Matrix a,
                                  Rule rule) {
  return lu_by_panels<M, N, 0, Products, panels>(team, a, a.col_range(0, 0), rule);
}

// The sides ride in a copy, since a zero pivot must leave b as it was.
template <class T, int Count>
struct RidingSides {
  T entries[Count];
};

// Thin right-hand sides go through one slab each, whose loads run ahead of its steps.
template <int N, int K, transpose op, class Products, LuPanels panels, bool Rides, class Team,
          class A, class Rule, class B>
__device__ __forceinline__ int lu_and_solve(BlockedLu<Products, panels, Rides> schedule, Team team,
                                            A a, Rule rule, B b) {
  static_assert(!Rides || op == transpose::non_transposed, "the sides ride as columns of A");
  using Thin = Slabs<warp_size, ceil_div(K, Team::warps)>;
  if constexpr (Rides) {
    using T = typename A::Value;
    const auto sides =
        matrix_at<T, false>(team.template shared<RidingSides<T, N * K>>().entries, N, K, N);
    copy(team, b, sides);
    const int info = lu_by_panels<N, N, K, Products, panels>(team, a, sides, rule);
    if (info != 0) return info;
    solve_triangular<N, true, Diagonal::general>(Thin{}, team, a, sides);
    copy(team, sides, b);
  } else {
    const int info = lu<N, N>(schedule, team, a, rule);
    if (info != 0) return info;
    if constexpr (N <= max_thin_rows && K <= max_thin_columns)
      lu_solve<N, op>(Thin{}, team, a, rule, b);
    else
      lu_solve<N, op>(schedule, team, a, rule, b);
  }
  return 0;
}
