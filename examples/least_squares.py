"""Fits a cubic to each of many noisy curves, and reads the noise off the same call."""

import numpy as np

import soldx
from soldx import Function, Precision, Size

POINTS, TERMS, NOISE = 40, 4, 0.01
batch = 100_000 if soldx.default_backend() == "cuda" else 500

rng = np.random.default_rng(0)
times = rng.uniform(-1, 1, (batch, POINTS))
powers = times[..., None] ** np.arange(TERMS)
truth = rng.standard_normal((batch, TERMS))
samples = np.einsum("bij,bj->bi", powers, truth) + NOISE * rng.standard_normal((batch, POINTS))

fit = Size(POINTS, TERMS) + Precision("f64") + Function("gels")
solved = fit(powers, samples).b

# The coefficients come first. The entries after them have the norm of the residual.
coefficients, rest = solved[:, :TERMS], solved[:, TERMS:]
noise = np.sqrt(np.mean(rest**2))
print(f"fitted {batch:,} cubics to {POINTS} points each ({soldx.default_backend()} backend)")
print(f"median error of a coefficient: {np.median(np.abs(coefficients - truth)):.4f}")
print(f"estimated noise: {noise:.4f}, and the true noise is {NOISE}")

residuals = samples - np.einsum("bij,bj->bi", powers, coefficients)
assert np.abs(np.einsum("bij,bi->bj", powers, residuals)).max() < 1e-11
assert abs(noise / NOISE - 1) < 0.05
