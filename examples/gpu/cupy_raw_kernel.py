"""Solvers inside a `cupy.RawKernel`, on CuPy's own complex type. It needs a GPU.

Each block finds the weights of a beamformer: w solves R w = s, where R = X X' / k + I / 100 is the
covariance of k snapshots.
"""

import cupy
import numpy as np

from soldx import Arrangement, Block, BlockDim, Function, Precision, Size, Type

SENSORS, SNAPSHOTS, BATCH = 12, 40, 100

common = Precision("f64") + Type("complex") + Arrangement("row_major") + Block(BlockDim(64))
herk = Size(SENSORS, SENSORS, SNAPSHOTS) + Function("herk") + common
posv = Size(SENSORS) + Function("posv") + common

KERNEL = r"""
extern "C" __global__ void run(const complex<double>* x, complex<double>* w, int* info) {
  constexpr int n = Posv::m_size;
  extern __shared__ __align__(16) soldx::byte memory[];
  auto* r = reinterpret_cast<complex<double>*>(memory);
  for (int i = threadIdx.x; i < n * n; i += blockDim.x) r[i] = i / n == i % n ? 0.01 : 0.0;
  __syncthreads();
  Herk::execute(1.0 / Herk::k_size, x + blockIdx.x * Herk::a_size, 1, r);
  Posv::execute(r, w + blockIdx.x * n, info + blockIdx.x);
}
"""
CODE = "#include <cupy/complex.cuh>\n" + herk.source("Herk") + posv.source("Posv") + KERNEL


def main():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((BATCH, SENSORS, 2 * SNAPSHOTS)).view(np.complex128)
    s = np.exp(1j * rng.uniform(0, np.pi, (BATCH, 1)) * np.arange(SENSORS))
    w, info = cupy.asarray(s), cupy.full(BATCH, -1, np.int32)

    kernel = cupy.RawKernel(CODE, "run", options=("--std=c++17",))
    kernel((BATCH,), posv.block_dim, (cupy.asarray(x), w, info), shared_mem=posv.shared_memory_size)

    r = x @ x.conj().mT / SNAPSHOTS + np.eye(SENSORS) / 100
    error = np.abs(w.get() - np.linalg.solve(r, s[..., None])[..., 0]).max()
    print(f"{BATCH} sets of weights differ from NumPy's by {error:.1e}")
    assert not info.get().any() and error < 1e-12


if __name__ == "__main__":
    main()
