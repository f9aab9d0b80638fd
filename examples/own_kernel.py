"""Build a matrix, solve with it and use the answer, all in one kernel.

Each block fits a Gaussian process to one series of samples and predicts its value at one point.
The 24 x 24 covariance matrix only ever exists in shared memory.
"""

import numpy as np

import soldx
from soldx import Block, BlockDim, Function, Precision, Size

SAMPLES, SERIES, NOISE = 24, 100, 1e-4

posv = Size(SAMPLES) + Precision("f64") + Function("posv") + Block(BlockDim(64))

CODE = r"""
__device__ double covariance(double s, double t) { return exp(-8 * (s - t) * (s - t)); }

extern "C" __global__ void predict(const double* times, const double* values, double at,
                                   double noise, double* predictions, int* info) {
  constexpr int n = Posv::m_size;
  extern __shared__ __align__(16) soldx::byte memory[];
  auto [k, weights] = soldx::shared_memory::slice<double, double>(memory, 16, Posv::a_size, 16);
  const double* t = times + blockIdx.x * n;

  for (int index = threadIdx.x; index < n * n; index += blockDim.x) {
    const int i = index % n, j = index / n;
    k[i + j * Posv::lda] = covariance(t[i], t[j]) + (i == j ? noise : 0);
  }
  soldx::copy_2d<Posv, n, 1, soldx::col_major>(values + blockIdx.x * n, n, weights, Posv::ldb);
  __syncthreads();

  Posv::execute(k, weights, info + blockIdx.x);

  const int i = threadIdx.x;
  if (i < n) atomicAdd(predictions + blockIdx.x, covariance(at, t[i]) * weights[i]);
}
"""

rng = np.random.default_rng(0)
times = rng.uniform(0, 1, (SERIES, SAMPLES))
values = np.sin(rng.uniform(1, 5, (SERIES, 1)) * times)
predictions, info = np.zeros(SERIES), np.zeros(SERIES, np.int32)

kernel = soldx.Kernel(CODE, "predict", solvers={"Posv": posv})
arguments = times, values, 0.5, NOISE, predictions, info
kernel(SERIES, posv.block_dim, arguments, shared_mem=posv.shared_memory_size)

k = np.exp(-8 * (times[:, :, None] - times[:, None]) ** 2) + NOISE * np.eye(SAMPLES)
weights = np.linalg.solve(k, values[..., None])[..., 0]
error = np.abs(predictions - (np.exp(-8 * (0.5 - times) ** 2) * weights).sum(axis=1)).max()
print(f"{SERIES} predictions differ from NumPy's by {error:.1e}")
assert not info.any() and error < 1e-9
