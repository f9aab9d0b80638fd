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

  // Whether this thread works on that tile.
  template <class Cluster>
  static __device__ __forceinline__ bool is_own(Cluster cluster, int i, int j) {
    return cluster.is_in_local_team() && owner(i, j) == cluster.block;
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

// Returns `info` to every thread, with the factor visible to the whole cluster.
template <int N, int Edge, class Within, class Cluster, class Tiles>
__device__ __forceinline__ int cholesky_across(Cluster cluster, Tiles a) {
  const auto team = cluster.local;
  int first_failure = N;
#pragma unroll 1
  for (int k = 0; k < a.count; ++k) {
    if (a.is_own(cluster, k, k)) {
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
        subtract_product<Within::height, Within::width, Within::tensor>(
            team, a.own(i, j), a.remote(i, k), a.remote(j, k).adjoint());
      });
    }
  }

  __shared__ int block_failure;
  if (team.rank == 0) block_failure = first_failure;
  cluster.sync();
  for (int block = 0; block < Cluster::blocks; ++block)
    first_failure = lesser(first_failure, *in_block(&block_failure, block));
  cluster.sync();  // no block may leave while another still reads its memory
  return first_failure < N ? first_failure + 1 : 0;
}

// b <- inverse(L) * b, or with Adjoint inverse(L^H) * b, for a b in global memory. Each tile's
// owner applies it, so no tile leaves its block.
template <bool Adjoint, int Edge, class Within, class Cluster, class Tiles, class B>
__device__ __forceinline__ void substitute_across(Cluster cluster, Tiles l, B b) {
  const auto band = [&](int i) { return b.row_range(i * Edge, l.extent(i)); };
  const auto tile = [&](int i, int j) {
    return l.own(i, j).template transposed<Adjoint>().template conjugated<Adjoint>();
  };
#pragma unroll 1
  for (int step = 0; step < l.count; ++step) {
    const int k = Adjoint ? l.count - 1 - step : step;
    if (l.is_own(cluster, k, k))
      solve_triangular<Edge, Adjoint, Diagonal::roots>(Within{}, cluster.local, tile(k, k),
                                                       band(k));
    cluster.sync();
#pragma unroll 1
    for (int other = Adjoint ? 0 : k + 1; other < (Adjoint ? k : l.count); ++other) {
      const int i = greater(k, other), j = lesser(k, other);
      if (l.is_own(cluster, i, j))
        subtract_product<16, 8, Within::tensor>(cluster.local, band(other), tile(i, j), band(k));
    }
    cluster.sync();
  }
}

// The first thread of every block writes `info`, so it may lie in shared or in global memory.
template <class Problem, int Edge, int Ld, int Blocks, class Within, class Cluster, class Tiles,
          class Info>
__device__ __forceinline__ void potrf(CholeskyCluster<Edge, Ld, Blocks, Within>, Cluster cluster,
                                      Tiles a, Info info) {
  report(cluster.local, info, cholesky_across<Problem::m_size, Edge, Within>(cluster, a));
  cluster.sync();
}

template <class Problem, int Edge, int Ld, int Blocks, class Within, class Cluster, class Tiles,
          class B, class Info>
__device__ __forceinline__ void posv(CholeskyCluster<Edge, Ld, Blocks, Within>, Cluster cluster,
                                     Tiles a, B b, Info info) {
  const int failure = cholesky_across<Problem::m_size, Edge, Within>(cluster, a);
  if (failure == 0) {
    substitute_across<false, Edge, Within>(cluster, a, b);
    substitute_across<true, Edge, Within>(cluster, a, b);
  }
  report(cluster.local, info, failure);
  cluster.sync();
}
