"""A solver inside a kernel that `torch.cuda` compiles and launches. It needs a GPU, but no CuPy.

Each block whitens a vector by its covariance: it factors S = L L' and solves L z = x.

`torch.cuda._compile_kernel` is PyTorch's counterpart of `cupy.RawKernel`, written here as of
PyTorch 2.11. It looks for the CUDA toolkit's headers, although this text includes none.
"""

import torch

from soldx import Arrangement, Block, BlockDim, Function, Precision, Size

N, BATCH = 20, 100

# A contiguous tensor lies by rows.
common = Precision("f64") + Arrangement("row_major") + Block(BlockDim(64))
potrf = Size(N) + Function("potrf") + common
trsm = Size(N, 1) + Function("trsm") + common

KERNEL = r"""
extern "C" __global__ void run(const double* covariances, double* x, int* info) {
  constexpr int n = Potrf::m_size;
  __shared__ double l[Potrf::a_size];
  soldx::copy_2d<Potrf, n, n, soldx::row_major>(covariances + blockIdx.x * n * n, n, l, Potrf::lda);
  __syncthreads();
  Potrf::execute(l, info + blockIdx.x);
  Trsm::execute(l, x + blockIdx.x * n);
}
"""
CODE = potrf.source("Potrf") + trsm.source("Trsm") + KERNEL


def main():
    torch.manual_seed(0)
    g = torch.randn(BATCH, N, 2 * N, dtype=torch.float64)
    covariances, x = g @ g.mT, torch.randn(BATCH, N, 1, dtype=torch.float64)
    z, info = x.cuda(), torch.full((BATCH,), -1, dtype=torch.int32, device="cuda")

    # It runs on PyTorch's current stream.
    kernel = torch.cuda._compile_kernel(CODE, "run")
    kernel(grid=(BATCH, 1, 1), block=potrf.block_dim, args=[covariances.cuda(), z, info])

    expected = torch.linalg.solve_triangular(torch.linalg.cholesky(covariances), x, upper=False)
    error = (z.cpu() - expected).abs().max().item()
    print(f"{BATCH} whitened vectors differ from PyTorch's by {error:.1e}")
    assert not info.any().item() and error < 1e-12


if __name__ == "__main__":
    main()
