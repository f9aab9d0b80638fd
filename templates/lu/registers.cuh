// LU with the whole matrix in the registers of a team.
#pragma once
#include "lu/columns.cuh"
#include "lu/rows.cuh"
#include "triangular/slabs.cuh"

// P lanes with whole rows, or Q warps of P = 32 lanes with whole columns. Rides says that the
// right-hand sides of a solve share the tile, so that the factorisation does their interchanges
// and their forward substitution.
template <int P, int Q, Broadcast broadcast, bool Rides>
struct LuTile {};

template <int M, int N, int P, int Q, Broadcast broadcast, bool Rides, class Team, class Matrix,
          class Rule>
__device__ __forceinline__ int lu(LuTile<P, Q, broadcast, Rides>, Team team, Matrix a, Rule rule) {
  constexpr int steps = lesser(M, N);
  PlacedTile<typename Matrix::Value, M, N, P, Q> tile(team, a);
  int info;
  if constexpr (Q == 1) {
    info = row_elimination<steps, broadcast>(team, tile, rule).run(steps);
    team.sync();  // every row is read before another takes its place
  } else {
    info = eliminate_columns<steps>(team, tile, rule);
  }
  tile.store_in_place(team, a);
  team.sync();
  return info;
}

template <int N, int K, transpose op, int P, int Q, Broadcast broadcast, bool Rides, class Team,
          class A, class Rule, class B>
__device__ __forceinline__ int lu_and_solve(LuTile<P, Q, broadcast, Rides> schedule, Team team, A a,
                                            Rule rule, B b) {
  static_assert(!Rides || op == transpose::non_transposed, "the sides ride as columns of A");
  if constexpr (Rides) {
    PlacedTile<typename A::Value, N, N + K, P, Q> tile(team, a);
    tile.template append<N>(team, b);
    if constexpr (Q == 1) {
      auto elimination = row_elimination<N, broadcast>(team, tile, rule);
      const int info = elimination.run(N);
      team.sync();
      tile.store_in_place(team, a);
      elimination.back_substitute(b, team.active && info == 0);
      team.sync();
      return info;
    } else {
      // U is spread over the warps, so one warp solves with the stored copy instead.
      const int info = eliminate_columns<N>(team, tile, rule);
      tile.store_in_place(team, a);
      if (info == 0) tile.template store_in_place<N>(team, b);
      team.sync();
      if (info == 0) solve_triangular<N, true, Diagonal::general>(Slabs<P, 1>{}, team, a, b);
      return info;
    }
  } else {
    const int info = lu<N, N>(schedule, team, a, rule);
    Team solvers = team;  // teams that share a warp must stay in step, so a failed one only idles
    solvers.active = team.active && info == 0;
    lu_solve<N, op>(Slabs<P, lesser(ceil_div(K, Q), lesser(N, 4))>{}, solvers, a, rule, b);
    return info;
  }
}
