"""The lowest states of many quantum oscillators, without the rest of each spectrum."""

import numpy as np

from soldx import Function, Job, Precision, Range, Size

POINTS, STATES = 96, 3
sized = Size(POINTS) + Precision("f64")
stebz, stein = sized + Function("stebz") + Range("index"), sized + Function("stein")

# -u'' / 2 + (frequency x)^2 u / 2 = energy u, by second differences.
frequency = np.linspace(1, 2, 20)[:, None]
x, step = np.linspace(-5, 5, POINTS, retstep=True)
d, e = 1 / step**2 + (frequency * x) ** 2 / 2, np.full(POINTS - 1, -0.5 / step**2)

found = stebz(d, e, il=1, iu=STATES)
states, _, info = stein(d, e, found.nev, found.w, found.iblock, found.isplit)
assert not found.info.any() and not info.any()

energy_error = np.abs(found.w[:, :STATES] / (frequency * (np.arange(STATES) + 0.5)) - 1).max()
bell = np.exp(-frequency * x**2 / 2)
shape_error = np.abs(states[..., 0] - bell / np.linalg.norm(bell, axis=1, keepdims=True)).max()
print(f"from the continuous solution: energies {energy_error:.1e}, ground state {shape_error:.1e}")
assert energy_error < 1e-2 and shape_error < 1e-3

# With entries 0.1 and 1 the smallest singular value is near 0.1^n, far below rounding in the
# largest. Bisection still finds all its digits.
bdsvdx = sized + Function("bdsvdx") + Range("index") + Job("no_vectors")
smallest = bdsvdx(np.full(POINTS, 0.1), np.ones(POINTS - 1), il=POINTS, iu=POINTS).s[0]
print(f"smallest singular value {smallest:.15e}")
assert abs(smallest / (0.99 * 0.1**POINTS) - 1) < 1e-12
