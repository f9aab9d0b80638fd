// For a user's arrays, which may lie in any memory and be aligned only as their elements are. Each
// copy does what its namesake outside does, where it finds that the addresses allow that.
#pragma once
#include "core/given.cuh"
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

// An array of any complex type of the user's, as one of T.
template <class T, class Pair>
__device__ __forceinline__ auto* as_complex(Pair* array) {
  static_assert(__is_class(Pair) && sizeof(Pair) == sizeof(T) && alignof(Pair) >= alignof(T),
                "a complex array must hold pairs of reals of its precision, aligned as float2 or "
                "double2 is");
  return reinterpret_cast<Either<same_type<Pair, const Pair>, const T, T>*>(array);
}

// Keeps the compiler from moving an access by one of those two types past one by the other.
__device__ __forceinline__ void keep_order() { asm volatile("" ::: "memory"); }

}  // namespace anywhere
