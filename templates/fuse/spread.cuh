// For a kernel in which several blocks share one problem.
#pragma once
#include "core/team.cuh"

// Blocks blocks as one team, which cannot meet. `share` says which of them `block` is.
template <int Blocks, int Threads>
__device__ __forceinline__ Team<Blocks * Threads, 0> joined(Team<Threads, 1, true> block,
                                                            int share) {
  return {share * Threads + block.rank, share * block.warps + block.warp};
}
