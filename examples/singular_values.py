"""Singular values of graded bidiagonal matrices, and the alignment of pairs of point sets."""

import numpy as np

from soldx import Function, Job, Precision, Size, Thread

rng = np.random.default_rng(0)

# The values span 70 orders of magnitude, yet their product is the determinant to 13 digits.
bdsvd = Size(8) + Precision("f64") + Function("bdsvd") + Thread()
grades = 10.0 ** (-10 * np.arange(8))
d, e = rng.uniform(1, 2, (100, 8)) * grades, rng.uniform(1, 2, (100, 7)) * grades[:-1]
values = bdsvd(d, e)
assert not values.info.any()
np.testing.assert_allclose(values.d.prod(axis=1), d.prod(axis=1), rtol=1e-13)
print("singular values of the first:", np.array2string(values.d[0], precision=2))

# The orthogonal matrix that best takes `points` to `moved` is U VT, from their cross-covariance.
gesvd = Size(3, 3) + Precision("f64") + Function("gesvd") + Job("all_vectors")
points = rng.standard_normal((100, 3, 20))
true = np.linalg.qr(rng.standard_normal((100, 3, 3))).Q
moved = true @ points
svd = gesvd(moved @ points.swapaxes(1, 2))
error = np.abs(svd.u @ svd.vt - true).max()
assert not svd.info.any() and error < 1e-12
print(f"recovered {len(true)} alignments, with a largest error of {error:.1e}")
