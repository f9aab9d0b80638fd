"""Quadratic programs with equality constraints, through their symmetric indefinite KKT systems.

Minimising x'Hx/2 - g'x subject to C x = h means solving [H C'; C 0] [x; y] = [g; h].
"""

import numpy as np

from soldx import Function, Precision, Size

VARIABLES, CONSTRAINTS, BATCH = 14, 6, 50
N = VARIABLES + CONSTRAINTS

sysv = Size(N) + Precision("f64") + Function("sysv")
sytrs = Size(N) + Precision("f64") + Function("sytrs")

rng = np.random.default_rng(0)
root = rng.standard_normal((BATCH, VARIABLES, VARIABLES - 3))
hessian = root @ root.mT / N  # singular, which the constraints make up for
c = rng.standard_normal((BATCH, CONSTRAINTS, VARIABLES))
kkt = np.block([[hessian, c.mT], [c, np.zeros((BATCH, CONSTRAINTS, CONSTRAINTS))]])
first, second = rng.standard_normal((2, BATCH, N, 1))

factors, ipiv, solution, info = sysv(kkt, first)
assert not info.any()
print(f"2 x 2 pivots in each system: {np.count_nonzero(ipiv < 0) / 2 / BATCH:.1f} on average")

# New g and h need no new factorisation.
(again,) = sytrs(factors, ipiv, second)

for unknowns, sides in (solution, first), (again, second):
    x, y = np.split(unknowns, [VARIABLES], axis=1)
    g, h = np.split(sides, [VARIABLES], axis=1)
    violation, gradient = np.abs(c @ x - h).max(), np.abs(hessian @ x - g + c.mT @ y).max()
    print(f"constraints hold to {violation:.1e}, and the gradient vanishes to {gradient:.1e}")
    assert max(violation, gradient) < 1e-11
