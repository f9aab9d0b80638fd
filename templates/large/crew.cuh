// The blocks that reduce one matrix together, and the tiles in which they keep it.
#pragma once
#include "core/chunk.cuh"
#include "core/cluster.cuh"
#include "core/moderate.cuh"
#include "core/opaque.cuh"
#include "core/product.cuh"
#include "core/scaling.cuh"
#include "householder/reflector.cuh"
#include "large/matrices.cuh"

// A barrier for some blocks of a cooperative launch, which count their `arrivals` from 0 over all
// their barriers. It ends when there are `due`.
__device__ __forceinline__ void sync_by_counting([[maybe_unused]] int* arrivals,
                                                 [[maybe_unused]] int due) {
#ifdef __CUDACC__
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("red.release.gpu.global.add.s32 [%0], 1;" ::"l"(arrivals) : "memory");
    for (int seen = 0; seen < due;)
      asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
  }
  __syncthreads();
#else
  ::soldx_cpu::cluster_barrier();
#endif
}

// One block, a cluster, or if they have a counter of arrivals, blocks of a cooperative launch. What
// they exchange lies in memory that all can address.
template <int Threads>
struct Crew {
  Team<Threads, 1, true> team = whole_block<Threads>();
  int blocks, block, problem, warps, warp, lane;
  int* arrivals;
  mutable int due = 0;

  template <class Counters>
  __device__ __forceinline__ Crew(int size, Counters counters) : blocks(size) {
    BlockNumber number;
    block = number.next(blocks), problem = number.problem();
    warps = blocks * team.warps, warp = team.warp * blocks + block, lane = team.lane();
    arrivals = counters.rows ? counters[problem].data : nullptr;
  }

  __device__ __forceinline__ bool is_leader() const { return block == 0 && team.rank == 0; }

  __device__ __forceinline__ void sync() const {
    if (blocks == 1)
      __syncthreads();
    else if (arrivals)
      sync_by_counting(arrivals, due += blocks);
    else
      sync_cluster();
  }

  // The same crew, but `opaque`.
  __device__ __forceinline__ void renew() {
    team.rank = opaque(team.rank), lane = team.lane(), problem = opaque(problem);
  }

  // Includes what every thread has included, through a number for each block.
  template <class R>
  __device__ __forceinline__ void share(Magnitude<R>& size, int* of_block) const {
    size.share(team);
    if (team.rank == 0) of_block[block] = size.bits;
    sync();
    for (int other = 0; other < blocks; ++other) size.bits = greater(size.bits, of_block[other]);
    sync();
  }
};

// A tile is 32 x 32, contiguous and by columns.
inline constexpr int tile_order = warp_size, tile_elements = tile_order * tile_order;

template <class T>
__device__ __forceinline__ auto tile_view(T* tile) {
  return matrix_at<T, false>(tile, tile_order, tile_order, tile_order);
}

template <class T>
__device__ __forceinline__ T sum_over_warp(T value) {
  return reduce_lanes<warp_size>(value, Sum{});
}

// Combines term(i) for i below `count`, of which Together at a time are in flight. To combine with
// 0 must change nothing.
template <int Together, class Term, class Combine>
__device__ __forceinline__ auto combine_terms(int count, Term term, Combine combine) {
  using T = decltype(term(0));
  T result = 0;
#pragma unroll 1
  for (int first = 0; first < count; first += Together) {
    T terms[Together];
#pragma unroll
    for (int i = 0; i < Together; ++i) terms[i] = first + i < count ? term(first + i) : T(0);
#pragma unroll
    for (const T x : terms) result = combine(result, x);
  }
  return result;
}

