// How a team shares out the steps of a fused function. None of them ends with a barrier.
#pragma once
#include "core/copy.cuh"
#include "core/stage.cuh"
#include "core/team.cuh"

// A lone thread's arrays stay in registers only if the loops over them are unrolled completely.
template <class Team>
__host__ __device__ constexpr int unrolling(int passes, long long work_in_all) {
  return greater(1, Team::size == 1 && work_in_all <= 4096 ? passes : lesser(passes, 8));
}

// Calls visit(e) once for each e below Count, with neighbouring threads on neighbouring values.
template <int Count, class Team, class Visit>
__device__ __forceinline__ void for_each(Team team, Visit visit) {
  constexpr int rounds = Count / Team::size;
  [[maybe_unused]] constexpr int unrolled = unrolling<Team>(rounds, 16LL * rounds);
#pragma unroll unrolled
  for (int round = 0; round < rounds; ++round) visit(unsigned(round * Team::size + team.rank));
  if (team.rank < Count % Team::size) visit(unsigned(rounds * Team::size + team.rank));
}

struct InTriangle {
  int line, along;  // along <= line
};

// Element e of the N (N + 1) / 2 in a triangle. Each short line is followed by a long one, which
// makes a rectangle of them.
template <int N>
__device__ __forceinline__ InTriangle in_triangle(unsigned e) {
  const int pair = e / (N | 1), at = e % (N | 1), length = pair + 1 - N % 2;
  return at < length ? InTriangle{length - 1, at} : InTriangle{N - 1 - pair, at - length};
}

// A value and its offset in an array. One made with {} is not to be stored.
template <class T>
struct Placed {
  int at = -1;
  T value;
};

// Stores make(e) for each e below Count. The compiler cannot tell a team's arrays apart, so it
// would wait for each store before the next load: a thread makes several values before it stores.
template <int Count, class Team, class T, class Make>
__device__ __forceinline__ void fill(Team team, T* array, Make make) {
  constexpr int rounds = ceil_div(Count, Team::size), groups = ceil_div(rounds, 8);
  constexpr int together = ceil_div(rounds, groups);
  constexpr bool is_ragged = groups * together * Team::size > Count;
#pragma unroll 1
  for (int group = 0; group < groups; ++group) {
    Placed<T> made[together];
#pragma unroll
    for (int k = 0; k < together; ++k) {
      const unsigned e = (group * together + k) * Team::size + team.rank;
      if (!is_ragged || e < Count) made[k] = make(e);
    }
#pragma unroll
    for (int k = 0; k < together; ++k)
      if (made[k].at >= 0) array[made[k].at] = made[k].value;
  }
}

// Starts to copy Width elements from global to shared memory. Call wait_for_copies before use.
template <int Width, class T>
__device__ __forceinline__ void start_copies(T* to, const T* from) {
  start_copy(reinterpret_cast<Chunk<T, Width>*>(to),
             reinterpret_cast<const Chunk<T, Width>*>(from));
}

// Lets the compiler join neighbouring accesses into wide ones.
template <int Bytes, class T>
__device__ __forceinline__ T* aligned_to(T* address) {
  return static_cast<T*>(__builtin_assume_aligned(address, Bytes));
}

// Whether this thread helps to run a schedule that was made for a smaller team, of Size.
template <int Size, class Whole>
__device__ __forceinline__ bool is_among_first(Whole team) {
  if constexpr (Size == 1)
    return team.rank == 0;
  else
    return Whole::warps == 1 || team.warp < ceil_div(Size, warp_size);
}

// That smaller team. The other lanes of its warp run along as teams that are not active.
template <int Size, int WholeSize, int Count, bool WholeBlock>
__device__ __forceinline__ auto first_members(Team<WholeSize, Count, WholeBlock> team) {
  if constexpr (Size == 1) {
    return Team<1, 0>{};
  } else {
    constexpr int parts = greater(1, lesser(WholeSize, warp_size) / Size);
    const int part = parts == 1 ? 0 : team.rank / Size;
    return Team<Size, Count * parts>{team.rank % Size, team.warp, team.index * parts + part,
                                     part == 0};
  }
}

// Where an array's problems lie, over Rank batch axes.
template <int Rank>
struct BatchAxes {
  Offset extents[Rank], strides[Rank];

  __device__ __forceinline__ Offset offset_of(Offset problem) const {
    Offset offset = 0;
#pragma unroll
    for (int axis = Rank - 1; axis > 0; --axis) {
      offset += problem % extents[axis] * strides[axis];
      problem /= extents[axis];
    }
    return offset + problem * strides[0];
  }
};

template <int Rank>
struct Strides {
  Offset along[Rank];
};
