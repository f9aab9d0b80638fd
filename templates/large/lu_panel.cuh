// The LU factorisation of a panel of at most 32 columns in one launch, and row interchanges.
//
// A step makes one pass over the tiles, which eliminates a column and searches the next. Each warp
// then offers its best row whole, so the crew meets once for each column.
#pragma once
#include "core/pivot.cuh"
#include "core/spoil.cuh"
#include "large/panel.cuh"

template <class T>
struct alignas(16) OfferedRow {
  T entries[tile_order];
  long long key;
  int index;
};

// The first row with the greatest key.
template <class T>
struct BestRow {
  PivotKey<T> key = -1;
  int index = 0, offer = 0;

  __device__ __forceinline__ void include(BestRow other) {
    if (other.key > key || (other.key == key && other.index < index)) *this = other;
  }
  template <int Lanes>
  __device__ __forceinline__ void share() {
#pragma unroll
    for (int distance = 1; distance < Lanes; distance *= 2)
      include(
          {shuffle_xor(key, distance), shuffle_xor(index, distance), shuffle_xor(offer, distance)});
  }

  // Of `count` offers. Lanes is a power of two, and each lane looks at every such one.
  template <int Lanes>
  static __device__ __forceinline__ BestRow among(const OfferedRow<T>* offers, int count,
                                                  int lane) {
    BestRow best;
#pragma unroll 1
    for (int at = lane % Lanes; at < count; at += Lanes)
      best.include({PivotKey<T>(offers[at].key), offers[at].index, at});
    best.template share<Lanes>();
    return best;
  }

  __device__ __forceinline__ void put(OfferedRow<T>& to, int lane, T entry) const {
    to.entries[lane] = entry;
    if (lane == 0) to.key = key, to.index = index;
  }
};

// getrf on a panel with no fewer rows than columns, which follows `before` columns of its matrix.
// `info` is set by the first, and keeps the first zero pivot. `tiles` has one matrix for each
// block. `exchange`, like the start of shared memory, has two sets of offers, each after row j's.
template <int Threads, bool Tensor, class A, class Ints, class V, class Counters>
__device__ __forceinline__ void eliminate_panel(A panels, Ints pivots, Ints infos, int before,
                                                V exchange, V tiles, int near, int blocks,
                                                Counters arrivals) {
  using T = typename A::Value;
  using Tiles = PanelTiles<T, Threads>;
  using Lanes = typename Tiles::Lanes;
  using Run = typename Tiles::Run;
  using Offer = OfferedRow<T>;
  constexpr int warps = Tiles::warps;
  const Crew<Threads> crew(blocks, arrivals);
  const int lane = crew.lane, problem = crew.problem;
  const Lanes lanes(lane);
  const auto a = panels[problem];
  Offer* const offers = dynamic_shared<Offer>();
  const Tiles panel{crew, reinterpret_cast<T*>(offers + 2 * (warps + 1)), tiles[blockIdx.x].data,
                    a.rows, near / tile_elements};
  panel.fill(a);
  __syncwarp();

  T upper = 0;  // this lane's entry of the pivot row
  int info = 0;
#pragma unroll 1
  for (int j = -1;; ++j) {
    const int next = lesser(j + 1, tile_order - 1);
    const T pivot = shuffle<warp_size>(upper, greater(j, 0)),
            next_upper = shuffle<warp_size>(upper, next);
    const bool is_singular = is_zero(pivot);
    if (is_singular && j >= 0 && info == 0) info = before + j + 1;
    const Divisor<T> divisor(is_singular ? T(1) : pivot);
    T uppers[Lanes::cols];
#pragma unroll
    for (int c = 0; c < Lanes::cols; ++c) uppers[c] = shuffle<warp_size>(upper, lanes.col(c));
    BestRow<T> best;
    panel.each_slab([&](typename Tiles::Tile own, int i) {
      Run x = panel.run_at(own, greater(j, 0) - lanes.group);
      const Run y = panel.run_at(own, next - lanes.group);
      __syncwarp();
#pragma unroll
      for (int r = 0; r < Lanes::run; ++r) {
        x.values[r] = j < 0 ? T(0) : divisor.divide(x.values[r]);
        const auto key = key_of(pivot_size(minus_product(y.values[r], x.values[r], next_upper)));
        if (j < i + r && i + r < a.rows && key > best.key) best = {key, i + r};
      }
#pragma unroll
      for (int c = 0; c < Lanes::cols; ++c) {
        if (j < 0 || lanes.col(c) < j) continue;
        Run run = panel.run_at(own, c * Lanes::groups);
#pragma unroll
        for (int r = 0; r < Lanes::run; ++r) {
          if (i + r > j)
            run.values[r] = lanes.col(c) == j
                                ? x.values[r]
                                : minus_product(run.values[r], x.values[r], uppers[c]);
        }
        panel.run_at(own, c * Lanes::groups) = run;
      }
    });
    __syncwarp();
    if (j + 1 == a.cols) break;

    Offer* const of_warps = offers + (next % 2) * (warps + 1);
    Offer* const of_blocks =
        reinterpret_cast<Offer*>(exchange[problem].data) + (next % 2) * (blocks + 1);
    Offer* const shared = blocks == 1 ? of_warps : of_blocks;
    best.template share<Lanes::cols>();
    best.put(of_warps[1 + crew.team.warp], lane,
             best.key < 0 ? T(0) : panel.row(best.index)(0, lane));
    if (crew.warp == 0) shared->entries[lane] = panel.tile(0)(next, lane);
    crew.team.sync();
    best = BestRow<T>::template among<warps>(of_warps + 1, warps, lane);
    if (blocks > 1) {
      if (crew.team.warp == 0)
        best.put(of_blocks[1 + crew.block], lane, of_warps[1 + best.offer].entries[lane]);
      crew.sync();
      best = BestRow<T>::template among<warp_size>(of_blocks + 1, blocks, lane);
    }
    upper = shared[1 + best.offer].entries[lane];
    if (panel.has_row(best.index)) panel.row(best.index).set(0, lane, shared->entries[lane]);
    if (crew.warp == 0) panel.tile(0).set(next, lane, upper);
    if (crew.is_leader()) pivots[problem].set(next, before + best.index + 1);
    __syncwarp();
  }
  panel.template write<false>(a);
  if (crew.is_leader() && (before == 0 || infos[problem](0) == 0)) infos[problem].set(0, info);
}

