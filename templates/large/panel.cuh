// A panel of at most 32 columns, whose tiles are dealt to the blocks of a crew in turn.
#pragma once
#include "large/crew.cuh"

template <class T, int Threads>
struct PanelTiles {
  using Lanes = SlabLanes<T>;
  using Run = typename Lanes::Run;
  using Tile = View<T, T, false>;
  static constexpr int warps = Threads / warp_size;

  const Crew<Threads>& crew;
  T *near_tiles, *far_tiles;  // this block's first `resident` tiles are near
  int rows, resident;

  // The one with this number among the block's own.
  __device__ __forceinline__ Tile tile(int own) const {
    return tile_view((own < resident ? near_tiles : far_tiles) + own * tile_elements);
  }

  // Whether this warp has row i, and if it does, the row.
  __device__ __forceinline__ bool has_row(int i) const {
    return unsigned(i) / tile_order % crew.warps == crew.warp;
  }
  __device__ __forceinline__ Tile row(int i) const {
    return tile(unsigned(i) / tile_order / crew.blocks).from(unsigned(i) % tile_order, 0);
  }

  // Calls visit(tile, its first row) for each of this warp's tiles.
  template <class Visit>
  __device__ __forceinline__ void each_tile(Visit visit) const {
#pragma unroll 1
    for (int own = crew.team.warp;; own += warps) {
      const int top = (own * crew.blocks + crew.block) * tile_order;
      if (top >= rows) return;
      visit(tile(own), top);
    }
  }

  // Calls visit(this lane's first run, its row) for each of this warp's slabs.
  template <class Visit>
  __device__ __forceinline__ void each_slab(Visit visit) const {
    const Lanes lanes(crew.lane);
    each_tile([&](Tile whole, int top) {
#pragma unroll 1
      for (int i = lanes.row(); i < tile_order; i += Lanes::height)
        visit(whole.from(i, lanes.group), top + i);
    });
  }

  static __device__ __forceinline__ Run& run_at(Tile own, int across) {
    return *reinterpret_cast<Run*>(own.address(0, across));
  }

  // The tiles get zeros outside `a`.
  template <class A>
  __device__ __forceinline__ void fill(A a) const {
    each_tile([&](Tile whole, int top) {
      Lanes(crew.lane).template each_run<false>(
          a, top, 0, [&](Run run, int i, int j) { run_at(whole.from(i - top, j), 0) = run; });
    });
  }

  // Writes `a` whole, or only what lies Below its diagonal.
  template <bool Below, class A>
  __device__ __forceinline__ void write(A a) const {
    const int group = Lanes(crew.lane).group;
    each_slab([&](Tile own, int i) {
#pragma unroll 2
      for (int j = group; j < a.cols; j += Lanes::groups) {
        const Run run = run_at(own, j - group);
#pragma unroll
        for (int r = 0; r < Lanes::run; ++r)
          if ((!Below || j < i + r) && i + r < rows) a.set(i + r, j, run.values[r]);
      }
    });
  }
};
