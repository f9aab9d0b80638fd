// Sorting by one thread, with no branch on the data.
#pragma once
#include "core/view.cuh"

// A bitonic network, in the form whose comparisons all point one way, so that it suits any length
// N. An Unrolled of N makes every index a constant, so that `x` may be a view of registers.
template <int N, int Unrolled, class Vector>
__device__ __forceinline__ void sort_by_network(Vector x) {
#pragma unroll
  for (int level = 0; level < 16; ++level) {
#pragma unroll
    for (int bit = 15; bit >= 0; --bit) {
      if (1 << level >= N || bit > level) continue;
      const int distance = 1 << bit;
#pragma unroll Unrolled
      for (int pair = 0; pair < N; ++pair) {
        const int i = pair + (pair & -distance),
                  j = i ^ (bit == level ? 2 * distance - 1 : distance);
        if (i >= N) break;
        if (j >= N) continue;
        const auto a = x(i), b = x(j);
        x.set(i, b < a ? b : a);
        x.set(j, b < a ? a : b);
      }
    }
  }
}
