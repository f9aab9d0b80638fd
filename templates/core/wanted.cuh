// Which problems of a batch a kernel must solve. It may leave rubbish in the results of the others.
#pragma once
#include "core/view.cuh"

struct Wanted {
  const bool* flags;  // or null, for all
  Offset stride;

  __device__ __forceinline__ bool has(Offset problem) const { return flags[problem * stride]; }

  // Among at most Count problems from `first` on, and before `end`.
  template <int Count>
  __device__ __forceinline__ bool any(Offset first, Offset end) const {
    if (!flags) return true;
    bool found = false;
#pragma unroll 8
    for (int k = 0; k < Count; ++k)
      if (first + k < end) found |= has(first + k);
    return found;
  }
};
