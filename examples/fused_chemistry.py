"""An implicit step of stiff kinetics in each cell, with one LU for all its Newton iterations.

The species react as dy/dt = K y - c y^2, and the step solves y = y0 + gamma dy/dt.
"""

import numpy as np

import soldx

ITERATIONS = 4


@soldx.fuse
def implicit_step(k, c, y0, gamma):
    jacobian = k - np.diag(2 * c * y0)
    factors = soldx.linalg.lu_factor(np.eye(len(y0)) - gamma * jacobian)

    def newton(_, y):
        residual = y - y0 - gamma * (k @ y - c * y * y)
        return y - soldx.linalg.lu_solve(factors, residual)

    return soldx.loop(ITERATIONS, newton, y0)


def make_inputs(rng, batch, n):
    """Rates span six decades. What one species loses, the others gain."""
    k = 10 ** rng.uniform(-2, 4, (batch, 1, n)) * rng.random((batch, n, n)) / n
    k[:, range(n), range(n)] -= k.sum(axis=1)
    return k, rng.random((batch, n)), rng.random((batch, n)) / n, 0.01


if __name__ == "__main__":
    k, c, y0, gamma = make_inputs(np.random.default_rng(0), batch=200, n=22)
    y = implicit_step(k, c, y0, gamma)

    expected, matrix = y0, np.eye(22) - gamma * (k - np.eye(22) * (2 * c * y0)[:, None])
    for _ in range(ITERATIONS):
        residual = expected - y0 - gamma * ((k @ expected[..., None])[..., 0] - c * expected**2)
        expected = expected - np.linalg.solve(matrix, residual[..., None])[..., 0]
    error, residual = abs(y - expected).max(), abs(residual).max()
    print(
        f"{len(y)} cells differ from NumPy's by {error:.1e}; the last residual was {residual:.1e}"
    )
    assert error < 1e-12
