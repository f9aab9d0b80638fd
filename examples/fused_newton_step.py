"""A rigid-body simulator's Newton step: form H = M + J' diag(D) J, and solve H x = g."""

import numpy as np

import soldx


@soldx.fuse
def newton_step(m, j, d, g):
    h = m + j.T @ (d[:, None] * j)
    return soldx.linalg.solve(h, g, assume_a="pos")


def make_inputs(rng, batch, n):
    inertia = np.eye(n, dtype=np.float32) * (1 + rng.random((batch, 1, n), np.float32))
    jacobian = rng.standard_normal((batch, 2 * n, n), np.float32) / n**0.5
    stiffness = rng.random((batch, 2 * n), np.float32)
    return inertia, jacobian, stiffness, rng.standard_normal((batch, n), np.float32)


if __name__ == "__main__":
    m, j, d, g = make_inputs(np.random.default_rng(0), batch=100, n=35)
    step = newton_step(m, j, d, g)

    expected = np.linalg.solve(m + j.mT @ (d[..., None] * j), g[..., None])[..., 0]
    error = abs(step - expected).max()
    print(f"{len(step)} steps differ from NumPy's by at most {error:.1e}")
    assert error < 1e-4