// Count lanes, `step` apart, each have Count values. Lane number `index` gets the sum of those
// with that index. At each exchange a lane gives away half of what it has left.
template <int Count, class T>
__device__ __forceinline__ T sum_by_index(T* values, int index, int step) {
  if constexpr (Count == 1) {
    return values[0];
  } else {
    constexpr int half = Count / 2;
    const bool is_upper = index & half;
#pragma unroll
    for (int i = 0; i < half; ++i) {
      const T low = values[i], high = values[i + half];
      values[i] = (is_upper ? high : low) + shuffle_xor(is_upper ? low : high, half * step);
    }
    return sum_by_index<half>(values, index, step);
  }
}

// Each lane gets the warp's sum of values[lane % Count].
template <int Count, class T>
__device__ __forceinline__ T sums_over_warp(T (&values)[Count], int lane) {
  return reduce_lanes<warp_size, Count>(sum_by_index<Count>(values, lane, 1), Sum{});
}

// Neighbouring elements that one instruction moves.
template <class T>
using RunOf = Chunk<T, 16 / sizeof(T)>;

// The run at `from`, which caches are to give up first; or zeros, and nothing is read.
template <class T>
__device__ __forceinline__ RunOf<T> stream_run(const T* from, unsigned is_wanted) {
  RunOf<T> run{};
#ifdef __CUDACC__
  Real<T>* const x = reinterpret_cast<Real<T>*>(run.values);
  if constexpr (same_type<Real<T>, float>) {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %5, 0; @p ld.cs.v4.f32 {%0, %1, %2, %3}, [%4];}"
                 : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3])
                 : "l"(from), "r"(is_wanted));
  } else {
    asm volatile("{.reg .pred p; setp.ne.b32 p, %3, 0; @p ld.cs.v2.f64 {%0, %1}, [%2];}"
                 : "+d"(x[0]), "+d"(x[1])
                 : "l"(from), "r"(is_wanted));
  }
#else
  if (is_wanted) run = *reinterpret_cast<const RunOf<T>*>(from);
#endif
  return run;
}

// How a warp holds a slab: 128 bytes of each column of a tile. A lane has `run` neighbouring rows
// of eight columns, and the lanes of a `group` have the same columns.
template <class T>
struct SlabLanes {
  static constexpr int run = 16 / sizeof(T), height = 8 * run, cols = 8, groups = 4;
  using Run = RunOf<T>;

  int member, group;

  __device__ __forceinline__ explicit SlabLanes(int lane)
      : member(unsigned(lane) % 8), group(unsigned(lane) / 8) {}

  __device__ __forceinline__ int row() const { return run * member; }
  __device__ __forceinline__ int col(int c) const { return groups * c + group; }

  // This lane's rows of the column that starts at `top`; or zeros, and nothing is read.
  __device__ __forceinline__ Run load(const T* top, bool is_wanted = true) const {
    Run loaded{};
    if (is_wanted) loaded = *reinterpret_cast<const Run*>(top + row());
    return loaded;
  }

  // After `sum_over_groups`, a lane that has a row holds the sum for that one.
  __device__ __forceinline__ bool has_row() const { return group < run; }
  __device__ __forceinline__ int own_row() const { return row() + group % run; }
  __device__ __forceinline__ T sum_over_groups(Run sums) const {
    return reduce_lanes<warp_size, 8 * run>(sum_by_index<run>(sums.values, group, 8), Sum{});
  }

  // After `sum_over_members`, each lane holds the sum for one column.
  __device__ __forceinline__ int own_col() const { return col(member); }
  __device__ __forceinline__ T sum_over_members(T (&sums)[cols]) const {
    return sum_by_index<cols>(sums, member, 1);
  }

