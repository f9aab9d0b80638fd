// A view of a matrix that lies nowhere: read(i, j) makes an element, and write(i, j, x) takes one.
// What is written cannot be read back.
#pragma once
#include "core/scalar.cuh"

struct Discard {
  template <class T>
  __device__ __forceinline__ void operator()(int, int, T) const {}
};

template <class T, class Read, class Write, bool Adjoint = false>
struct Computed {
  using Value = T;

  Read read;
  Write write;
  int top, left, rows, cols;

  __device__ __forceinline__ T operator()(int i, int j) const {
    return Adjoint ? conj(read(left + j, top + i)) : read(top + i, left + j);
  }
  __device__ __forceinline__ void set(int i, int j, T x) const {
    if constexpr (Adjoint)
      write(left + j, top + i, conj(x));
    else
      write(top + i, left + j, x);
  }
  __device__ __forceinline__ Computed from(int i, int j) const {
    return {read, write, top + i, left + j, rows - i, cols - j};
  }
  __device__ __forceinline__ Computed<T, Read, Write, !Adjoint> adjoint() const {
    return {read, write, left, top, cols, rows};
  }
};

template <class Read, class Write = Discard>
__device__ __forceinline__ auto computed(int rows, int cols, Read read, Write write = {}) {
  return Computed<decltype(read(0, 0)), Read, Write>{read, write, 0, 0, rows, cols};
}
