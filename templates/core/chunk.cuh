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

// A vector that every thread reads whole, 16 bytes at a time.
template <class T, int N>
struct WideLine {
  static constexpr int wide = 16 / sizeof(T);
  Chunk<T, wide> chunks[ceil_div(N, wide)];

  __device__ __forceinline__ T operator()(int i) const {
    return reinterpret_cast<const T*>(chunks)[i];
  }
  __device__ __forceinline__ void set(int i, T value) { reinterpret_cast<T*>(chunks)[i] = value; }

  // Calls visit(i, entry) from First to End.
  template <int First, int End, class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
#pragma unroll
    for (int start = First / wide * wide; start < End; start += wide) {
      const auto chunk = chunks[start / wide];
#pragma unroll
      for (int i = start; i < start + wide; ++i)
        if (i >= First && i < End) visit(i, chunk.values[i - start]);
    }
  }
};
