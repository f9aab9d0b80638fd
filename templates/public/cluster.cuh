// What a kernel needs to share work among the blocks of a cluster itself, named as in cooperative
// groups. Below sm_90 these trap. See public/types.cuh for the rule on guards.
#ifndef SOLDX_THIS_CLUSTER
#define SOLDX_THIS_CLUSTER
namespace soldx::this_cluster {

__device__ __forceinline__ int block_rank() {
#ifndef __CUDACC__
  return ::soldx_cpu::current->block_in_cluster;
#elif __CUDA_ARCH__ >= 900
  return __clusterRelativeBlockRank();
#else
  __trap();
  return 0;
#endif
}

// A barrier for every thread of the cluster, which makes their writes visible to each other.
__device__ __forceinline__ void sync() {
#ifndef __CUDACC__
  ::soldx_cpu::cluster_barrier();
#elif __CUDA_ARCH__ >= 900
  __cluster_barrier_arrive();
  __cluster_barrier_wait();
#else
  __trap();
#endif
}

// The place in the shared memory of block `rank` that matches `own` in this block's.
template <class T>
__device__ __forceinline__ T* map_shared_rank(T* own, [[maybe_unused]] int rank) {
#ifndef __CUDACC__
  return static_cast<T*>(::soldx_cpu::map_shared(own, rank));
#elif __CUDA_ARCH__ >= 900
  return static_cast<T*>(__cluster_map_shared_rank(own, rank));
#else
  __trap();
  return own;
#endif
}

}  // namespace soldx::this_cluster
#endif
