// LU on a grid of threads, and the solve that follows it for any number of right-hand sides.
#pragma once
#include "lu/grid_elimination.cuh"
#include "triangular/slabs.cuh"

// A P x Q grid for the matrix. In the solve, Lanes lanes share a side, and each takes Columns.
template <int P, int Q, int Lanes, int Columns>
struct LuGrid {};

template <int M, int N, int P, int Q, int Lanes, int Columns, class Team, class Matrix, class Rule>
__device__ __forceinline__ int lu(LuGrid<P, Q, Lanes, Columns>, Team team, Matrix a, Rule rule) {
  static_assert(Rule::swaps, "the other rules have no search to share");
  return GridLu<Team, typename Matrix::Value, M, N, P, Q>(team, a).factor(a, rule);
}

// Turns the first N rows of a tile upside down.
template <int N, class Tile>
__device__ __forceinline__ void reverse_rows(Tile& x) {
  constexpr int P = Tile::grid_rows, last = Tile::rows - 1;
  const Tile old = x;
  x.each([&](typename Tile::Value& element, int r, int c) {
    const auto offered = old.slot[last - r][c], before = old.slot[greater(0, last - r - 1)][c];
    element = shuffle<P>(x.p <= (N - 1) % P ? offered : before, N - 1 + P - x.p);
  });
}

// x <- inverse(U) * x for the upper triangle of a, which leaves x upside down.
template <int N, class A, class Tile>
__device__ __forceinline__ void solve_upper_upside_down(A a, Tile& x) {
  reverse_rows<N>(x);
  substitute_briefly<N, Diagonal::general>(a.reversed(), x);
}

// b <- inverse(L * U) * (the rows `origin` of b). Each side is loaded once and stored once.
template <int N, int Lanes, int Columns, class Team, class A, class B>
__device__ __forceinline__ void solve_in_slabs(Team team, A a, const unsigned char* origin, B b) {
  using T = typename B::Value;
  constexpr int Q = Team::lanes / Lanes, width = Q * Columns;
#pragma unroll 1
  for (int first = 0; first < b.cols; first += Team::warps * width) {
    const int left = first + team.warp * width;
    if (Team::warps > 1 && left >= b.cols) break;
    const auto slab = b.col_range(left, b.cols % width == 0 ? width : b.cols - left);
    Tile<T, N, width, Lanes, Q> x(team.lane());
#pragma unroll
    for (int r = 0; r < x.rows; ++r) {
      const auto own = slab.from(origin[lesser(x.row(r), N - 1)], x.q);
#pragma unroll
      for (int c = 0; c < Columns; ++c)
        x.slot[r][c] = team.active && c * Q < own.cols ? own(0, c * Q) : T(0);
    }
    substitute_briefly<N, Diagonal::unit>(a, x);
    solve_upper_upside_down<N>(a, x);
    team.own_warp().sync();
    x.store(team, slab.rows_reversed());
  }
  team.sync();
}

template <int N, int K, transpose op, int P, int Q, int Lanes, int Columns, class Team, class A,
          class Rule, class B>
__device__ __forceinline__ int lu_and_solve(LuGrid<P, Q, Lanes, Columns>, Team team, A a, Rule rule,
                                            B b) {
  GridLu<Team, typename A::Value, N, N, P, Q> grid(team, a);
  const int info = grid.factor(a, rule);
  team.active = team.active && info == 0;  // teams that share a warp must stay in step
  if constexpr (op == transpose::non_transposed)
    solve_in_slabs<N, Lanes, Columns>(team, a, grid.order().origin, b);
  else
    lu_solve<N, op>(Slabs<Lanes, Columns>{}, team, a, rule, b);
  return info;
}
