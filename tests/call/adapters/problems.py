"""The few solvers and arrays that these tests share, so that few kernels are built."""

import numpy as np

from soldx import Function, Kernel, Precision, Size, Type

from ...references.cholesky import definite

N = 6
POTRF = Size(N) + Precision("f64") + Function("potrf")
POSV = Size(N, N, 2) + Precision("f64") + Function("posv")
COMPLEX_POTRF = Size(2) + Precision("f64") + Type("complex") + Function("potrf")
DOUBLE = Kernel(
    "__global__ void twice(const double* x, double* y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }",
    "twice",
)


def system(count=12):
    rng = np.random.default_rng(count)
    return definite(rng, count, N, np.float64), rng.standard_normal((count, N, 2))


def factored(a):
    return np.linalg.cholesky(a) + np.triu(a, 1)


def assert_close(found, expected):
    if hasattr(found, "resolve_conj"):
        found = found.numpy(force=True)
    found = (
        found.get()
        if hasattr(found, "__cuda_array_interface__") and hasattr(found, "get")
        else found
    )
    assert found.shape == expected.shape
    np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=1e-12)
