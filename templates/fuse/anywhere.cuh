// The copies of fuse/steps.cuh for a user's arrays, which may lie in any memory and be aligned
// only as their elements are. Each is as wide as the other where it finds that it can be.
#pragma once
#include "fuse/steps.cuh"

namespace anywhere {

template <int Width, class T>
__device__ __forceinline__ bool starts_chunk(const T* address) {
  return Width == 1 || reinterpret_cast<unsigned long long>(address) % (Width * sizeof(T)) == 0;
}

template <int Width, class T>
__device__ __forceinline__ void copy_chunk(T* to, const T* from) {
  if (starts_chunk<Width>(to) && starts_chunk<Width>(from)) {
    impl::copy_chunk<Width>(to, from);
  } else {
#pragma unroll
    for (int e = 0; e < Width; ++e) to[e] = from[e];
  }
}

// `to` starts a chunk.
template <int Width, class T>
__device__ __forceinline__ void start_copies(T* to, const T* from) {
#ifdef __CUDA_ARCH__
  if (__isShared(to) && __isGlobal(from)) {
    if (starts_chunk<Width>(from)) return impl::start_copies<Width>(to, from);
#pragma unroll
    for (int e = 0; e < Width; ++e) start_copy(to + e, from + e);
    return;
  }
#endif
  anywhere::copy_chunk<Width>(to, from);
}

template <int Threads, int Count, int Width, class T>
__device__ __forceinline__ void copy_run(int rank, T* to, const T* from) {
  if (starts_chunk<Width>(to) && starts_chunk<Width>(from))
    impl::copy_run<Threads, Count, Width>(rank, to, from);
  else
    impl::copy_run<Threads, Count, 1>(rank, to, from);
}

}  // namespace anywhere
