"""Explicit inverses from factors: covariance matrices by potri, and general ones by getri."""

import numpy as np

from soldx import Function, Precision, Size

N, BATCH = 12, 50

size = Size(N) + Precision("f64")
rng = np.random.default_rng(0)

jacobian = rng.standard_normal((BATCH, 3 * N, N))
information = jacobian.mT @ jacobian
factor, info = (size + Function("potrf"))(information)
assert not info.any()
half, info = (size + Function("potri"))(factor)
covariance = np.tril(half) + np.tril(half, -1).mT  # only FillMode's triangle is written
error = np.abs(covariance @ information - np.eye(N)).max()
print(f"potri: largest error {error:.1e}")
assert not info.any() and error < 1e-13

a = rng.standard_normal((BATCH, N, N))
factors, ipiv, _ = (size + Function("getrf_partial_pivot"))(a)
inverse, info = (size + Function("getri"))(factors, ipiv)
error = np.abs(inverse @ a - np.eye(N)).max()
print(f"getri: largest error {error:.1e}")
assert not info.any() and error < 1e-10
