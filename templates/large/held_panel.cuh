// The LU factorisation of a panel of at most 32 columns whose rows fit the registers of a block, or
// of a cluster. A step has one barrier, and in a cluster two.
#pragma once
#include "core/chunk.cuh"
#include "core/cluster.cuh"
#include "core/division.cuh"
#include "large/matrices.cuh"
#include "lu/bids.cuh"

inline constexpr int held_columns = 32, most_held_warps = 12, most_held_blocks = 8;

// Each thread has Slots whole rows. An interchange only renumbers two of them, and each is stored
// at its place in the end. Rows of padding have place -1.
template <class T, int Slots>
struct PanelRows {
  T rows[Slots][held_columns];
  int places[Slots];
  int warp = warp_of<most_held_warps * warp_size>(threadIdx.x), lane = threadIdx.x % warp_size;

  // The warp takes its rows from `top` on.
  template <class A>
  __device__ __forceinline__ void load(A a, int top) {
#pragma unroll
    for (int r = 0; r < Slots; ++r) {
      const auto own = a.from(top + r * warp_size + (A::by_rows ? lane / run : lane),
                              A::by_rows ? lane % run : 0);
#pragma unroll
      for (int c = 0; c < held_columns; ++c) {
        const int i = A::by_rows ? down(c) : 0, j = A::by_rows ? c / run * run : c;
        rows[r][c] = i < own.rows && j < own.cols ? own(i, j) : T(0);
      }
      places[r] = top + r * warp_size + lane < a.rows ? top + r * warp_size + lane : -1;
    }
    if constexpr (A::by_rows) transpose<true>();
  }

  template <class A>
  __device__ __forceinline__ void store(A a) {
    if constexpr (A::by_rows) transpose<false>();
#pragma unroll
    for (int r = 0; r < Slots; ++r) {
#pragma unroll
      for (int c = 0; c < held_columns; ++c) {
        const int i = A::by_rows ? shuffle<warp_size>(places[r], down(c) + lane / run) : places[r];
        const int j = A::by_rows ? c / run * run + lane % run : c;
        if (i >= 0 && j < a.cols) a.set(i, j, rows[r][c]);
      }
    }
  }

 private:
  // Contiguous rows move in runs of 128 bytes, each by neighbouring lanes. On the way, register c
  // of a lane has row down(c) + lane / run.
  static constexpr int run = 128 / sizeof(T);
  static __device__ __forceinline__ constexpr int down(int c) { return c % run * warp_size / run; }

  template <bool ToRows>
  __device__ __forceinline__ void transpose() {
    T* const tile = dynamic_shared<T>() + warp * warp_size * (run + 1);
    T *const of_row = tile + lane * (run + 1), *const of_runs = tile + lane + lane / run;
#pragma unroll
    for (int r = 0; r < Slots; ++r) {
#pragma unroll
      for (int left = 0; left < held_columns; left += run) {
#pragma unroll
        for (int c = 0; c < run; ++c)
          (ToRows ? of_runs[down(c) * (run + 1)] : of_row[c]) = rows[r][left + c];
        __syncwarp();
#pragma unroll
        for (int c = 0; c < run; ++c)
          rows[r][left + c] = ToRows ? of_row[c] : of_runs[down(c) * (run + 1)];
        __syncwarp();
      }
    }
  }
};

// The best row of a warp or of a block, whose number is the lane in its name.
template <class T>
struct HeldOffer {
  WideLine<T, held_columns> row;
  alignas(16) Bid<Real<T>> bid;

  static __device__ __forceinline__ Bid<Real<T>> best(const HeldOffer* offers, int count,
                                                      int lane) {
    const Bid<Real<T>> own[] = {offers[lesser(lane, count - 1)].bid};
    return winning_bid<warp_size>(own);
  }
};

template <class T, int Slots>
struct HeldElimination : PanelRows<T, Slots> {
  using Base = PanelRows<T, Slots>;
  using Base::rows, Base::places, Base::warp, Base::lane;
  using Offer = HeldOffer<T>;
  using Bids = Bid<Real<T>>;
  // One text serves this many steps. Each turns their registers round by one, so that the column
  // to eliminate is always in the first.
  static constexpr int phase_length = 8;

  int blocks, block;
  int partner = 0;  // of the row with this lane's number. Its complement if that pivot is 0

