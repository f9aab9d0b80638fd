"""Learn the kernel that many small Gaussian processes share, with all of the training under jit."""

import jax
import jax.numpy as jnp
import numpy as np

import soldx
from soldx import linalg

CURVES, POINTS, EPOCHS = 1000, 8, 150
TRUTH = np.array([0.7, 1.5, 0.3], np.float32)  # the length scale, the amplitude and the noise


def covariance(x, scales):
    length, amplitude, noise = scales
    closeness = np.exp(-0.5 * ((x[:, None] - x) / length) ** 2)
    return amplitude**2 * closeness + noise**2 * np.eye(len(x), dtype=x.dtype)


@soldx.fuse(shared="scales")
def surprise(x, y, scales):
    """The negative log likelihood of one curve, less a constant."""
    factor = linalg.cholesky(covariance(x, scales))
    white = linalg.solve_triangular(factor, y, lower=True)
    return white @ white / 2 + np.log(np.diagonal(factor)).sum()


@jax.jit
def train(x, y):
    def loss(logarithms):
        return surprise(x, y, jnp.exp(logarithms)).mean() / POINTS

    def step(logarithms, _):
        return logarithms - 0.3 * jax.grad(loss)(logarithms), None

    return jnp.exp(jax.lax.scan(step, jnp.zeros(3, np.float32), length=EPOCHS)[0])


rng = np.random.default_rng(0)
x = rng.uniform(0, 3, (CURVES, POINTS)).astype(np.float32)
y = np.array([np.linalg.cholesky(covariance(row, TRUTH)) @ rng.normal(size=POINTS) for row in x])

found = np.asarray(train(x, y.astype(np.float32)))
print(f"learnt scales of {found.round(2)}, where the curves have {TRUTH}")
assert np.allclose(found, TRUTH, rtol=0.06)
