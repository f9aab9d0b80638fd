// Whole rows of a matrix in the registers of a team. Reflectors and rotations from the right then
// need no exchange between members.
#pragma once
#include "core/tile.cuh"

// Row i is slot i / Size of member i % Size. Its first Held entries are in registers, and the rest
// lie from `overflow`, interleaved with the other members'. Indices must be constants. A team that
// is not active leaves the overflow alone, since it is a neighbour's.
template <class T, int N, int Size, int Held = N>
struct OwnRows {
  using Value = T;
  static constexpr int order = N, length_held = Held, count = ceil_div(N, Size);

  T held[count][Held];
  int rank;
  bool is_active;
  T* overflow;

  template <class Team>
  __device__ __forceinline__ explicit OwnRows(Team team, T* team_overflow = nullptr)
      : rank(team.rank),
        is_active(team.active),
        overflow(Held < N ? team_overflow + rank : nullptr) {}

  __device__ __forceinline__ int row(int r) const { return r * Size + rank; }
  __device__ __forceinline__ bool exists(int r) const {
    return (r + 1) * Size <= N || rank < N - r * Size;
  }

  // The compiler would find out that whole warps are active, but late, at twice the time to
  // compile.
  __device__ __forceinline__ bool owns_overflow() const { return Size >= warp_size || is_active; }

  __device__ __forceinline__ T operator()(int r, int j) const {
    if (j < Held) return held[r][lesser(j, Held - 1)];
    return owns_overflow() ? overflow[((j - Held) * count + r) * Size] : T(0);
  }
  __device__ __forceinline__ void set(int r, int j, T value) {
    if (j < Held)
      held[r][lesser(j, Held - 1)] = value;
    else if (owns_overflow())
      overflow[((j - Held) * count + r) * Size] = value;
  }

  // Calls visit(r, j) for the columns from First to End, in the slots from FirstSlot on.
  template <int First = 0, int End = N, int FirstSlot = 0, class Visit>
  static __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
    for (int j = First; j < End; ++j) {
#pragma unroll
      for (int r = FirstSlot; r < count; ++r) visit(r, j);
    }
  }
};
