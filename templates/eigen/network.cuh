// Sorting by one thread, with no branch on the data.
#pragma once
#include "core/view.cuh"

// A bitonic network, in the form whose comparisons all point one way, so that it suits any length
// N. An Unrolled of N makes every index a constant, so that `x` may be a view of registers.
// Each instance is one stage in the merging of sorted runs of length Run, and calls the next.
template <int N, int Unrolled, int Run = 1, int Distance = Run, class Vector>
__device__ __forceinline__ void sort_by_network([[maybe_unused]] Vector x) {
  if constexpr (Run < N) {
    constexpr int pairs = ceil_div(N, 2 * Distance) * Distance;
#pragma unroll Unrolled
    for (int pair = 0; pair < pairs; ++pair) {
      const int i = pair + (pair & -Distance), j = i ^ (Distance == Run ? 2 * Run - 1 : Distance);
      if (j >= N) continue;
      const auto a = x(i), b = x(j);
      x.set(i, b < a ? b : a);
      x.set(j, b < a ? a : b);
    }
    if constexpr (Distance > 1)
      sort_by_network<N, Unrolled, Run, Distance / 2>(x);
    else
      sort_by_network<N, Unrolled, 2 * Run>(x);
  }
}
