// Public helpers that move matrices. See public/types.cuh for the rule on guards.
#ifndef SOLDX_IO
#define SOLDX_IO
namespace soldx {

// Copies Batches consecutive M x N matrices with the Threads threads of a block, between any two
// memories. Padding is neither read nor written. The caller synchronises.
template <unsigned Threads, unsigned M, unsigned N, arrangement Arrangement, unsigned Batches = 1,
          class T>
__device__ __forceinline__ void copy_2d(const T* source, int source_ld, T* target, int target_ld) {
  constexpr unsigned length = Arrangement == col_major ? M : N, total = M * N * Batches;
  const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  if constexpr (total > 0) {
#pragma unroll 8
    for (unsigned index = thread; index < total; index += Threads) {
      const long long line = index / length, at = index % length;
      target[line * target_ld + at] = source[line * source_ld + at];
    }
  }
}

template <class Solver, unsigned M, unsigned N, arrangement Arrangement, unsigned Batches = 1,
          class T>
__device__ __forceinline__ void copy_2d(const T* source, int source_ld, T* target, int target_ld) {
  copy_2d<Solver::max_threads_per_block, M, N, Arrangement, Batches>(source, source_ld, target,
                                                                     target_ld);
}

// Under Cluster, these move the matrix between global memory and the blocks' shared memory. Every
// thread of the cluster calls them, and they end with a cluster barrier.
template <class Solver, class T>
__device__ __forceinline__ void load_global_to_cluster_tiles(const T* global, int ld, T* tiles) {
  Solver::load_global_to_cluster_tiles(global, ld, tiles);
}

template <class Solver, class T>
__device__ __forceinline__ void store_cluster_tiles_to_global(const T* tiles, T* global, int ld) {
  Solver::store_cluster_tiles_to_global(tiles, global, ld);
}

// The same for geqrf, whose blocks each hold a band of rows.
template <class Solver, class T>
__device__ __forceinline__ void load_global_to_dsmem(const T* global, int ld, T* band) {
  Solver::load_global_to_dsmem(global, ld, band);
}

template <class Solver, class T>
__device__ __forceinline__ void store_dsmem_to_global(const T* band, T* global, int ld) {
  Solver::store_dsmem_to_global(band, global, ld);
}

}  // namespace soldx
#endif