  template <int First>
  __device__ __forceinline__ void run_phases(int cols) {
#pragma unroll 1
    for (int j = First; j < First + phase_length; ++j) {
      Bids best;
      const Offer& upper = search<First>(j, best);
      const int place = j < cols ? best.row.place() : j;  // columns of padding move no row
      const T pivot = upper.row(First);
      const bool is_singular = is_zero(pivot);
      if (lane == j) partner = is_singular ? ~place : place;
#pragma unroll
      for (int& own : places) own = own == place ? j : own == j ? place : own;
      eliminate<First>(j, Divisor<T>(is_singular ? T(1) : pivot), upper.row);
    }
    if constexpr (First + phase_length < held_columns) {
      if (First + phase_length < cols) run_phases<First + phase_length>(cols);
    }
  }

 private:
  template <int First>
  __device__ __forceinline__ const Offer& search(int j, Bids& best) const {
    // Steps use two sets of offers in turn.
    Offer* const of_warps = dynamic_shared<Offer>() + j % 2 * (most_held_warps + most_held_blocks);
    Offer* const of_blocks = of_warps + most_held_warps;
    const int warps = blockDim.x / warp_size;
    Bids bids[Slots];
#pragma unroll
    for (int r = 0; r < Slots; ++r)
      bids[r] = Bids::of(rows[r][First], places[r] >= j, RowName::of(places[r], 0, warp));
    best = winning_bid<warp_size>(bids);
    if (lane == 0) of_warps[warp].bid = best;
#pragma unroll
    for (int r = 0; r < Slots; ++r) {
      if (places[r] != best.row.place()) continue;
      constexpr int wide = WideLine<T, held_columns>::wide;
#pragma unroll
      for (int start = First; start < held_columns; start += wide) {
        Chunk<T, wide> chunk;
#pragma unroll
        for (int c = 0; c < wide; ++c) chunk.values[c] = rows[r][start + c];
        of_warps[warp].row.chunks[start / wide] = chunk;
      }
    }
    __syncthreads();
    best = Offer::best(of_warps, warps, lane);
    const Offer& of_block = of_warps[best.row.bits % warp_size];
    if (blocks == 1) return of_block;

    best.row = RowName::of(best.row.place(), 0, block);
#pragma unroll 1
    for (int other = warp; other < blocks; other += warps) {
      Offer& copy = *in_block(of_blocks + block, other);
      copy.row.set(lane, of_block.row(lane));
      if (lane == 0) copy.bid = best;
    }
    sync_cluster();
    best = Offer::best(of_blocks, blocks, lane);
    return of_blocks[best.row.bits % warp_size];
  }

  // Finished rows take a factor of 0, so an Inf or NaN of the pivot row reaches them too.
  template <int First>
  __device__ __forceinline__ void eliminate(int j, Divisor<T> divisor,
                                            const WideLine<T, held_columns>& upper) {
    constexpr int end = First + phase_length;
    T factors[Slots], finished[Slots];
#pragma unroll
    for (int r = 0; r < Slots; ++r) {
      const T quotient = divisor.divide(rows[r][First]);
      factors[r] = places[r] > j ? quotient : T(0);
      finished[r] = places[r] > j ? quotient : rows[r][First];
    }
    upper.template each<First + 1, held_columns>([&](int c, T entry) {
      if (c < end && j >= end + First - c) entry = 0;  // a finished column, which has come round
#pragma unroll
      for (int r = 0; r < Slots; ++r)
        rows[r][c - (c < end)] = minus_product(rows[r][c], factors[r], entry);
    });
#pragma unroll
    for (int r = 0; r < Slots; ++r) rows[r][end - 1] = finished[r];
  }
};

// As eliminate_panel. A block has any number of warps, and several blocks are a cluster. Dynamic
// shared memory holds the offers; and before and after them, a tile for each warp if rows are
// contiguous.
template <int Slots, class A, class Ints>
__device__ __forceinline__ void eliminate_held_panel(A panels, Ints pivots, Ints infos, int before,
                                                     int blocks) {
  BlockNumber number;
  HeldElimination<typename A::Value, Slots> work;
  work.blocks = blocks, work.block = number.next(blocks);
  const int problem = number.problem();
  work.load(panels[problem], (work.block * blockDim.x + work.warp * warp_size) * Slots);
  blocks > 1 ? sync_cluster() : __syncthreads();
  work.template run_phases<0>(panels.cols);
  __syncthreads();
  work.store(panels[problem]);
  if (work.block > 0 || work.warp > 0) return;
  const bool is_column = work.lane < panels.cols;
  if (is_column) pivots[problem].set(work.lane, before + greater(work.partner, ~work.partner) + 1);
  const int failure = __ffs(__ballot_sync(whole_warp, is_column && work.partner < 0));
  const auto info = infos[problem];
  if (work.lane == 0 && (before == 0 || info(0) == 0)) info.set(0, failure ? before + failure : 0);
}
