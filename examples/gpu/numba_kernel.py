"""A solver as a device function of a Numba kernel. It needs a GPU and numba-cuda, but no CuPy.

Each thread fits a cubic to one series of samples, by its normal equations in local arrays.
numba-cuda 0.30 needs NumPy before 2.5.
"""

import numpy as np
from numba import cuda, float64, int32, types

from soldx import Arrangement, Function, Precision, Size, Thread

TERMS, SAMPLES, SERIES = 4, 30, 1000

# Numba's arrays lie by rows.
posv = Size(TERMS) + Precision("f64") + Function("posv") + Arrangement("row_major") + Thread()

# Numba's convention for a foreign function: the result goes through the first parameter, and 0 is
# returned.
WRAPPER = r"""
extern "C" __device__ int solve(int* info, double* a, double* b) {
  Posv::execute(a, b, info);
  return 0;
}
"""
solve = cuda.declare_device(
    "solve",
    int32(types.CPointer(float64), types.CPointer(float64)),
    link=cuda.CUSource(posv.source("Posv") + WRAPPER, name="solve.cu"),
)


@cuda.jit
def fit(times, values, coefficients, info):
    series = cuda.grid(1)
    if series >= len(times):
        return
    a = cuda.local.array((TERMS, TERMS), np.float64)
    b = cuda.local.array(TERMS, np.float64)
    for i in range(TERMS):
        b[i] = 0
        for j in range(TERMS):
            a[i, j] = 0
    for sample in range(times.shape[1]):
        t = times[series, sample]
        for i in range(TERMS):
            b[i] += t**i * values[series, sample]
            for j in range(i + 1):
                a[i, j] += t ** (i + j)

    info[series] = solve(a.ctypes, b.ctypes)

    for i in range(TERMS):
        coefficients[series, i] = b[i]


def main():
    times = np.random.default_rng(0).uniform(-1, 1, (SERIES, SAMPLES))
    values = np.sin(3 * times)
    found, info = cuda.device_array((SERIES, TERMS)), cuda.device_array(SERIES, np.int32)

    fit[-(-SERIES // 128), 128](cuda.to_device(times), cuda.to_device(values), found, info)

    expected = np.linalg.pinv(times[..., None] ** np.arange(TERMS)) @ values[..., None]
    error = np.abs(found.copy_to_host() - expected[..., 0]).max()
    print(f"{SERIES} cubics differ from NumPy's by {error:.1e}")
    assert not info.copy_to_host().any() and error < 1e-10


if __name__ == "__main__":
    main()
