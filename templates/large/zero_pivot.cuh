#pragma once
#include "inverse/invert.cuh"
#include "large/matrices.cuh"

// With a warp for each problem: `info` becomes the first i for which A(i, i) is zero, or 0.
template <class Info, class A>
__device__ __forceinline__ void report_zero_pivot(Info infos, A triangles) {
  const auto team = whole_block<warp_size>();
  report(team, infos[blockIdx.x], first_zero_on_diagonal(team, triangles[blockIdx.x]));
}

// The same for LU factors, whose interchanges may be at fault too.
template <class Info, class A, class Ints>
__device__ __forceinline__ void report_fault_in_factors(Info infos, A factors, Ints pivots) {
  const auto team = whole_block<warp_size>();
  report(team, infos[blockIdx.x],
         first_fault_in_factors(team, factors[blockIdx.x], pivots[blockIdx.x]));
}
