"""det and slogdet, over the whole exponent range."""

import math

import numpy as np
import pytest

from ..support.matrices import gaussian
from .calling import assert_same, dtypes

pytestmark = pytest.mark.parametrize("dtype", dtypes(np.float64, np.complex64))

N = 3


def test_they_match_numpy(la, rng, dtype):
    a = gaussian(rng, (20, N, N), dtype)
    assert_same(la.det(a), np.linalg.det(a))
    assert_same(la.slogdet(a), np.linalg.slogdet(a))
    assert_same(la.det(a[0]), np.linalg.det(a[0]))
    assert la.slogdet(np.eye(N, dtype=dtype)) == (1, 0)


def test_a_singular_matrix_is_no_failure_and_nan_is_kept(la, dtype):
    a = np.full((3, N, N), 2, dtype)
    a[1] = 0
    a[2] = np.eye(N)
    a[2, 0, 2] = np.nan
    np.testing.assert_array_equal(la.det(a), [0, 0, np.nan])
    assert not np.signbit(la.det(a)[:2].real).any()
    np.testing.assert_array_equal(la.slogdet(a), [[0, 0, np.nan], [-np.inf, -np.inf, np.nan]])


@pytest.mark.parametrize("axis", [0, 1])
def test_rows_or_columns_of_any_size(la, dtype, axis):
    """Small integers times powers of two, so that the determinant is known exactly."""
    limits = np.finfo(dtype)
    top, bottom = limits.maxexp - 3, limits.minexp - limits.nmant
    powers = np.array(
        [[top] * 3, [bottom] * 3, [top, bottom, 0], [top, top, bottom], [-top, 0, top]]
    )
    base = np.array([[7, 7, 1], [-7, 7, 2], [1, 3, -5]])  # its elimination outgrows its entries
    exact = -546
    a = np.ldexp(base, np.expand_dims(powers, 2 - axis), dtype=np.float64).astype(dtype)
    sign, logarithm = la.slogdet(a)
    np.testing.assert_array_equal(sign, -1)
    expected = math.log(-exact) + powers.sum(axis=1) * math.log(2)
    np.testing.assert_allclose(logarithm, expected, rtol=20 * limits.eps)
    with np.errstate(over="ignore"):
        expected = np.ldexp(float(exact), powers.sum(axis=1)).astype(limits.dtype)
    np.testing.assert_allclose(la.det(a).real, expected, rtol=20 * limits.eps)
