"""Cholesky of a matrix that is too large for one block, in the shared memory of four."""

import numpy as np

import soldx
from soldx import BlockDim, BlocksPerCluster, Cluster, Function, Precision, Size, TileSize

N, BATCH = 288, 2

chol = (
    Size(N)
    + Precision("f64")
    + Function("potrf")
    + Cluster()
    + BlocksPerCluster(4)
    + TileSize(96)
    + BlockDim(128)
)

CODE = r"""
extern "C" __global__ void factor(double* matrices, int* info) {
  extern __shared__ __align__(16) double tiles[];
  const int problem = blockIdx.x / Chol::blocks_per_cluster;
  double* a = matrices + problem * Chol::a_size;
  soldx::load_global_to_cluster_tiles<Chol>(a, Chol::lda, tiles);
  Chol::execute(tiles, info + problem);
  soldx::store_cluster_tiles_to_global<Chol>(tiles, a, Chol::lda);
}
"""

g = np.random.default_rng(0).standard_normal((BATCH, N, N))
a = g @ g.mT + N * np.eye(N)
work, info = a.copy(), np.zeros(BATCH, np.int32)

kernel = soldx.Kernel(CODE, "factor", solvers={"Chol": chol})
grid = BATCH * chol.blocks_per_cluster
kernel(grid, chol.block_dim, (work, info), shared_mem=chol.shared_memory_size)

# The kernel works by columns, so NumPy sees the transpose of L.
error = np.abs(np.tril(work.mT) - np.linalg.cholesky(a)).max()
print(f"{chol.shared_memory_size:,} bytes in each block; differs from NumPy's by {error:.1e}")
assert not info.any() and error < 1e-12
