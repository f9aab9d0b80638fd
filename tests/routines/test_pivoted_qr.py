"""LAPACK's QR recipe, exchange with LAPACK, and the hard cases, for geqp3."""

import numpy as np
import pytest
import scipy.linalg

from ..references.pivoted_qr import assert_pivoted_factors
from ..support import matrices as mx
from ..support.grid import describe
from ..support.running import kind_of, one_of_each_kind, run


@pytest.mark.parametrize(
    ("m", "n", "dtype"),
    [(2, 3, np.complex128), (10, 50, np.float32), (50, 10, np.complex64), (50, 50, np.float64)],
)
def test_lapack_recipe(rng, m, n, dtype):
    shared = [mx.lapack_matrix(rng, t, m, n, dtype) for t in mx.SHARED_TYPES]
    a = np.stack([*shared, np.triu(shared[1]), np.tril(shared[1]), 0 * shared[1]])
    assert_pivoted_factors(a, run(describe("geqp3", (m, n), dtype), a))


M, N = 40, 35
SOLVER = describe("geqp3", (M, N), np.complex128)
each_plan = pytest.mark.parametrize("plan", one_of_each_kind(SOLVER), ids=lambda p: kind_of(p)[1])


@each_plan
def test_entries_are_lapacks(rng, plan):
    a = np.stack([mx.gaussian(rng, (M, N), np.complex128), np.eye(M, N) * (np.arange(N) % 3 + 1)])
    for matrix, *found in zip(a, *run(SOLVER, a, plan=plan), strict=True):
        for own, expected in zip(found, scipy.linalg.lapack.zgeqp3(matrix), strict=False):
            np.testing.assert_allclose(own, expected, atol=1e-12)


@each_plan
def test_rank_shows_at_any_scale(rng, plan):
    """Downdating alone would lose the second group of singular values in its own rounding."""
    values = np.concatenate([np.ones(5), np.full(5, 1e-10), np.zeros(N - 10)])
    one = (mx.orthonormal(rng, M, N, complex) * values) @ mx.orthonormal(rng, N, N, complex)
    scales = np.array([1, 2.0**-900, 2.0**1000])
    a = scales[:, None, None] * one
    result = run(SOLVER, a, plan=plan)
    assert_pivoted_factors(a, result)
    diagonal = np.abs(np.diagonal(result.a, axis1=1, axis2=2)) / scales[:, None]
    assert list((diagonal > 1e-5).sum(axis=1)) == [5] * 3
    assert list((diagonal > 1e-13).sum(axis=1)) == [10] * 3


@each_plan
def test_nan_and_inf_come_first_and_leave_a_permutation(rng, plan):
    a = mx.gaussian(rng, (3, M, N), np.complex128)
    clean = run(SOLVER, a, plan=plan)
    a[0, 7, 20], a[2, 30, 33] = np.nan, np.inf
    packed, jpvt, _ = run(SOLVER, a, plan=plan)
    assert np.all(np.sort(jpvt) == np.arange(1, N + 1))
    assert list(jpvt[::2, 0]) == [21, 34] and not np.isfinite(packed[::2, 0, 0]).any()
    assert mx.same_bits(packed[1], clean.a[1])


@pytest.mark.parametrize(("m", "n", "kind"), [(6, 9, "lanes"), (7, 5, "thread")])
def test_problems_that_share_a_warp_go_their_own_ways(rng, m, n, kind):
    """Some tie, some need their norms afresh, and some leave the range that a tile takes."""
    solver = describe("geqp3", (m, n), np.float32)
    (plan,) = (p for p in one_of_each_kind(solver) if kind_of(p) == ("registers", kind))
    a = mx.gaussian(rng, (9, m, n), np.float32)
    alone = run(solver, a[:1], plan=plan)
    a[1], a[2], a[3] = np.eye(m, n) * (np.arange(n) % 2 + 1), 0, a[3] * 1e-30
    a[4] = a[4, :, :1] + a[4] / 1000
    a[5] *= 10.0 ** (-4 * rng.permutation(n))
    a[6], a[6, 0, 0], a[6, 1, 3] = 0, 1, 1e-30  # whose square is no more than a zero column's
    a[7] *= 1e30
    result = run(solver, a, plan=plan)
    assert_pivoted_factors(a, result)
    assert mx.same_bits(result.a[:1], alone.a)
    assert result.jpvt.tolist() == [[*scipy.linalg.lapack.sgeqp3(one)[1]] for one in a]
