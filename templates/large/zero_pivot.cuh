#pragma once
#include "inverse/invert.cuh"
#include "large/matrices.cuh"

// With a warp for each problem: `info` becomes the first i for which A(i, i) is zero, or 0.
template <class Info, class A>
__device__ __forceinline__ void report_zero_pivot(Info infos, A triangles) {
  const auto team = whole_block<warp_size>();
  report(team, infos[blockIdx.x], first_zero_on_diagonal(team, triangles[blockIdx.x]));
}
