"""Solves a batch of general systems, then reuses their LU factors for the transposed systems."""

import numpy as np

import soldx
from soldx import Function, Precision, Size, TransposeMode

n, sides = 12, 2
problem = Size(n, n, sides) + Precision("f64")
gesv = problem + Function("gesv_partial_pivot")
getrs = problem + Function("getrs_partial_pivot") + TransposeMode("transposed")

batch = 100_000 if soldx.default_backend() == "cuda" else 500
random = np.random.default_rng(0)
a, b = random.standard_normal((batch, n, n)), random.standard_normal((batch, n, sides))
a[0, :, 4] = 0  # one singular matrix, which does not disturb the others

factors, ipiv, x, info = gesv(a, b)
(y,) = getrs(factors, ipiv, b)
print(f"singular: problem {np.flatnonzero(info)}, with a zero pivot in column {info[0]}")
print("interchanges of problem 1:", ipiv[1])
assert info[0] == 5 and not info[1:].any()

for name, matrix, solution in ("A X = B", a[1:], x[1:]), ("A' Y = B", a[1:].mT, y[1:]):
    residual = np.abs(matrix @ solution - b[1:]).max(axis=(1, 2))
    error = (residual / np.abs(solution).max(axis=(1, 2))).max()
    print(f"{name}: largest scaled residual {error:.1e}")
    assert error < 1e-13
