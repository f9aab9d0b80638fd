"""lstsq, pinv, matrix_rank and cond: deficient ranks, cutoffs and the whole exponent range."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError

from ..support.matrices import gaussian
from ..support.running import FULL
from .calling import assert_same, by_one_route, dtypes

N = 3
TALL = np.array([[3.0, 1], [1, -2], [0, 3], [2, 2]])
RANK_ONE = np.array([[1.0, 2], [2, 4], [2, 4], [0, 0]])


def extremes(dtype):
    """Powers of two that take entries of up to 7 to either end of the range."""
    limits = np.finfo(dtype)
    return [2.0 ** (limits.maxexp - 3), 2.0 ** (limits.minexp - limits.nmant)]


@pytest.mark.parametrize(
    ("shape", "sides", "dtype"),
    [
        (shape, sides, dtype)
        for shape, sides, quick in [((4, 2), (4,), np.float64), ((2, 3), (2, 2), np.complex64)]
        for dtype in dtypes(quick)
    ],
)
def test_they_match_numpy(la, rng, shape, sides, dtype):
    a, b = gaussian(rng, shape, dtype), gaussian(rng, sides, dtype)
    assert_same(la.lstsq(a, b), np.linalg.lstsq(a, b))
    assert_same(la.pinv(a), np.linalg.pinv(a))


def test_a_deficient_rank_gives_the_shortest_solution(la):
    x, residuals, rank, _ = la.lstsq(RANK_ONE, np.array([5.0, 10, 10, 1]))
    assert_same(x, np.array([1.0, 2]))
    assert rank == 1 and residuals.shape == (0,)
    assert_same(la.pinv(RANK_ONE), RANK_ONE.T / 45)


def test_a_batch_has_nan_residuals_where_numpys_are_empty(la):
    a, b = np.stack([TALL, RANK_ONE, 0 * TALL]), np.tile([[5.0], [10], [10], [1]], (3, 1, 1))
    found = la.lstsq(a, b)
    for at in range(3):
        x, residuals, rank, s = np.linalg.lstsq(a[at], b[at])
        expected = x, residuals if residuals.size else np.array([np.nan]), rank, s
        assert_same(tuple(result[at] for result in found), expected)


@pytest.mark.parametrize("rcond", [None, -1, 0, 1e-3, np.float32(1e-5), 1])
def test_lstsqs_cutoff(la, rcond):
    a, b = np.eye(4, 2) * [1, 1e-4], np.ones(4)
    assert_same(la.lstsq(a, b, rcond), np.linalg.lstsq(a, b, rcond))


def test_cutoffs_broadcast(la):
    a, cutoffs = np.diag([10, 1, 1e-3]), np.array([1e-9, 1e-2, 0.5, 20])
    assert la.matrix_rank(a) == 3
    assert la.matrix_rank(a, 2) == 1
    assert_same(la.matrix_rank(a, cutoffs), np.linalg.matrix_rank(a, cutoffs))
    assert_same(la.matrix_rank(a, rtol=list(cutoffs)), np.linalg.matrix_rank(a, rtol=cutoffs))
    a = np.eye(4, 2) * [1, 1e-4]
    for keywords in {"rcond": 1e-3}, {"rtol": 1e-5}, {"rtol": None}:
        assert_same(la.pinv(a, **keywords), np.linalg.pinv(a, **keywords))


def test_single_precision_drops_its_own_rounding_errors(la):
    a = np.outer([1, 3j], [0.1, 0.7, 0.3]).astype(np.complex64)
    assert_same(la.pinv(a), np.linalg.pinv(a, 1e-5))
    assert la.lstsq(a, np.ones((2, 2), np.complex64))[2] == 1


@by_one_route
def test_the_default_cutoff_keeps_what_lies_above_rounding(la):
    t = np.linspace(0, 1, 2000)
    a = np.stack([1e-4 * t, np.ones_like(t)], axis=-1).astype(np.float32)
    b = (t + 1).astype(np.float32)
    np.testing.assert_allclose(la.lstsq(a, b)[0], [1e4, 1], rtol=1e-3)
    np.testing.assert_allclose(la.pinv(a) @ b, [1e4, 1], rtol=1e-3)
    assert la.matrix_rank(a) == 2
    assert la.matrix_rank(np.outer([0.1, 0.2, 0.3], [1, 3, 7]).astype(np.float32)) == 1


@by_one_route
@pytest.mark.parametrize("hermitian", [True, *[False] * FULL])
def test_the_default_cutoff_drops_the_null_space_of_a_laplacian(la, hermitian):
    n = 20
    distances = np.abs(np.subtract.outer(range(n), range(n)))
    joined = 1.0 * (distances <= np.arange(1, n)[:, None, None])
    laplacians = joined.sum(axis=-1, keepdims=True) * np.eye(n) - joined
    expected = np.linalg.inv(laplacians + 1 / n) - 1 / n
    assert_same(la.pinv(laplacians, hermitian=hermitian), expected, slack=5000)
    assert (la.matrix_rank(laplacians, hermitian=hermitian) == n - 1).all()


@by_one_route
def test_a_cutoff_below_single_precisions_range_still_keeps_small_values(la):
    a = np.diag(np.float32([1, 1e-10, 1e-20]))
    assert la.lstsq(a, np.ones(3, np.float32), 1e-50)[2] == 3
    assert la.cond(a) == pytest.approx(1e20, rel=1e-6)


@pytest.mark.parametrize("dtype", dtypes(np.float64))
def test_the_whole_exponent_range(la, dtype):
    a, b = 2 * TALL.astype(dtype), np.array([7, -7, 5, 3], dtype)
    square = np.array([[7, 7, 1], [-7, 7, 2], [1, 3, -5]], dtype)
    x = np.linalg.lstsq(a, b)[0]
    huge, tiny = extremes(dtype)
    for scale in huge, tiny:
        found = la.lstsq(a * scale, b * scale)
        assert_same(found[0], x)
        assert found[2] == 2
        assert la.matrix_rank(square * scale) == 3
        for p in None, 1, "fro":
            assert_same(la.cond(square * scale, p), np.linalg.cond(square, p))
    assert_same(la.pinv(a * huge) * huge, np.linalg.pinv(a))
    far = 2.0 ** (np.finfo(dtype).maxexp - 20)
    x, residuals, _, _ = la.lstsq(np.eye(4, 2, dtype=dtype), np.array([far, 0, 3, 4], dtype))
    assert_same((x, residuals), (np.array([far, 0], dtype), np.array([25], residuals.dtype)))
    assert la.cond(np.diag([far, 1, 1]).astype(dtype), "fro") == pytest.approx(far * 2**0.5)


@by_one_route
@pytest.mark.parametrize("p", [None, -2, 1, -np.inf, "fro", "nuc"])
def test_cond(la, rng, p):
    a = gaussian(rng, (5, N, N), np.float64)
    assert_same(la.cond(a, p), np.linalg.cond(a, p))
    a[0], a[1], a[2, 0, 0] = 0, np.diag([1, 1, 0]), np.inf
    assert la.cond(a, p)[:2].tolist() == [np.inf, 0 if p == -2 else np.inf]
    assert not np.isnan(la.cond(a, p)).any()
    a[3, 1, 1] = np.nan
    if p in (None, -2):
        with pytest.raises(LinAlgError, match="in 1 of 5 problems, first in problem 3"):
            la.cond(a, p)
    else:
        assert np.isnan(la.cond(a, p)).tolist() == [False, False, False, True, False]


def test_nan_in_a_fails_and_nan_in_b_is_carried(la):
    b = np.array([1, np.nan, 1, 1])
    assert np.isnan(la.lstsq(TALL, b)[0]).all()
    with pytest.raises(LinAlgError, match="NaN"):
        la.lstsq(TALL * b[:, None], np.ones(4))
