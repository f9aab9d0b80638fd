// Fills a result of a batched call from its input, for a routine that then works there in place.
#pragma once
#include "core/batch.cuh"

// The block copies problems `first` to `first + count - 1` between two aligned PackedArrays that
// lie the same way. There is no barrier.
template <int Threads, int Problems, int Elements, class From, class To>
__device__ __forceinline__ void copy_packed(From from, To to, Offset first, int count) {
  using T = typename To::Value;
  constexpr int bytes = Problems * Elements * sizeof(T);
  constexpr int width = (bytes % 16 == 0 ? 16 : bytes % 8 == 0 ? 8 : 4) / sizeof(T);
  constexpr int chunks = Problems * Elements / width,
                together = lesser(8, ceil_div(chunks, Threads));
  struct alignas(width * sizeof(T)) Chunk {
    T values[width];
  };
  const T* const source = from.data + first * Elements;
  T* const target = to.data + first * Elements;
  if (count < Problems) {
#pragma unroll 1
    for (int at = threadIdx.x; at < count * Elements; at += Threads) target[at] = source[at];
    return;
  }
#pragma unroll 1
  for (int start = threadIdx.x; start < chunks; start += together * Threads) {
    Chunk held[together];  // no load may pass a store, so all the loads come first
#pragma unroll
    for (int i = 0, at = start; i < together; ++i, at += Threads)
      held[i] = reinterpret_cast<const Chunk*>(source)[lesser(at, chunks - 1)];
#pragma unroll
    for (int i = 0, at = start; i < together; ++i, at += Threads)
      if (at < chunks) reinterpret_cast<Chunk*>(target)[at] = held[i];
  }
}
