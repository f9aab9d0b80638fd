"""Cholesky of matrices that stay in global memory, by one block each, a tile at a time.

It looks left: a tile is brought up to date by products of the finished tiles in its row, and is
then factored or solved. Shared memory holds four tiles, whatever the order of the matrix.
"""

import numpy as np

import soldx
from soldx import Block, BlockDim, Function, Precision, Side, Size, TransposeMode

TILE, TILES, BATCH = 32, 4, 2
N = TILE * TILES

common = Precision("f64") + Block(BlockDim(128))
cube = Size(TILE, TILE, TILE) + common
solvers = {
    "Potrf": Size(TILE) + Function("potrf") + common,
    "Trsm": Size(TILE) + Function("trsm") + Side("right") + TransposeMode("transposed") + common,
    "Gemm": cube + Function("gemm") + TransposeMode("non_transposed", "transposed"),
    "Syrk": cube + Function("syrk"),
}

CODE = r"""
constexpr int nb = Potrf::m_size, area = Potrf::a_size;

// The barriers let a tile be reused as soon as it has been copied from, or copied to.
__device__ void move(const double* from, int from_ld, double* to, int to_ld) {
  soldx::copy_2d<Potrf, nb, nb, soldx::col_major>(from, from_ld, to, to_ld);
  __syncthreads();
}

extern "C" __global__ void factor(double* matrices, int n, int* info) {
  extern __shared__ __align__(16) soldx::byte memory[];
  auto [diagonal, below, left, above] = soldx::shared_memory::slice<double, double, double, double>(
      memory, 16, area, 16, area, 16, area, 16);
  __shared__ int status;
  double* a = matrices + (long long)blockIdx.x * n * n;

  for (int j = 0; j < n; j += nb) {
    move(a + j + j * n, n, diagonal, nb);
    for (int k = 0; k < j; k += nb) {
      move(a + j + k * n, n, left, nb);
      Syrk::execute(-1, left, 1, diagonal);
    }
    Potrf::execute(diagonal, &status);
    move(diagonal, nb, a + j + j * n, n);
    if (status != 0) {
      if (threadIdx.x == 0) info[blockIdx.x] = j + status;
      return;
    }

    for (int i = j + nb; i < n; i += nb) {
      move(a + i + j * n, n, below, nb);
      for (int k = 0; k < j; k += nb) {
        move(a + i + k * n, n, left, nb);
        move(a + j + k * n, n, above, nb);
        Gemm::execute(-1, left, above, 1, below);
      }
      Trsm::execute(diagonal, below);
      move(below, nb, a + i + j * n, n);
    }
  }
  if (threadIdx.x == 0) info[blockIdx.x] = 0;
}
"""

g = np.random.default_rng(0).standard_normal((BATCH + 1, N, N))
a = g @ g.mT + N * np.eye(N)
a[-1, 69, 69] = -1  # the last matrix fails in its 70th column
work, info = a.copy(), np.full(BATCH + 1, -1, np.int32)

kernel = soldx.Kernel(CODE, "factor", solvers)
kernel(BATCH + 1, 128, (work, np.int32(N), info), shared_mem=4 * TILE * TILE * a.itemsize)

# The kernel works by columns, so NumPy sees the transpose of L.
error = np.abs(np.tril(work[:BATCH].mT) - np.linalg.cholesky(a[:BATCH])).max()
print(f"order {N} in tiles of {TILE}: info is {info}, and L differs from NumPy's by {error:.1e}")
assert info.tolist() == [0] * BATCH + [70] and error < 1e-12
