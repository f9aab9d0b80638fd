// Sorting without exchanges: each member finds where its own values belong.
#pragma once
#include "core/scalar.cuh"

// Where value(j) comes when those from `first` to `end` - 1 are put in ascending order. Equal
// values keep their order. None may be NaN.
template <class Values>
__device__ __forceinline__ int sorted_place(Values value, int j, int first, int end) {
  const auto own = value(j);
  int place = first;
#pragma unroll 4
  for (int i = first; i < end; ++i) place += i < j ? value(i) <= own : value(i) < own;
  return place;
}
