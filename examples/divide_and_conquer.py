"""Gauss-Legendre quadrature from the eigenvectors of a tridiagonal matrix (Golub and Welsch)."""

import numpy as np

from soldx import Function, Job, Precision, Size

POINTS = 48
stedc = Size(POINTS) + Precision("f64") + Function("stedc") + Job("all_vectors")

k = np.arange(1, POINTS)
nodes, _, vectors, info = stedc(np.zeros(POINTS), k / np.sqrt(4 * k**2 - 1))
assert info == 0
weights = 2 * vectors[0] ** 2

error = abs(weights @ np.cos(20 * nodes) - np.sin(20) / 10)
print(f"the integral of cos(20 x) over [-1, 1], with {POINTS} points: error {error:.1e}")
assert error < 1e-13
