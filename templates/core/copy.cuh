// Fills a result in global memory from an input, for a routine that then works there.
// There is no barrier.
#pragma once
#include "core/batch.cuh"
#include "core/chunk.cuh"

// Threads share `count` elements, which is at most Most and a multiple of Width.
template <int Threads, int Most, int Width, class T>
__device__ __forceinline__ void copy_run(int rank, T* to, const T* from, int count = Most) {
  constexpr int together = lesser(8, ceil_div(Most / Width, Threads));
  const int chunks = count / Width;
#pragma unroll 1
  for (int start = rank; start < chunks; start += together * Threads) {
    Chunk<T, Width> held[together];  // no load may pass a store, so all the loads come first
#pragma unroll
    for (int i = 0, at = start; i < together; ++i, at += Threads)
      held[i] = reinterpret_cast<const Chunk<T, Width>*>(from)[lesser(at, chunks - 1)];
#pragma unroll
    for (int i = 0, at = start; i < together; ++i, at += Threads)
      if (at < chunks) reinterpret_cast<Chunk<T, Width>*>(to)[at] = held[i];
  }
}

// The block copies problems `first` to `first + count - 1` between two aligned PackedArrays that
// lie the same way.
template <int Threads, int Problems, int Elements, class From, class To>
__device__ __forceinline__ void copy_packed(From from, To to, Offset first, int count) {
  using T = typename To::Value;
  constexpr int most = Problems * Elements;
  const T* const source = from.data + first * Elements;
  T* const target = to.data + first * Elements;
  if (count == Problems)
    copy_run<Threads, most, chunk_width<T>(most)>(threadIdx.x, target, source);
  else
    copy_run<Threads, most, chunk_width<T>(Elements)>(threadIdx.x, target, source,
                                                      count * Elements);
}

// The same between arrays that lie in any way, with neighbouring threads on neighbouring elements.
template <int Threads, int Rows, int Cols, class From, class To>
__device__ __forceinline__ void copy_strided(From from, To to, Offset first, int count) {
  constexpr unsigned length = To::by_rows ? Cols : Rows, elements = Rows * Cols;
#pragma unroll 1
  for (unsigned index = threadIdx.x; index < count * elements; index += Threads) {
    const int problem = index / elements, at = index % length, line = index % elements / length;
    const int i = To::by_rows ? line : at, j = To::by_rows ? at : line;
    to[first + problem].set(i, j, from[first + problem](i, j));
  }
}
