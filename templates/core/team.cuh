// Teams: the threads that solve one problem together, and how a block is divided into them.
#pragma once
#include "core/scalar.cuh"

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xffffffffu;

// `value` of lane `source`, within each aligned group of Width lanes. The whole warp calls it.
template <int Width, class T>
__device__ __forceinline__ T shuffle(T value, int source) {
  if constexpr (Width == 1)
    return value;
  else if constexpr (is_complex<T>)
    return {shuffle<Width>(value.re, source), shuffle<Width>(value.im, source)};
  else
    return __shfl_sync(whole_warp, value, source, Width);
}

template <class T>
__device__ __forceinline__ T shuffle_xor(T value, int distance) {
  if constexpr (is_complex<T>)
    return {shuffle_xor(value.re, distance), shuffle_xor(value.im, distance)};
  else
    return __shfl_xor_sync(whole_warp, value, distance);
}

// Combines over each aligned group of Width lanes, or over those of its lanes that are Step apart.
// `combine` must commute, so that every lane gets the same bits.
template <int Width, int Step = 1, class T, class Combine>
__device__ __forceinline__ T reduce_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = Step; distance < Width; distance *= 2)
    value = combine(value, shuffle_xor(value, distance));
  return value;
}

struct Sum {
  template <class T>
  __device__ __forceinline__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Least {
  __device__ __forceinline__ int operator()(int a, int b) const { return lesser(a, b); }
};

// A barrier for the first Threads threads of the block.
template <int Threads>
__device__ __forceinline__ void sync_first_threads() {
#ifdef __CUDACC__
  asm volatile("bar.sync 1, %0;" ::"n"(Threads) : "memory");
#else
  ::soldx_cpu::barrier(1, Threads);
#endif
}

// One thread, some lanes of a warp, or whole warps. A block holds Count teams. Most routines take
// only a power of two of lanes; those that take any number exchange through `fetch` and `reduce`.
//
// Teams that share a warp run in lockstep, since shuffles with partial masks serialise: they may
// not branch on their data around a collective. One that has no problem is not `active`. It runs
// along on a neighbour's views and must write nothing. Teams of other sizes are always active.
template <int Size, int Count = 1, bool WholeBlock = false>
struct Team {
  static constexpr int size = Size;
  static constexpr int lanes = lesser(Size, warp_size);
  static constexpr int warps = ceil_div(Size, warp_size);
  static constexpr bool divides_warp = warp_size % lanes == 0;

  int rank = 0;
  int warp = 0;   // within the team
  int index = 0;  // of the team within the block
  bool active = true;

  __device__ __forceinline__ int lane() const { return unsigned(rank) % lanes; }

  // This thread's warp as a team of its own, which may not use `shared`.
  __device__ __forceinline__ Team<lanes, 0> own_warp() const { return {lane(), 0, 0, active}; }

  __device__ __forceinline__ void sync() const {
    if constexpr (warps > 1 && WholeBlock)
      __syncthreads();
    else if constexpr (warps > 1)
      sync_first_threads<Size>();
    else if constexpr (Size > 1)
      __syncwarp();
  }

  // The team's own Storage in static shared memory. Uses of the same type share it.
  template <class Storage>
  __device__ __forceinline__ Storage& shared() const {
    static_assert(Count > 0, "this team has no shared memory of its own");
    __shared__ Storage storage[Count];
    return storage[index];
  }

  // `value` of this team's lane `source`. The whole warp calls it.
  template <class T>
  __device__ __forceinline__ T fetch(T value, int source) const {
    if constexpr (divides_warp)
      return shuffle<lanes>(value, source);
    else
      return shuffle<warp_size>(value, unsigned(index) % (warp_size / Size) * Size + source);
  }

  // Combines every member's value, and gives each member the same bits.
  template <class T, class Combine>
  __device__ __forceinline__ T reduce(T value, Combine combine) const {
    if constexpr (divides_warp) {
      value = reduce_lanes<lanes>(value, combine);
    } else {
#pragma unroll
      for (int distance = 1; distance < Size; distance *= 2) {
        const T other = fetch(value, rank + distance);
        if (rank + distance < Size) value = combine(value, other);
      }
      value = fetch(value, 0);
    }
    if constexpr (warps > 1) {
      auto& of_warp = shared<T[warps]>();
      if (lane() == 0) of_warp[warp] = value;
      sync();
      value = of_warp[0];
#pragma unroll
      for (int other = 1; other < warps; ++other) value = combine(value, of_warp[other]);
      sync();
    }
    return value;
  }
};

// Writes a result that every member holds, such as `info`.
template <class Team, class Scalar>
__device__ __forceinline__ void report(Team team, Scalar result, typename Scalar::Value value) {
  if (team.active && team.rank == 0) result.set(0, value);
}

// The shuffle shows the compiler that branches on the result do not split a warp.
template <int Threads>
__device__ __forceinline__ int warp_of(int thread) {
  if constexpr (Threads == warp_size)
    return 0;
  else if constexpr (Threads % warp_size == 0)
    return shuffle<warp_size>(thread / warp_size, 0);
  else
    return thread / warp_size;
}

// A block of Threads threads, divided into teams of Size for at most Problems problems. It has at
// most one team of several warps, and its threads left over do nothing. Lanes that a warp has left
// over run along with its last team, and are never active.
template <int Threads, int Size, int Problems>
struct Teams {
  static constexpr int per_warp = greater(1, warp_size / Size);
  static constexpr int warps = Size > warp_size
                                   ? Size / warp_size
                                   : lesser(Threads / warp_size, ceil_div(Problems, per_warp));
  static constexpr int count = Size > warp_size ? 1 : warps * per_warp;

  // Named for lambdas to take: NVRTC refuses generic lambdas in device code.
  using Member = Either<Size == 1, Team<1, 0>, Team<Size, count, Size == Threads>>;

  // Deals out problems 0 to end - 1, and calls solve(team, problem).
  template <class Solve>
  static __device__ __forceinline__ void deal(int thread, int end, Solve solve) {
    if constexpr (Size == 1) {
#pragma unroll 1
      for (int first = 0; first < Problems; first += Threads)
        if (first + thread < end) solve(Member{}, first + thread);
    } else {
      const int warp = warp_of<Threads>(thread);
      if (warps * warp_size < Threads && warp >= warps) return;
      int index = count == 1 ? 0 : unsigned(thread) / Size,
          rank = count == 1 ? thread : unsigned(thread) % Size;
      bool is_spare = false;
      if constexpr (!Member::divides_warp) {
        static_assert(per_warp > 1, "a team that is alone in a warp takes all of it");
        const unsigned lane = unsigned(thread) % warp_size;
        is_spare = lane >= per_warp * Size;
        index = warp * per_warp + lane / Size - is_spare;
        rank = lane % Size;
      }
#pragma unroll 1
      for (int first = 0; first < Problems; first += count) {
        if (first + (count == 1 ? 0 : warp * per_warp) >= end) return;
        const bool has_problem = per_warp == 1 || first + index < end;
        solve(Member{rank, Size > warp_size ? warp : 0, index, has_problem && !is_spare},
              has_problem ? first + index : end - 1);
      }
    }
  }
};