  // Calls visit(run, i, j) for this lane's runs of the tile of `a` that starts at (top, left). They
  // have zeros outside `a`. Of a Hermitian matrix, only the lower triangle and the real parts of
  // the diagonal are read.
  template <bool Hermitian, class A, class Visit>
  __device__ __forceinline__ void each_run(A a, int top, int left, Visit visit) const {
#pragma unroll 1
    for (int i = top + row(); i < top + tile_order; i += height) {
      const int j = left + group;
      const auto from = a.from(i, j);
      Run slab[cols];
#pragma unroll
      for (int r = 0; r < run; ++r) {
        const int last = r >= from.rows ? -1 : Hermitian ? i + r - j : from.cols - 1;
#pragma unroll
        for (int c = 0; c < cols; ++c) {
          const T x = groups * c <= last ? from(r, groups * c) : T(0);
          slab[c].values[r] = Hermitian && groups * c == last ? T(real(x)) : x;
        }
      }
#pragma unroll
      for (int c = 0; c < cols; ++c) visit(slab[c], i, j + groups * c);
    }
  }
};

// Hands out the parts of a crew's memory in order. Its first `near` elements lie at `shared`, and
// the rest at the same offsets from `far`. No part lies across that border.
template <class T>
struct CrewMemory {
  T *shared, *far;
  int near, used = 0;

  __device__ __forceinline__ T* take(int elements) {
    T* const part = (used < near ? shared : far) + used;
    used += ceil_div(elements, tile_order) * tile_order;
    return part;
  }
};

// The reflector of x[first] to x[end - 1], which come from a matrix of size near 1. Writes its
// vector to v, and zeros to the rest of v's tiles. A vector that is close to underflow is dropped,
// so that products with x itself, times the factor, are as good as those with v. The whole block
// calls it, and it ends with a barrier.
template <class Team, class T>
__device__ __forceinline__ Reflector<T> reflect_into(Team team, const T* x, T* v, int first,
                                                     int end) {
  using R = Real<T>;
  constexpr R up = SquareRange<R>::up, least = SafeRange<R>::tiny * R(0x1p14) * up;
  const int start = first / tile_order * tile_order + team.rank;
  const int stop = ceil_div(end, tile_order) * tile_order;
  const T alpha = x[first];
  R tail = 0, scale = 1;
  constexpr int together = 4;
#pragma unroll 1
  for (int own = start; own < stop; own += together * Team::size) {
    T entries[together];
#pragma unroll
    for (int k = 0, i = own; k < together; ++k, i += Team::size)
      entries[k] = first < i && i < end ? x[i] : T(0);
#pragma unroll
    for (int k = 0, i = own; k < together; ++k, i += Team::size) {
      tail = plus_square(tail, entries[k]);
      if (i < stop) v[i] = entries[k];
    }
  }
  tail = team.reduce(tail, Sum{});
  const bool is_small = any_team_in_warp(team, plus_square(tail, alpha) < SquareRange<R>::low);
  if (is_small) {
    tail = 0, scale = up;
#pragma unroll 1
    for (int i = start; i < stop; i += Team::size) tail = plus_square(tail, v[i] * up);
    tail = team.reduce(tail, Sum{});
  }
  const R squares = plus_square(tail, alpha * scale);
  auto h = Reflector<T>::of(alpha * scale, squares);
  h.beta *= is_small ? 1 / up : 1, h.factor = h.factor * scale;
  if ((is_small && squares < least * least) || (tail == 0 && imag(alpha) == 0))
    h = Reflector<T>::identity(alpha);
#pragma unroll 1
  for (int i = start; i < stop; i += Team::size) v[i] = i == first ? T(1) : v[i] * h.factor;
  team.sync();
  return h;
}

// The two columns of a band, its diagonal and the entries beside that, are brought to a size near
// 1. `scales` starts with the factor that undoes that, and then `outer`. One block calls it.
template <class Team, class Band, class Scales, class R>
__device__ __forceinline__ void normalise_band(Team team, Band band, Scales scales, R outer) {
  const auto size = magnitude_of(team, band.col_range(0, 1), band.col_range(1, 1));
  transform(team, band, [&](R x) { return x * size.to_unit(); });
  if (team.rank == 0) scales.set(0, size.from_unit()), scales.set(1, outer);
}
