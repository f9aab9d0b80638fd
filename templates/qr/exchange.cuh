// How the threads of a register tile share a column, and add up products down their columns.
#pragma once
#include "core/tile.cuh"

// Gives each thread its slot rows First to End - 1 of column k, which lies in slot column kc.
// Through shared memory, successive calls must alternate the parity of k.
template <bool Shared, int kc, int First, int End, class Team, class Tile>
__device__ __forceinline__ void spread_rows(Team team, const Tile& a, int k,
                                            typename Tile::Value (&x)[Tile::rows]) {
  constexpr int P = Tile::grid_rows, Q = Tile::grid_cols;
  [[maybe_unused]] const int kq = k - kc * Q;
  if constexpr (Shared) {
    // Two lines take turns where a second barrier would be dear.
    constexpr int turns = lesser(Team::warps, 2);
    using Buffer = Line<typename Tile::Value, Tile::rows * P, P>;
    auto& own = team.template shared<Buffer[turns]>()[k & (turns - 1)].entry[a.p];
    if constexpr (turns == 1) team.sync();
    if (a.q == kq) {
#pragma unroll
      for (int r = First; r < End; ++r) own[r] = a.slot[r][kc];
    }
    team.sync();
#pragma unroll
    for (int r = First; r < End; ++r) x[r] = own[r];
  } else {
    static_assert(Team::warps == 1, "shuffles stay within a warp");
#pragma unroll
    for (int r = First; r < End; ++r)
      x[r] = Q == 1 ? a.slot[r][kc] : shuffle<P * Q>(a.slot[r][kc], kq * P + a.p);
  }
}

// Sums Count values over P lanes, halving their number with each exchange. The sum of value i ends
// in values[i / P] of lane i mod P.
template <int P, int Count, int Distance = 1, class T>
__device__ __forceinline__ void scatter_sums(T* values, int p) {
  if constexpr (Distance < P) {
    const bool odd = p & Distance;
#pragma unroll
    for (int i = 0; i < Count; i += 2) {
      const T first = values[i], second = values[lesser(i + 1, Count - 1)];
      values[i / 2] = (odd ? second : first) + shuffle_xor(odd ? first : second, Distance);
    }
    scatter_sums<P, ceil_div(Count, 2), 2 * Distance>(values, p);
  }
}

// Replaces each of Count values by `factor` times its sum over P lanes, of which this is lane p.
template <int P, int Count, class T>
__device__ __forceinline__ void scaled_sums(T* values, T factor, int p) {
  if constexpr (P >= 8 && Count >= 3) {
    scatter_sums<P, Count>(values, p);
#pragma unroll
    for (int i = Count - 1; i >= 0; --i) values[i] = shuffle<P>(values[i / P] * factor, i % P);
  } else {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = reduce_lanes<P>(values[i], Sum{}) * factor;
  }
}
