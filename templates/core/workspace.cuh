// The regions of `work`. A routine gets them as the members of a struct, named as its record or its
// schedule names them. `all` is the whole as one column, and `start` counts a region's own
// elements.
#pragma once
#include "core/view.cuh"

template <class All>
__device__ __forceinline__ auto data_region(All all, int start, int rows, int cols, int ld) {
  return matrix_at<typename All::Value, false>(all.data + start, rows, cols, ld);
}

template <class All>
__device__ __forceinline__ auto real_region(All all, int start, int rows, int cols, int ld) {
  using R = Real<typename All::Value>;
  return matrix_at<R, false>(reinterpret_cast<R*>(all.data) + start, rows, cols, ld);
}

// Bytes of memory for a struct, from the first multiple of 16.
template <int Bytes>
struct Room {
  static constexpr int bytes = Bytes;
  char* start;

  template <class Held>
  __device__ __forceinline__ Held& as() const {
    static_assert(sizeof(Held) <= Bytes && alignof(Held) <= 16);
    return *reinterpret_cast<Held*>(start + (-reinterpret_cast<Offset>(start) & 15));
  }
};

template <int Bytes, class All>
__device__ __forceinline__ Room<Bytes> room_region(All all, int start) {
  return {reinterpret_cast<char*>(all.data) + start};
}
