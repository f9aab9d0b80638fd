// A choice between two values in registers.
#pragma once
#include "core/scalar.cuh"

// By selects, where a choice between structs could turn into an index and send both to memory.
template <class T>
__device__ __forceinline__ T selected(bool is_first, T first, T second) {
  if constexpr (is_complex<T>)
    return {is_first ? first.re : second.re, is_first ? first.im : second.im};
  else
    return is_first ? first : second;
}
