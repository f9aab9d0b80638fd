// A team's reduction leaves three regions of `work` for the thread that iterates in the second
// phase: `d` and `e`, the diagonals of a matrix of order N and of size near 1, and `back`, one
// factor that undoes the scaling, or NaN if the input was not finite.
#pragma once
#include "core/workspace.cuh"

// Writes d at the input's scale. Returns whether the input was finite.
template <int N, class Work, class Values>
__device__ __forceinline__ bool deliver_diagonal(Work work, Values values) {
  const auto factor = work.back(0);
#pragma unroll 8
  for (int i = 0; i < N; ++i) values.set(i, work.d(i) * factor);
  return isfinite(factor);
}
