"""Cholesky across a cluster, put together from solvers that each run in one block.

It looks right. Block b owns the rows of tiles b, b + blocks, ... The column of tiles that is being
factored lies in the cluster's shared memory, and the tiles to its right are updated where they lie
in global memory. So the matrix may be far larger than the one that `Cluster()` can hold.
"""

import numpy as np

import soldx
from soldx import Block, BlockDim, Function, Precision, Side, Size, TransposeMode

TILE, TILES, BLOCKS, BATCH = 16, 7, 4, 2
N = TILE * TILES

common = Precision("f64") + Block(BlockDim(64))
cube = Size(TILE, TILE, TILE) + common
solvers = {
    "Potrf": Size(TILE) + Function("potrf") + common,
    "Trsm": Size(TILE) + Function("trsm") + Side("right") + TransposeMode("transposed") + common,
    "Gemm": cube + Function("gemm") + TransposeMode("non_transposed", "transposed"),
    "Syrk": cube + Function("syrk"),
}

CODE = (
    f"constexpr int blocks = {BLOCKS};"
    + r"""
namespace cluster = soldx::this_cluster;
constexpr int nb = Potrf::m_size, area = Potrf::a_size;

__device__ void move(const double* from, int from_ld, double* to, int to_ld) {
  soldx::copy_2d<Potrf, nb, nb, soldx::col_major>(from, from_ld, to, to_ld);
  __syncthreads();
}

extern "C" __global__ void __cluster_dims__(blocks, 1, 1)
    factor(double* matrices, int n, int* info) {
  extern __shared__ __align__(16) soldx::byte memory[];
  auto [status, borrowed, panel] =
      soldx::shared_memory::slice<int, double, double>(memory, 16, 1, 16, area, 16);
  const int problem = blockIdx.x / blocks, rank = cluster::block_rank(), tiles = n / nb;
  double* a = matrices + (long long)problem * n * n;

  const auto tile = [&](int i, int j) { return a + i * nb + j * nb * n; };
  const auto held = [panel = panel](int i) { return panel + i / blocks * area; };
  const auto first_own = [&](int from) { return from + (rank + blocks - from % blocks) % blocks; };

  int failed = 0;
  for (int k = 0; k < tiles; ++k) {
    for (int i = first_own(k); i < tiles; i += blocks) move(tile(i, k), n, held(i), nb);
    if (rank == k % blocks) Potrf::execute(held(k), status);
    cluster::sync();
    if (const int column = *cluster::map_shared_rank(status, k % blocks)) {
      failed = k * nb + column;
      break;
    }

    move(cluster::map_shared_rank(held(k), k % blocks), nb, borrowed, nb);
    for (int i = first_own(k); i < tiles; i += blocks) {
      if (i > k) Trsm::execute(borrowed, held(i));
      move(held(i), nb, tile(i, k), n);
    }
    cluster::sync();

    for (int j = k + 1; j < tiles; ++j) {
      move(cluster::map_shared_rank(held(j), j % blocks), nb, borrowed, nb);
      for (int i = first_own(j); i < tiles; i += blocks) {
        if (i == j)
          Syrk::execute(-1, borrowed, 1, tile(j, j), n);
        else
          Gemm::execute(-1, held(i), borrowed, 1, tile(i, j), n);
      }
    }
    cluster::sync();  // before the next panel replaces this one
  }
  if (rank == 0 && threadIdx.x == 0) info[problem] = failed;
  cluster::sync();  // no block may leave while another reads its memory
}
"""
)

g = np.random.default_rng(0).standard_normal((BATCH + 1, N, N))
a = g @ g.mT + N * np.eye(N)
a[-1, 39, 39] = -1  # the last matrix fails in its 40th column
work, info = a.copy(), np.full(BATCH + 1, -1, np.int32)

kernel = soldx.Kernel(CODE, "factor", solvers, blocks_per_cluster=BLOCKS)
shared = 16 + (1 + -(-TILES // BLOCKS)) * TILE * TILE * a.itemsize
kernel((BATCH + 1) * BLOCKS, 64, (work, np.int32(N), info), shared_mem=shared)

# The kernel works by columns, so NumPy sees the transpose of L.
error = np.abs(np.tril(work[:BATCH].mT) - np.linalg.cholesky(a[:BATCH])).max()
print(f"order {N} on {BLOCKS} blocks: info is {info}, and L differs from NumPy's by {error:.1e}")
assert info.tolist() == [0] * BATCH + [40] and error < 1e-12