inline constexpr int interchange_threads = 256, interchange_columns = 64;

// Makes interchanges `first` to `end` - 1 in the rows of a, or undoes them. It leaves out `skipped`
// columns from column `first`. Each 32 of them are traced to 64 moves, which are made at once.
// One that names no row fills the columns with NaN.
template <class A, class Ints>
__device__ __forceinline__ void interchange_matrices(A matrices, Ints pivots, int first, int end,
                                                     int skipped, bool undoes) {
  using T = typename A::Value;
  constexpr int slots = 2 * warp_size, step = interchange_threads / slots, held = slots / step;
  __shared__ int partners[warp_size], sources[slots], targets[slots];
  BlockNumber block;
  const int cols = matrices.cols - skipped, thread = threadIdx.x;
  const int left = block.next(ceil_div(cols, interchange_columns)) * interchange_columns;
  const auto a = matrices[block.problem()];
  const Team<interchange_threads, 1, true> team{thread, thread / warp_size};
  if (skipped == 0 && first_stray_pivot(team, pivots[block.problem()], first, end, a.rows) < end)
    return spoil_if(team, true, a.col_range(left, lesser(interchange_columns, cols - left)));
  const int groups = ceil_div(end - first, warp_size);
#pragma unroll 1
  for (int group = 0; group < groups; ++group) {
    const int top = first + (undoes ? groups - 1 - group : group) * warp_size;
    const int count = lesser(warp_size, end - top);
    if (thread < count)
      partners[thread] = partner_of(pivots[block.problem()], top + thread, a.rows);
    __syncthreads();
    if (thread < slots) {
      const int k = lesser(thread % warp_size, count - 1);
      int source = targets[thread] = thread < warp_size ? top + k : partners[k];
#pragma unroll 8
      for (int back = 0; back < count; ++back) {
        const int at = undoes ? back : count - 1 - back, partner = partners[at];
        source = source == top + at ? partner : source == partner ? top + at : source;
      }
      // Of the slots that name one row, only the first moves it.
      bool is_repeated = thread % warp_size >= count;
      if (thread >= warp_size) {
        is_repeated |= unsigned(partners[k] - top) < unsigned(count);
        for (int other = 0; other < k; ++other) is_repeated |= partners[other] == partners[k];
      }
      sources[thread] = is_repeated ? targets[thread] : source;
    }
    __syncthreads();
    T entries[held];
#pragma unroll
    for (int pass = 0; pass < 2; ++pass) {
#pragma unroll
      for (int k = 0; k < held; ++k) {
        const int along = thread % slots, across = thread / slots + k * step;
        const int slot = a.by_rows ? across : along, own = left + (a.by_rows ? along : across);
        const int j = own + (own < first ? 0 : skipped);
        if (own >= cols || sources[slot] == targets[slot]) continue;
        if (pass == 0)
          entries[k] = a(sources[slot], j);
        else
          a.set(targets[slot], j, entries[k]);
      }
      __syncthreads();
    }
  }
}
