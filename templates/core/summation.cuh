// Sums whose error does not grow with their length. A plain sum of n like terms is wrong by about
// n / 8 roundings, and a reduction that made it would give a singular matrix a value of that size.
#pragma once
#include "core/scalar.cuh"

// Whether a team needs them for vectors of this length.
template <class Team>
__host__ __device__ constexpr bool is_long_for(int length) {
  return length > (Team::size == 1 ? 32 : 128);
}

// Folds sum = include(sum, i) over i = first, first + step, ... below `end`. If IsLong, short runs
// are summed plainly and joined by Kahan's method.
template <bool IsLong, class T, class Include>
__device__ __forceinline__ T sum_over(T sum, int first, int end, int step, Include include) {
  if constexpr (IsLong) {
    const int run = 16 * step;
    T lost = T(0);
#pragma unroll 1
    for (; first < end; first += run) {
      const T part = sum_over<false>(lost, first, lesser(first + run, end), step, include);
      const T before = sum;
      sum = sum + part;
      lost = part - (sum - before);
      lost = isfinite(real(lost) + imag(lost)) ? lost : T(0);  // so that Inf stays Inf
    }
  } else {
#pragma unroll 4
    for (int i = first; i < end; i += step) sum = include(sum, i);
  }
  return sum;
}
