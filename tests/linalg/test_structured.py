"""Banded and block-tridiagonal systems, and changes to a Cholesky factor."""

import numpy as np
import pytest
import scipy.linalg

from soldx import linalg

from ..references.banded import definite, general, stored
from ..support import matrices as mx
from ..support.running import FULL
from .calling import assert_same, by_one_route, positive_definite
from .deriving import interpreted

# n, the diagonals below and above, the right-hand sides, and the dtype.
BANDS = [(40, 2, 2, 1, np.float32), (4, 6, 5, 5, np.complex128)]
BANDS += [(1, 1, 1, 1, float), (70, 0, 0, 2, float), (90, 30, 1, 3, np.complex64)] * FULL


@by_one_route
@pytest.mark.parametrize(("n", "kl", "ku", "k", "dtype"), BANDS)
def test_solve_banded_pivots_and_reads_no_corner(la, rng, n, kl, ku, k, dtype):
    a, b = general(rng, 21, n, kl, ku, dtype), mx.gaussian(rng, (21, n, k), dtype)
    if min(kl, ku) == 2:
        a[10:, range(n), range(n)] = 0
    a[0, :, n // 2], a[1, -1, -1] = 0, np.nan
    x = la.solve_banded((kl, ku), stored(a, kl, ku), b, check=False)
    assert x.dtype == dtype and np.isnan(x[0]).all() and np.isnan(x[1]).any()
    mx.assert_solves(mx.wide(a[2:]), x[2:], b[2:])


@by_one_route
@pytest.mark.parametrize(("n", "kl", "ku", "k", "dtype"), BANDS)
def test_solveh_banded(la, rng, n, kl, ku, k, dtype):
    a, b = definite(rng, 21, n, kl, dtype), mx.gaussian(rng, (21, n, k), dtype)
    a[0, -1, -1], a[1, 0, 0], lower = -1, np.nan, k > 1
    x = la.solveh_banded(stored(a, kl * lower, kl * (not lower)), b, lower=lower, check=False)
    assert x.dtype == dtype and np.isnan(x[:2]).all()
    mx.assert_solves(mx.wide(a[2:]), x[2:], b[2:])


def test_the_longest_band_and_its_errors(rng):
    ab, b = rng.standard_normal((2, 4, 65536)), rng.standard_normal(65536)
    ab[:, 1] += 4
    wanted = scipy.linalg.solve_banded((2, 1), ab, b)
    ab[:, 0, 0] = ab[:, 3, -2] = np.nan
    assert_same(linalg.solve_banded((2, 1), ab, b), wanted, 1e5)
    ab[1, :, 60000] = 0
    with pytest.raises(linalg.LinAlgError, match="problem 1, the matrix is singular"):
        linalg.solve_banded((2, 1), ab, b)
    ab[0, 0, 1] = np.inf
    with pytest.raises(ValueError, match="problem 0, the input holds NaN or Inf"):
        linalg.solve_banded((2, 1), ab, b)


def blocks(rng, batch, count, n, dtype):
    """Diagonal blocks that dominate, but need pivots; and the whole matrix."""
    lower, diagonal, upper = (
        mx.gaussian(rng, (batch, length, n, n), dtype) for length in (count - 1, count, count - 1)
    )
    diagonal += 5 * n * np.eye(n, dtype=dtype)[::-1]
    a, t = np.zeros((batch, count, count, n, n), dtype), np.arange(count)
    a[:, t, t], a[:, t[1:], t[:-1]], a[:, t[:-1], t[1:]] = diagonal, lower, upper
    return lower, diagonal, upper, a.swapaxes(2, 3).reshape(batch, count * n, count * n)


@by_one_route
@pytest.mark.parametrize(
    ("count", "n", "dtype"), [(9, 3, np.complex64), *[(1, 2, float), (150, 8, float)] * FULL]
)
def test_solve_block_tridiagonal(la, rng, count, n, dtype):
    lower, diagonal, upper, a = blocks(rng, 5, count, n, dtype)
    b, diagonal[0, 0, 0] = mx.gaussian(rng, (5, count, n), dtype), 0
    x = la.solve_block_tridiagonal(lower, diagonal, upper, b, check=False)
    assert x.shape == b.shape and np.isnan(x[0]).all()
    mx.assert_solves(mx.wide(a[1:]), x[1:].reshape(4, -1, 1), b[1:].reshape(4, -1, 1))


@pytest.mark.host
@pytest.mark.parametrize("count", [1, 2])
def test_a_few_blocks_with_a_batch_axis_inside_a_function(rng, count):
    *given, a = blocks(rng, 2, count, 2, float)
    b = rng.standard_normal((count, 2))
    (x,) = interpreted(lambda *x: (linalg.solve_block_tridiagonal(*x),), *given, b)(*given, b)
    assert np.allclose(x.reshape(2, -1), np.linalg.solve(a, b.ravel()))


@by_one_route
@pytest.mark.parametrize(
    ("n", "sign", "dtype"),
    [(6, 1, np.complex64), (6, -1, float), *[(1, 1, float), (70, -1, np.complex64)] * FULL],
)
def test_cholesky_update(la, rng, n, sign, dtype):
    small, x = positive_definite(rng, (8, n, n), dtype), mx.gaussian(rng, (8, n), dtype)
    change = x[..., None] * x[:, None].conj()
    factor = np.linalg.cholesky(small if sign > 0 else small + change)
    factor[1, :, 0] *= -1  # any triangular factor will do
    factor[2] *= sign < 0
    wanted = mx.wide(factor) @ mx.adjoint(factor) + sign * change
    x[0, -1] = np.nan if sign > 0 else 1e3
    scales = np.ldexp(np.float32(1), [0, 0, 0, 100, -100, 0, 0, 0])[:, None, None]
    given = mx.with_nan_outside(factor * scales, "lower"), x * scales[..., 0]
    found = la.cholesky_update(*given, sign, check=False)
    assert found.dtype == dtype and np.isnan(found[0]).all()
    found, diagonal = mx.wide(found[1:]) / scales[1:], np.diagonal(found[1:], axis1=1, axis2=2)
    assert not np.triu(found, 1).any() and np.array_equal(diagonal, abs(diagonal))
    mx.assert_small(found @ mx.adjoint(found) - wanted[1:], mx.norm(small + change)[1:], dtype)


@pytest.mark.host
def test_bad_arguments_and_empty_systems():
    for counts in (1, 2), (3, -1), (2,), 1:
        with pytest.raises(ValueError, match=r"l \+ u \+ 1 rows"):
            linalg.solve_banded(counts, np.ones((3, 5)), np.ones(5))
    with pytest.raises(ValueError, match=r"b must have shape \(5,\)"):
        linalg.solveh_banded(np.ones((3, 5)), np.ones(3))
    with pytest.raises(ValueError, match="T - 1"):
        linalg.solve_block_tridiagonal(*np.ones((3, 4, 2, 2)), np.ones((4, 2)))
    with pytest.raises(ValueError, match="sign must be 1 or -1"):
        linalg.cholesky_update(np.eye(2), np.ones(2), 0.5)
    assert linalg.solve_banded((1, 1), np.ones((3, 0)), np.ones((0, 2))).shape == (0, 2)
