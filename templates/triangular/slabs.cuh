// Substitution with the right-hand sides in registers. Columns are independent, so each warp takes
// slabs of them and needs no barrier.
#pragma once
#include "core/tile.cuh"
#include "triangular/substitute.cuh"

// P lanes share a column, and each lane works on Columns of them at once.
template <int P, int Columns>
struct Slabs {};

// The slot columns that have a slot in row kr: all, unless the tile is a lower one.
template <class Tile>
__device__ __forceinline__ constexpr int slots_in_row(int kr) {
  int count = Tile::cols;
  while (Tile::first_row(count - 1) > kr) --count;
  return count;
}

// Solves for the P rows of slot row kr, and updates those below them.
template <int N, Diagonal diagonal, int MostUnrolled, int kr, class L, class Tile>
__device__ __forceinline__ void solve_slot_row(L l, Tile& x) {
  using T = typename Tile::Value;
  constexpr int P = Tile::grid_rows, cols = slots_in_row<Tile>(kr);
  constexpr int steps = lesser(P, N - 1 - kr * P);
  const DiagonalDivisor<diagonal, T> pivot(l, x.row(kr));
  const auto own_rows = l.from(x.p, 0);
  const auto is_below = [&](int r, int kp) { return r > kr || x.p > kp; };
  const auto factor_at = [&](int r, int kp) {
    return is_below(r, kp) && r * P < own_rows.rows ? own_rows.from(0, kp)(r * P, kr * P) : T(0);
  };
  // A long thin slab has no work to hide the loads of l behind, so it makes a run of them at once.
  // Others unroll their steps to let those loads run ahead, as far as the code stays small.
  constexpr bool is_thin = P == warp_size && Tile::rows > 1 && Tile::cols <= 2;
  constexpr bool is_small = N * Tile::rows * Tile::cols * (is_complex<T> ? 4 : 1) <= 2048;
  constexpr int run = !is_thin ? 1 : (Tile::rows - kr) * sizeof(T) > 32 ? 4 : 8;
  [[maybe_unused]] constexpr int unrolled = lesser(MostUnrolled, is_thin ? 1 : is_small ? P : 2);
#pragma unroll unrolled
  for (int first = 0; first < steps; first += run) {
    [[maybe_unused]] T fetched[run][Tile::rows];
    if constexpr (is_thin) {
#pragma unroll
      for (int step = 0; step < run; ++step) {
#pragma unroll
        for (int r = kr; r < Tile::rows; ++r)
          fetched[step][r] = first + step < steps ? factor_at(r, first + step) : T(0);
      }
    }
#pragma unroll
    for (int step = 0; step < run; ++step) {
      const int kp = first + step;
      T solved[cols];
#pragma unroll
      for (int c = 0; c < cols; ++c) solved[c] = shuffle<P>(pivot.divide(x.slot[kr][c]), kp);
#pragma unroll
      for (int r = kr; r < Tile::rows; ++r) {
        const T factor = is_thin ? fetched[step][r] : factor_at(r, kp);
#pragma unroll
        for (int c = 0; c < cols; ++c)
          if (is_below(r, kp) && (steps % run == 0 || kp < steps))
            x.slot[r][c] = minus_product(x.slot[r][c], factor, solved[c]);
      }
    }
  }
#pragma unroll
  for (int c = 0; c < cols; ++c) x.slot[kr][c] = pivot.divide(x.slot[kr][c]);
}

// x <- inverse(L) * x, for a tile whose columns each lie within one warp.
template <int N, Diagonal diagonal, int MostUnrolled = warp_size, class L, class Tile, int... kr>
__device__ __forceinline__ void substitute_in_tile(L l, Tile& x, Steps<kr...>) {
  (solve_slot_row<N, diagonal, MostUnrolled, kr>(l, x), ...);
}

// The same in less text, for a tile that may be large, in a routine that has other parts.
template <int N, Diagonal diagonal, class L, class Tile>
__device__ __forceinline__ void substitute_briefly(L l, Tile& x) {
  constexpr int registers = Tile::rows * Tile::cols * sizeof(typename Tile::Value) / 4;
  substitute_in_tile<N, diagonal, (registers > 80 ? 1 : 2)>(l, x, StepsTo<Tile::rows>{});
}

template <int N, Diagonal diagonal, int P, int Columns, class Team, class L, class B>
__device__ __forceinline__ void substitute(Slabs<P, Columns>, Team team, L l, B b) {
  constexpr int Q = Team::lanes / P, width = Q * Columns;
#pragma unroll 1
  for (int first = 0; first < b.cols; first += Team::warps * width) {
    const int left = first + team.warp * width;
    if (Team::warps > 1 && left >= b.cols) break;
    const auto slab = b.col_range(left, b.cols % width == 0 ? width : b.cols - left);
    Tile<typename B::Value, N, width, P, Q> x(team.lane());
    x.load(team, slab);
    substitute_in_tile<N, diagonal>(l, x, StepsTo<x.rows>{});
    x.store(team, slab);
  }
  team.sync();
}
