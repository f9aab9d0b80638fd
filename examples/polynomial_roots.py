"""The roots of many polynomials, as the eigenvalues of their companion matrices."""

import numpy as np

import soldx
from soldx import linalg

COUNT, DEGREE = 1000, 6


@soldx.fuse
def roots(coefficients):
    """Highest power first, as for np.roots. The companion matrix never leaves the chip."""
    top = -coefficients[None, 1:] / coefficients[0]
    return linalg.eigvals(np.concatenate([top, np.eye(DEGREE - 1, DEGREE)]))


polynomials = np.random.default_rng(0).standard_normal((COUNT, DEGREE + 1))
found = roots(polynomials)

# Each polynomial is zero at its roots, beside the size of the terms that cancel there.
terms = polynomials[:, None] * found[..., None] ** np.arange(DEGREE, -1, -1)
error = (np.abs(terms.sum(axis=-1)) / np.abs(terms).sum(axis=-1)).max()
real = (found.imag == 0).sum(axis=-1).mean()
print(f"{COUNT} polynomials of degree {DEGREE}: {real:.2f} real roots each, residual {error:.1e}")
assert error < 1e-12
assert np.allclose(found.prod(axis=-1), polynomials[:, -1] / polynomials[:, 0])
