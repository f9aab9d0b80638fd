"""Implicit steps of the heat equation on many rods, each with its own conductivity."""

import numpy as np

from soldx import Function, Precision, Size

POINTS, RODS, STEPS = 64, 100, 10

gtsv = Size(POINTS) + Precision("f64") + Function("gtsv_no_pivot")

# Backward Euler, with both ends held at zero: (I - r * second difference) u_next = u.
r = np.linspace(0.5, 50, RODS)[:, None]
diagonal, beside = np.tile(1 + 2 * r, POINTS), np.tile(-r, POINTS - 1)
angle = np.pi / (POINTS + 1)
mode = np.sin(angle * np.arange(1, POINTS + 1))

u = np.tile(mode, (RODS, 1))
for _ in range(STEPS):  # the diagonals are left as they were, so they serve every step
    u, info = gtsv(beside, diagonal, beside, u)
    assert not info.any()

# A sine is an eigenvector of the second difference, so each step only shrinks it.
error = np.abs(u - mode / (1 + 2 * r * (1 - np.cos(angle))) ** STEPS).max()
print(f"{RODS} rods, {STEPS} steps: largest error {error:.1e}")
assert error < 1e-12
