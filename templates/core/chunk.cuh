// Neighbouring elements that move in one instruction.
#pragma once
#include "core/scalar.cuh"

template <class T, int Width>
struct alignas(Width * sizeof(T)) Chunk {
  T values[Width];
};

// The widest chunk that runs of `unbroken` elements divide into, if the first starts on 16 bytes.
template <class T>
__host__ __device__ constexpr unsigned chunk_width(unsigned unbroken) {
  unsigned width = 16 / sizeof(T);
  while (unbroken % width != 0) width /= 2;
  return width;
}

template <int Width, class T>
__device__ __forceinline__ void copy_chunk(T* to, const T* from) {
  *reinterpret_cast<Chunk<T, Width>*>(to) = *reinterpret_cast<const Chunk<T, Width>*>(from);
}
