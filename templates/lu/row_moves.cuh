// A panel's interchanges, made all at once in the columns beside it.
#pragma once
#include "core/tile.cuh"

// The first rows come from anywhere, and every other row that changes receives one of the first.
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
  constexpr int P = Matrix::by_rows ? Width / held : Width;
  constexpr int Q = warp_size / P, width = held * warp_size / Width;
  using Slab = Tile<T, Width, width, P, Q>;
  Slab arriving(team.lane()), leaving(team.lane());

  // Read once, since the compiler cannot tell that a store to `a` leaves `moves` alone.
  int source[Slab::rows], target[Slab::rows];
#pragma unroll
  for (int r = 0; r < Slab::rows; ++r) {
    const int i = arriving.row(r);
    source[r] = i < count ? moves.source[i] : i;
    target[r] = i < count ? moves.target[i] : 0;
  }
#pragma unroll 1
  for (int left = team.warp * width; left < a.cols; left += Team::warps * width) {
    const auto own = a.from(0, left + arriving.q);
    const auto load = [&](T(&row)[Slab::cols], int i, bool wanted) {
      const auto line = own.from(i, 0);
#pragma unroll
      for (int c = 0; c < Slab::cols; ++c)
        row[c] = wanted && c * Q < own.cols ? line(0, c * Q) : T(0);
    };
    const auto store = [&](const T(&row)[Slab::cols], int i, bool wanted) {
      const auto line = own.from(i, 0);
#pragma unroll
      for (int c = 0; c < Slab::cols; ++c)
        if (wanted && c * Q < own.cols) line.set(0, c * Q, row[c]);
    };
#pragma unroll
    for (int r = 0; r < Slab::rows; ++r) {
      load(arriving.slot[r], source[r], source[r] != arriving.row(r));
      load(leaving.slot[r], arriving.row(r), target[r] >= count);
    }
    team.own_warp().sync();
#pragma unroll
    for (int r = 0; r < Slab::rows; ++r) {
      store(arriving.slot[r], arriving.row(r), source[r] != arriving.row(r));
      store(leaving.slot[r], target[r], target[r] >= count);
    }
  }
}
