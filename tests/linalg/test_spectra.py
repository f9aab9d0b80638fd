"""Eigenvalues and singular values, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError

from ..support.matrices import adjoint, gaussian
from .calling import assert_same, dtypes, positive_definite, with_nan_beyond

N = 3


def hermitian(rng, dtype):
    a = gaussian(rng, (5, N, N), dtype)
    return a + adjoint(a)


def assert_orthonormal(q):
    gram = adjoint(q) @ q
    assert_same(gram, np.zeros_like(gram) + np.eye(q.shape[-1], dtype=q.dtype))


@pytest.mark.parametrize("dtype", dtypes(np.complex64))
def test_eigh_reads_one_triangle(la, rng, dtype):
    a = hermitian(rng, dtype)
    imaginary = 1j * np.eye(N, dtype=dtype) if a.dtype.kind == "c" else 0  # which is ignored
    found, expected = la.eigh(with_nan_beyond(a, True) + imaginary), np.linalg.eigh(a)
    assert type(found) is type(expected)
    w, v = found
    assert_same(w, expected.eigenvalues)
    assert_same(a @ v, v * w[:, None])
    assert_orthonormal(v)
    upper = with_nan_beyond(a, False)
    assert_same(la.eigvalsh(upper, "u"), w)
    assert_same(la.eigh(upper, lower=False, eigvals_only=True), w)
    assert_same(tuple(la.eigh(a, subset_by_index=[1, 2])), (w[:, 1:], v[..., 1:]))
    between = (w[0, :2].mean(), np.inf)
    assert_same(tuple(la.eigh(a[0], subset_by_value=between)), (w[0, 1:], v[0, :, 1:]))
    with pytest.raises(ValueError, match="cannot be batched"):
        la.eigh(a, subset_by_value=between)


@pytest.mark.parametrize("dtype", dtypes(np.float64))
def test_generalised_eigh(la, rng, dtype):
    a, b = hermitian(rng, dtype), positive_definite(rng, (5, N, N), dtype)
    w, v = la.eigh(a, b=b)
    assert_same(w, scipy.linalg.eigh(a, b)[0])
    assert_same(a @ v, b @ v * w[:, None])
    assert_same(la.eigh(a, b).eigenvalues, w)
    assert_same(la.eigvalsh(a, b, type=2), scipy.linalg.eigvalsh(a, b, type=2))
    b[4] *= -1
    with pytest.raises(LinAlgError, match="problem 4, b is not positive definite"):
        la.eigh(a, b)


def test_eigh_tridiagonal(la, rng):
    d, e = gaussian(rng, (5, N), np.float64), gaussian(rng, (5, N - 1), np.float64)
    (w, v), expected = la.eigh_tridiagonal(d, e), scipy.linalg.eigh_tridiagonal(d, e)
    assert_same((w, abs(v)), (expected[0], abs(expected[1])))
    assert_same(la.eigh_tridiagonal(d, e, True, "i", (0, 1)), w[:, :2])
    below = (-np.inf, w[0, :2].mean())
    assert_same(la.eigh_tridiagonal(d[0], e[0], False, "v", below), (w[0, :1], v[0, :, :1]))
    assert_same(la.eigh_tridiagonal(d[:, :1].copy(), e[:, :0]), (d[:, :1], np.ones((5, 1, 1))))


@pytest.mark.parametrize(
    ("shape", "full", "dtype"),
    [
        (shape, full, dtype)
        for shape, full, quick in [((4, 2), False, np.float64), ((2, 3), True, np.complex64)]
        for dtype in dtypes(quick)
    ],
)
def test_svd(la, rng, shape, full, dtype):
    a = gaussian(rng, (5, *shape), dtype)
    found, expected = la.svd(a, full), np.linalg.svd(a, full)
    assert type(found) is type(expected)
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    u, s, vh = found
    assert_same(s, expected.S)
    assert_same(u[..., :2] * s[:, None] @ vh[:, :2], a)
    assert_orthonormal(u)
    assert_orthonormal(adjoint(vh))


def test_singular_values_alone(la, rng):
    a = gaussian(rng, (5, N, N), np.float64)
    assert_same(la.svdvals(a), np.linalg.svdvals(a))
    assert_same(la.svd(a, compute_uv=False), np.linalg.svdvals(a))


@pytest.mark.parametrize("dtype", dtypes(np.complex64))
def test_the_hermitian_option_reads_the_lower_triangle(la, rng, dtype):
    a = hermitian(rng, dtype)
    a[0] = np.diag([-2, 0, 1])
    given = with_nan_beyond(a, True)
    u, s, vh = la.svd(given, hermitian=True)
    assert_same(s, np.linalg.svdvals(a))
    assert_same(u * s[:, None] @ vh, a)
    assert_orthonormal(adjoint(vh))
    assert_same(la.svd(given, compute_uv=False, hermitian=True), s)
    assert_same(la.pinv(given, hermitian=True), np.linalg.pinv(a))
    assert la.matrix_rank(given, hermitian=True).tolist() == [2, 3, 3, 3, 3]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_inf_are_failures(la, rng, bad):
    a = hermitian(rng, np.float64)
    a[2, 1, 0] = bad
    with pytest.raises(LinAlgError, match="in 1 of 5 problems, first in problem 2"):
        la.svdvals(a)
    for result in la.eigh(a.astype(np.complex64), check=False):
        assert np.isnan(result[2]).all() and np.isfinite(np.delete(result, 2, 0)).all()
    assert la.matrix_rank(a, check=False).tolist() == [3, 3, -1, 3, 3]
