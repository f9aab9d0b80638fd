"""Tridiagonals for the methods that must tell close eigenvalues apart."""

import numpy as np
from scipy.linalg import hessenberg

from .spectra import hard_tridiagonals, sep_matrices


def _tridiagonalised(a):
    size = np.abs(a).max() or 1
    t = hessenberg(a.astype(float) / size) * size
    return np.diag(t), np.diag(t, -1)


def tridiagonal_families(rng, n, dtype):
    """(d, e) for LAPACK's types, the hard ones, and runs of values from far less than an ulp apart
    to several, which is where inverse iteration and deflation have to decide."""
    ulp, i = float(np.finfo(dtype).eps), np.arange(n)
    pairs = [*map(_tridiagonalised, sep_matrices(rng, n, dtype))]
    pairs += zip(*hard_tridiagonals(rng, n, dtype), strict=True)
    pairs += [(np.ones(n), np.full(n - 1, ulp * width)) for width in (3, 10, 100, 2000)]
    for glue in 10 * ulp, ulp**0.75, ulp**0.5:
        pairs.append((np.abs(i % 21 - 10), np.where(i[1:] % 21, 1, glue)))
    return [np.array(band, dtype) for band in zip(*pairs, strict=True)]
