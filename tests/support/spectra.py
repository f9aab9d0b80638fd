"""LAPACK's matrices for the symmetric eigenproblem, and tridiagonals that have broken solvers."""

import numpy as np

from . import matrices as mx


def sep_matrices(rng, n, dtype):
    """Types 1 to 20, some that are rank-deficient or split, and the ends of the exponent range."""
    limits, wide = np.finfo(dtype), np.result_type(dtype, np.float64)
    ulp = float(limits.eps)
    spectra = [np.linspace(1, ulp, n), np.geomspace(1, ulp, n), np.r_[1, np.full(n - 1, ulp)]]
    signed = [values * rng.choice([-1, 1], n) for values in spectra]
    repeated = [np.arange(n) % 2, np.arange(n) // max(1, n // 3) - 1.0]

    def similar(values):
        q = mx.orthonormal(rng, n, n, dtype)
        return (q * values) @ mx.adjoint(q)

    random = mx.gaussian(rng, (n, n), wide)
    halves, grades = np.arange(n) < n // 2, np.geomspace(1, ulp**2, n)
    plain = [
        *(np.zeros((n, n)), np.eye(n), np.ones((n, n)), random),
        *(random * np.equal.outer(halves, halves), random * np.outer(halves, halves)),
        *(random * np.outer(g, g) for g in (grades, grades[::-1])),
        *map(np.diag, signed),
        *map(similar, [*signed, *spectra, *repeated]),
    ]
    tiny, huge = float(limits.tiny), float(limits.max)
    scales = np.sqrt(huge) * ulp / n, np.sqrt(tiny) * n / ulp, huge / 16 / n, tiny * n
    scaled = [a * s for a in (np.diag(signed[0]), similar(signed[0]), random) for s in scales]
    a = np.array([*plain, *scaled], wide)
    return ((a + mx.adjoint(a)) / 2).astype(dtype)


def _lanczos(n):
    """A run without reorthogonalisation, long enough to find its outliers many times."""
    values = np.r_[np.linspace(0, 1, 400), 5, 40, -300]
    d, e = np.zeros(n), np.zeros(n + 1)
    previous, v = 0, np.full(len(values), len(values) ** -0.5)
    for k in range(n):
        r = values * v - e[k] * previous
        d[k] = r @ v
        r -= d[k] * v
        e[k + 1] = np.linalg.norm(r)
        previous, v = v, r / e[k + 1]
    return d, e[1:]


def hard_tridiagonals(rng, n, dtype):
    """(d, e), each with a row for each matrix."""
    limits, i = np.finfo(dtype), np.arange(n)
    ulp, tiny = float(limits.eps), float(limits.tiny)
    ones, (d, e) = np.ones(n), rng.standard_normal((2, n))
    graded, steep = np.geomspace(1, ulp**2, n), np.geomspace(1, tiny, n)
    glue = np.where(i % 7 == 6, np.sqrt(ulp), 1)
    pairs = [
        *((d, e), (0 * d, 0 * e), (d, 0 * e), (0 * d, e), (2 * ones, -ones), _lanczos(n)),
        (np.abs(i - (n - 1) / 2), ones),  # Wilkinson's
        (np.abs(i % 7 - 3), glue),
        (0 * d, glue**2),
        (ones, ulp * ones),
        (1 + ulp * i, np.sqrt(ulp) * ones),
        (d * (i % 3 != 0), e * (i % 4 != 1)),
        (i % 2, i % 2),
        *((g, g / 3) for g in (graded, graded[::-1], steep, steep[::-1])),
        *((0 * d, g) for g in (graded, steep, steep[::-1], np.minimum(steep, steep[::-1]))),
        *(rng.choice([-1, 1], (2, n)) * tiny ** (rng.random((2, n)) / p) for p in (1, 2, 2, 4)),
        *((d * s, e * s) for s in (tiny * n, float(limits.max) / 16)),
    ]
    diagonals, beside = (np.array(part, dtype) for part in zip(*pairs, strict=True))
    return diagonals, beside[:, :-1]
