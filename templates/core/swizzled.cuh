// For one thread, where the diagonals of a warp lie back to back in shared memory. At an order that
// Period divides, they would meet in its banks at every step.
#pragma once
#include "core/view.cuh"

// The schedule Inner, on a diagonal that is Swizzled while it runs.
template <int Period, class Inner>
struct SwizzledDiagonal {};

// Entry i lies at i ^ key.
template <int Period, class Vector>
struct Swizzled : Vector {
  using Value = typename Vector::Value;
  static constexpr unsigned banks = 128 / sizeof(Value);

  int key = threadIdx.x / (banks / Period) % Period;

  __device__ __forceinline__ Value operator()(int i, int = 0) const {
    return Vector::operator()(i ^ key);
  }
  __device__ __forceinline__ void set(int i, Value value) const { Vector::set(i ^ key, value); }
  __device__ __forceinline__ void set(int i, int, Value value) const { set(i, value); }

  // Moves the entries there, or back. Lanes take the pairs in different orders.
  __device__ __forceinline__ void exchange() const {
    const Vector& plain = *this;
#pragma unroll 1
    for (int at = 0; at < plain.rows; ++at) {
      const int i = at ^ (key >> 1), j = i ^ key;
      if (i >= j) continue;
      const auto displaced = plain(i);
      plain.set(i, plain(j));
      plain.set(j, displaced);
    }
  }
};
