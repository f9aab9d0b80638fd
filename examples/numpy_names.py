"""Fits a line to each of many point sets with NumPy's names, though some sets determine none."""

import numpy as np

import soldx
from soldx import linalg

batch = 100_000 if soldx.default_backend() == "cuda" else 500
random = np.random.default_rng(0)
t = random.standard_normal((batch, 4))
t[7] = 2  # every point of this set is at the same place
design = np.stack([np.ones_like(t), t], axis=-1)
y = (1 + 3 * t + 0.01 * random.standard_normal(t.shape))[..., None]

lines, residuals, rank, _ = linalg.lstsq(design, y)
print(f"median intercept and slope: {np.median(lines[..., 0], axis=0).round(2)}")
print(f"sets that determine no line: {np.flatnonzero(rank < 2)}")
assert np.flatnonzero(rank < 2) == [7] and np.isnan(residuals[7])

for problem in 0, 7:
    assert np.allclose(lines[problem], np.linalg.lstsq(design[problem], y[problem])[0])
