// A problem that is smaller than its kernel's size, seen as if it had that size.
#pragma once
#include "core/opaque.cuh"
#include "core/stage.cuh"
#include "sizes/bins.cuh"

inline constexpr int any_extent = 0x7fffffff;

// As start_copy, for Width elements of which only the first `count` are read. The rest become zero.
template <int Width, class T>
__device__ __forceinline__ void start_partial_copy(T* to, const T* from, int count) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  const unsigned address = unsigned(__cvta_generic_to_shared(to));
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(address), "l"(from),
               "n"(Width * sizeof(T)), "r"(count * int(sizeof(T)))
               : "memory");
#else
  for (int k = 0; k < Width; ++k) to[k] = k < count ? from[k] : T(0);
#endif
}

// Past its own rows and columns it reads as zero, or as the identity, and touches no memory.
template <class T, class Index, bool Identity>
struct PaddedInput {
  const T* data;
  int rows, cols;
  Index row_stride, col_stride;

  __device__ __forceinline__ T operator()(int i, int j = 0) const {
    T value = T(Identity && i == j);
    if ((i < rows) & (j < cols)) value = data[i * row_stride + j * col_stride];
    return value;
  }

  // Width elements of a row, into shared memory. Call wait_for_copies before use.
  template <int Width>
  __device__ __forceinline__ void start_copy_to(T* to, int i, int j = 0) const {
    constexpr unsigned bytes = Width * sizeof(T);
    const T* const from = data + (i * row_stride + j * col_stride);
    if ((i >= rows) | (j >= cols)) {
      Chunk<T, Width> filler;
#pragma unroll
      for (int k = 0; k < Width; ++k) filler.values[k] = T(Identity && i == j + k);
      *reinterpret_cast<Chunk<T, Width>*>(to) = filler;
    } else if constexpr (Width == 1) {
      start_copy(to, from);
    } else if ((reinterpret_cast<Offset>(data) | row_stride * Offset(sizeof(T))) % bytes == 0) {
      start_partial_copy<Width>(to, from, lesser(Width, cols - j));
    } else {
#pragma unroll
      for (int k = 0; k < Width; ++k)
        if (j + k < cols)
          start_copy(to + k, from + k);
        else
          to[k] = T(0);
    }
  }
};

// What is stored past its own rows and columns is dropped. It cannot be read.
template <class T, class Index>
struct PaddedOutput {
  T* data;
  int rows, cols;
  Index row_stride, col_stride;

  struct Element {
    T* data;
    Index offset;
    bool exists;

    __device__ __forceinline__ void operator=(T value) const {
      if (exists) data[offset] = value;
    }
  };

  __device__ __forceinline__ Element operator()(int i, int j = 0) const {
    return {data, i * row_stride + j * col_stride, bool((i < rows) & (j < cols))};
  }
};

// threadIdx.x, as a value that might differ each time. Else the compiler would work out every index
// before the loop over problems, and hold them all in registers.
__device__ __forceinline__ unsigned thread_anew() {
  const unsigned thread = opaque(threadIdx.x);
#ifdef __CUDACC__
  __builtin_assume(thread < 1024);
#endif
  return thread;
}
