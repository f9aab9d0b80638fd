"""Minimise |b - A x|^2 + w |x|^2 for many A and b, in one kernel, in two ways.

The normal equations (A'A + w I) x = A'b take about half the arithmetic. Least squares on A with
sqrt(w) I beneath it does not square the condition number.
"""

import numpy as np

import soldx
from soldx import Arrangement, Block, BlockDim, Function, Precision, Size, TransposeMode

M, N, BATCH, WEIGHT = 48, 12, 20, 0.1

common = Precision("f64") + Arrangement("row_major") + Block(BlockDim(64))
transposed = common + TransposeMode("transposed")

NORMAL = r"""
extern "C" __global__ void by_normal_equations(const double* as, const double* bs, double weight,
                                               double* xs, int* info) {
  constexpr int m = Gram::k_size, n = Gram::n_size;
  __shared__ double a[m * n], gram[n * n], x[n];
  const long long problem = blockIdx.x;

  soldx::copy_2d<Gram, m, n, soldx::row_major>(as + problem * m * n, n, a, n);
  for (int i = threadIdx.x; i < n * n; i += blockDim.x) gram[i] = i / n == i % n;
  __syncthreads();
  Gram::execute(1, a, weight, gram);
  Project::execute(1, a, bs + problem * m, 0, x);
  Posv::execute(gram, x, info + problem);
  soldx::copy_2d<Posv, n, 1, soldx::col_major>(x, n, xs + problem * n, n);
}
"""
normal = soldx.Kernel(
    NORMAL,
    "by_normal_equations",
    solvers={
        "Gram": Size(N, N, M) + Function("syrk") + transposed,
        "Project": Size(N, 1, M) + Function("gemm") + transposed,
        "Posv": Size(N) + Function("posv") + common,
    },
)

STACKED = r"""
extern "C" __global__ void by_qr(const double* as, const double* bs, double weight, double* xs) {
  constexpr int n = Gels::n_size, m = Gels::m_size - n;
  __shared__ double a[(m + n) * n], b[m + n], tau[n];
  const long long problem = blockIdx.x;

  soldx::copy_2d<Gels, m, n, soldx::row_major>(as + problem * m * n, n, a, n);
  for (int i = threadIdx.x; i < n * n; i += blockDim.x)
    a[m * n + i] = i / n == i % n ? sqrt(weight) : 0;
  for (int i = threadIdx.x; i < m + n; i += blockDim.x) b[i] = i < m ? bs[problem * m + i] : 0;
  __syncthreads();
  Gels::execute(a, tau, b);
  soldx::copy_2d<Gels, n, 1, soldx::col_major>(b, n, xs + problem * n, n);
}
"""
stacked = soldx.Kernel(STACKED, "by_qr", {"Gels": Size(M + N, N) + Function("gels") + common})

rng = np.random.default_rng(0)
a, b = rng.standard_normal((BATCH, M, N)), rng.standard_normal((BATCH, M))
from_normal, from_qr = np.zeros((BATCH, N)), np.zeros((BATCH, N))
info = np.full(BATCH, -1, np.int32)
normal(BATCH, 64, (a, b, WEIGHT, from_normal, info))
stacked(BATCH, 64, (a, b, WEIGHT, from_qr))

expected = np.linalg.solve(a.mT @ a + WEIGHT * np.eye(N), a.mT @ b[..., None])[..., 0]
errors = [np.abs(x - expected).max() for x in (from_normal, from_qr)]
print("the normal equations differ from NumPy's x by {:.1e}, and QR by {:.1e}".format(*errors))
assert not info.any() and max(errors) < 1e-13
