"""QR of a tall matrix across a cluster, with a result in the very form that geqrf gives.

Each block factors a band of rows, and the triangles are merged in pairs up a tree. Going back down
the tree forms Q, a band in each block. Then Q - diag(S) = L U recovers the Householder form: the
reflectors are L, tau(j) is -U(j, j) S(j), and R's rows are scaled by S.
"""

import numpy as np

import soldx
from soldx import Block, BlockDim, FillMode, Function, Precision, Side, Size

BAND, N, LEVELS, BATCH = 48, 8, 2, 3
BLOCKS = 2**LEVELS
M = BAND * BLOCKS

common = Precision("f64") + Block(BlockDim(64))
solvers = {
    "BandQr": Size(BAND, N) + Function("geqrf") + common,
    "BandQ": Size(BAND, N, N) + Function("unmqr") + common,
    "PairQr": Size(2 * N, N) + Function("geqrf") + common,
    "PairQ": Size(2 * N, N, N) + Function("unmqr") + common,
    "Lu": Size(BAND, N) + Function("modified_lu") + common,
    "Trsm": Size(BAND, N) + Function("trsm") + Side("right") + FillMode("upper") + common,
}

CODE = (
    f"constexpr int levels = {LEVELS};"
    + r"""
namespace cluster = soldx::this_cluster;
constexpr int blocks = 1 << levels, rows = BandQr::m_size, n = BandQr::n_size, m = rows * blocks;

// Matrices are indexed [column][row].
struct Storage {
  double band[n][rows], band_tau[n];
  double pair[levels][n][2 * n], pair_tau[levels][n];
  double r[n][n];        // the triangle of all the rows that this block has merged
  double x[n][2 * n];    // on the way down, what multiplies this block's part of the tree
  double q[n][rows], signs[n];
};

// Calls visit(i, j) for each element of a Rows x n matrix, with the whole block.
template <int Rows, class Visit>
__device__ void each(Visit visit) {
  for (int index = threadIdx.x; index < Rows * n; index += blockDim.x)
    visit(index % Rows, index / Rows);
  __syncthreads();
}

extern "C" __global__ void __cluster_dims__(blocks, 1, 1) factor(double* matrices, double* taus) {
  __shared__ Storage own;
  const int problem = blockIdx.x / blocks, rank = cluster::block_rank();
  double* a = matrices + (long long)problem * m * n + rank * rows;

  each<rows>([&](int i, int j) { own.band[j][i] = a[i + j * m]; });
  BandQr::execute(*own.band, own.band_tau);
  each<n>([&](int i, int j) { own.r[j][i] = i <= j ? own.band[j][i] : 0; });

  for (int level = 0; level < levels; ++level) {
    cluster::sync();
    if (rank % (2 << level) != 0) continue;
    const Storage* other = cluster::map_shared_rank(&own, rank + (1 << level));
    auto& pair = own.pair[level];
    each<2 * n>([&](int i, int j) { pair[j][i] = i < n ? own.r[j][i] : other->r[j][i - n]; });
    PairQr::execute(*pair, own.pair_tau[level]);
    each<n>([&](int i, int j) { own.r[j][i] = i <= j ? pair[j][i] : 0; });
  }

  each<n>([&](int i, int j) { own.x[j][i] = i == j; });
  for (int level = levels - 1; level >= 0; --level) {
    cluster::sync();
    if (rank % (2 << level) != 0) continue;
    each<n>([&](int i, int j) { own.x[j][n + i] = 0; });
    PairQ::execute(*own.pair[level], own.pair_tau[level], *own.x);
    Storage* other = cluster::map_shared_rank(&own, rank + (1 << level));
    each<n>([&](int i, int j) { other->x[j][i] = own.x[j][n + i]; });
  }
  cluster::sync();
  each<rows>([&](int i, int j) { own.q[j][i] = i < n ? own.x[j][i] : 0; });
  BandQ::execute(*own.band, own.band_tau, *own.q);

  if (rank == 0) Lu::execute(*own.q, own.signs);
  cluster::sync();
  if (rank == 0) {
    each<1>([&](int, int j) { taus[problem * n + j] = -own.q[j][j] * own.signs[j]; });
  } else {
    const Storage* first = cluster::map_shared_rank(&own, 0);
    each<n>([&](int i, int j) { own.r[j][i] = first->q[j][i]; });
    Trsm::execute(*own.r, *own.q);
  }
  each<rows>([&](int i, int j) {
    a[i + j * m] = rank == 0 && i <= j ? own.signs[i] * own.r[j][i] : own.q[j][i];
  });
  cluster::sync();  // no block may leave while another reads its memory
}
"""
)

a = np.random.default_rng(0).standard_normal((BATCH, M, N))
work, tau = a.mT.copy(), np.zeros((BATCH, N))  # by columns

kernel = soldx.Kernel(CODE, "factor", solvers, blocks_per_cluster=BLOCKS)
kernel(BATCH * BLOCKS, 64, (work, tau))

expected, expected_tau = np.linalg.qr(a, mode="raw")  # this too is by columns
error = max(np.abs(work - expected).max(), np.abs(tau - expected_tau).max())
print(f"{M} x {N} on {BLOCKS} blocks: R, reflectors and tau differ from NumPy's by {error:.1e}")
assert error < 1e-12
