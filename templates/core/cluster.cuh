// The blocks of a cluster, and their distributed shared memory (sm_90 and later).
#pragma once
#include "core/team.cuh"

// Below sm_90 these trap, so that a build for several architectures still compiles.
__device__ __forceinline__ int block_in_cluster() {
  int rank = 0;
#ifndef __CUDACC__
  rank = ::soldx_cpu::current->block_in_cluster;
#elif __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
#else
  __trap();
#endif
  return rank;
}

__device__ __forceinline__ void sync_cluster() {
#ifndef __CUDACC__
  ::soldx_cpu::cluster_barrier();
#elif __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.release;\n\tbarrier.cluster.wait.acquire;" ::: "memory");
#else
  __trap();
#endif
}

// The place in another block's shared memory that matches `own` in this block's.
template <class T>
__device__ __forceinline__ T* in_block(T* own, int block) {
#ifndef __CUDACC__
  own = static_cast<T*>(::soldx_cpu::map_shared(own, block));
#elif __CUDA_ARCH__ >= 900
  asm("mapa.u64 %0, %0, %1;" : "+l"(own) : "r"(block));
#else
  (void)block;
  __trap();
#endif
  return own;
}

// Every thread of a cluster. Within each block, the whole warps form the team that computes.
template <int Blocks, int Threads>
struct ClusterTeam {
  static constexpr int size = Blocks * Threads, blocks = Blocks;
  static constexpr bool active = true;
  using Local = Team<Threads / warp_size * warp_size, 1, Threads % warp_size == 0>;

  int block, rank;
  Local local;

  __device__ __forceinline__ explicit ClusterTeam(int thread)
      : block(block_in_cluster()),
        rank(block * Threads + thread),
        local{thread, warp_of<Threads>(thread)} {}

  __device__ __forceinline__ bool is_in_local_team() const {
    return Local::size == Threads || local.rank < Local::size;
  }
  __device__ __forceinline__ void sync() const { sync_cluster(); }
};
