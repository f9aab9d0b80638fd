// What the kernels for large matrices take. Extents and strides are run-time values, so that one
// kernel serves every size and every panel.
#pragma once
#include "core/team.cuh"
#include "core/view.cuh"

// One matrix for each problem, `stride` elements apart. Its rows or its columns are contiguous, and
// offsets within it fit an int.
template <class T, bool ByRows, bool Conjugated>
struct Matrices {
  using Value = T;
  static constexpr bool by_rows = ByRows;

  T* data;
  Offset rows, cols, ld, stride;

  __device__ __forceinline__ View<T, T, ByRows, Conjugated> operator[](Offset problem) const {
    return {data + problem * stride, int(rows), int(cols), ByRows ? int(ld) : 1,
            ByRows ? 1 : int(ld)};
  }
};

// Takes the block's number apart, starting with the index that changes fastest.
struct BlockNumber {
  unsigned rest = blockIdx.x;

  __device__ __forceinline__ int next(int extent) {
    const int index = rest % extent;
    rest /= extent;
    return index;
  }
  __device__ __forceinline__ int problem() const { return rest; }
};

template <int Threads>
__device__ __forceinline__ Team<Threads, 1, true> whole_block() {
  return {int(threadIdx.x), warp_of<Threads>(threadIdx.x)};
}

template <class T>
__device__ __forceinline__ T* dynamic_shared() {
  extern __shared__ __align__(16) char block_memory[];
  return reinterpret_cast<T*>(block_memory);
}

template <class T>
__device__ __forceinline__ T plus_product(T c, T a, T b) {
  return minus_product(c, -a, b);
}
