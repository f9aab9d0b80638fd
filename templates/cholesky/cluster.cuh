// Right-looking Cholesky on square tiles in the distributed shared memory of a cluster.
#pragma once
#include "cholesky/blocked.cuh"
#include "core/cluster.cuh"

// The lower triangle of an N x N matrix, cut into tiles that are dealt to the blocks in turn, down
// each column of tiles. `data` is this block's share.
template <class T, class Stored, int N, int Edge, int Ld, int Blocks>
struct DealtTiles {
  static constexpr int count = ceil_div(N, Edge);  // along one side

  Stored* data;

  static __device__ __forceinline__ int number(int i, int j) {
    return j * count - j * (j + 1) / 2 + i;
  }
  static __device__ __forceinline__ int owner(int i, int j) { return number(i, j) % Blocks; }
  static __device__ __forceinline__ int extent(int i) {
    return N % Edge == 0 ? Edge : lesser(Edge, N - i * Edge);
  }

  __device__ __forceinline__ auto own(int i, int j) const {
    return matrix_at<T, false>(data + number(i, j) / Blocks * (Ld * Edge), extent(i), extent(j),
                               Ld);
  }

  __device__ __forceinline__ auto remote(int i, int j) const {
    auto tile = own(i, j);
    tile.data = in_block(tile.data, owner(i, j));
    return tile;
  }

  // Calls visit(i) for this block's tiles of column j, from row `first` down.
  template <class Cluster, class Visit>
  static __device__ __forceinline__ void each_own(Cluster cluster, int first, int j, Visit visit) {
    if (!cluster.is_in_local_team()) return;
#pragma unroll 1
    for (int i = first + (cluster.block + Blocks - owner(first, j)) % Blocks; i < count;
         i += Blocks)
      visit(i);
  }

  // Copies this block's part of the triangle from or to `a`, and waits for the other blocks.
  template <bool Loading, class Cluster, class Matrix>
  __device__ __forceinline__ void exchange(Cluster cluster, Matrix a) const {
#pragma unroll 1
    for (int j = 0; j < count; ++j) {
      each_own(cluster, j, j, [&](int i) {
        const auto tile = own(i, j);
        const auto global = a.block(i * Edge, j * Edge, tile.rows, tile.cols);
        for_each_element(cluster.local, global, [&](int r, int c) {
          if (i == j && r < c) return;
          if constexpr (Loading)
            tile.set(r, c, global(r, c));
          else
            global.set(r, c, tile(r, c));
        });
      });
    }
    cluster.sync();
  }
};

// Within is the blocked schedule that each block uses on its own tiles.
template <int Edge, int Ld, int Blocks, class Within>
struct CholeskyCluster {
  template <class Problem, class T, class Stored>
  static __device__ __forceinline__ auto distributed(Stored* data) {
    return DealtTiles<T, Stored, Problem::m_size, Edge, Ld, Blocks>{data};
  }

  template <class Problem, class Cluster, class Matrix, class Tiles>
  static __device__ __forceinline__ void load(Cluster cluster, Matrix a, Tiles tiles) {
    tiles.template exchange<true>(cluster, as_lower<Problem>(a));
  }

  template <class Problem, class Cluster, class Matrix, class Tiles>
  static __device__ __forceinline__ void store(Cluster cluster, Tiles tiles, Matrix a) {
    tiles.template exchange<false>(cluster, as_lower<Problem>(a));
  }
};

// The first thread of every block writes `info`, so it may lie in shared or in global memory.
template <class Problem, int Edge, int Ld, int Blocks, class Within, class Cluster, class Tiles,
          class Info>
__device__ __forceinline__ void potrf(CholeskyCluster<Edge, Ld, Blocks, Within>, Cluster cluster,
                                      Tiles a, Info info) {
  constexpr int N = Problem::m_size, height = Within::height, width = Within::width;
  const auto team = cluster.local;
  int first_failure = N;
#pragma unroll 1
  for (int k = 0; k < a.count; ++k) {
    if (cluster.is_in_local_team() && a.owner(k, k) == cluster.block) {
      team.sync();
      const int failure = cholesky<Edge>(Within{}, team, a.own(k, k));
      if (failure != 0) first_failure = lesser(first_failure, k * Edge + failure - 1);
    }
    if (k + 1 == a.count) break;
    cluster.sync();
    a.each_own(cluster, k + 1, k, [&](int i) {
      substitute<Edge, Diagonal::roots>(Within{}, team, a.remote(k, k), a.own(i, k).adjoint());
    });
    cluster.sync();
    // Diagonal tiles are updated whole: their upper halves are scratch that is never stored.
#pragma unroll 1
    for (int j = k + 1; j < a.count; ++j) {
      a.each_own(cluster, j, j, [&](int i) {
        subtract_product<height, width, Within::tensor>(team, a.own(i, j), a.remote(i, k),
                                                        a.remote(j, k).adjoint());
      });
    }
  }

  __shared__ int block_failure;
  if (team.rank == 0) block_failure = first_failure;
  cluster.sync();
  if (team.rank == 0) {
    for (int block = 0; block < Blocks; ++block)
      first_failure = lesser(first_failure, *in_block(&block_failure, block));
    info.set(0, first_failure < N ? first_failure + 1 : 0);
  }
  cluster.sync();  // no block may leave while another still reads its memory
}
