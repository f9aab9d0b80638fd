"""LAPACK's SY recipe, exchange with LAPACK, and the hard cases: lasyf, sytrf, sytrs and sysv."""

import numpy as np
import pytest

from soldx import DescriptorError, FillMode

from ..references.indefinite import assert_factors, completed, lapack_sytrf, symmetric
from ..support import lapack
from ..support import matrices as mx
from ..support.grid import describe
from ..support.running import kind_of, one_of_each_kind, one_of_each_schedule, run


def shared_types(rng, n, dtype):
    """Q S Q^T has S's singular values, and complex symmetric matrices have no other form."""
    matrices = []
    for kind in mx.SHARED_TYPES:
        definite = mx.wide(mx.lapack_matrix(rng, kind, n, n, dtype, hermitian=True))
        scale = np.abs(definite).max()
        values = np.linalg.eigvalsh((definite / scale).astype(np.complex128)) * scale
        q = np.eye(n) if kind == "diagonal" else mx.orthonormal(rng, n, n, dtype)
        matrices.append((q * values * rng.choice([-1, 1], n)) @ q.T)
    pairs = np.diag(mx.gaussian(rng, n - 1, dtype) * (np.arange(n - 1) % 2 == 0), 1)
    matrices.append(pairs + pairs.T + np.eye(n) / 100)
    return completed(np.array(matrices, dtype), "lower").astype(dtype)


@pytest.mark.parametrize(
    ("n", "k", "dtype", "fill"),
    [
        (2, 1, np.complex128, "upper"),
        (3, 2, np.float64, "lower"),
        (10, 15, np.complex64, "lower"),
        (50, 1, np.float32, "upper"),
    ],
)
def test_lapack_recipe(rng, n, k, dtype, fill):
    a = shared_types(rng, n, dtype)
    truth = mx.gaussian(rng, (len(a), n, k), dtype)
    b = (mx.wide(a) @ truth).astype(dtype)
    factors, ipiv, x, info = run(describe("sysv", (n, n, k), dtype, FillMode(fill)), a, b)
    assert not info.any()
    assert_factors(a, factors, ipiv, fill)
    mx.assert_solves(mx.wide(a), x, b)
    scaled = (mx.wide(a) / mx.norm(mx.wide(a))[:, None, None]).astype(np.complex128)
    mx.assert_small(x - truth, mx.norm(truth) * np.linalg.cond(scaled, 1).real, dtype)


def each_schedule(name, size):
    solvers = [
        describe(name, size, np.float64, FillMode("lower")),
        describe(name, size, np.complex128, FillMode("upper")),
    ]
    return [
        pytest.param(solver, plan, id=f"{solver.fill_mode}-{plan.schedule.name}")
        for solver in solvers
        for plan in one_of_each_schedule(solver)
    ]


SYSV = each_schedule("sysv", (41, 41, 2))


def system(rng, solver, batch):
    n, dtype = solver.m_size, solver.dtype
    return symmetric(rng, batch, n, dtype), mx.gaussian(rng, (batch, n, solver.k_size), dtype)


@pytest.mark.parametrize(("solver", "plan"), SYSV)
def test_factors_are_lapacks(rng, solver, plan):
    n, k, fill = solver.m_size, solver.k_size, solver.fill_mode
    a, b = system(rng, solver, 4)
    a[1, np.arange(n), np.arange(n)] = 0
    a[2] = np.eye(n)  # with exact ties in the column that is searched first
    first = 0 if fill == "lower" else n - 1
    a[2, first, [5, 9, 30]] = a[2, [5, 9, 30], first] = 4
    factors, ipiv, x, _ = run(solver, a, b, plan=plan)
    expected, expected_ipiv, _ = lapack_sytrf(a, fill)
    assert (ipiv < 0).any() and (ipiv > 0).any()
    np.testing.assert_array_equal(ipiv, expected_ipiv)
    np.testing.assert_allclose(factors, expected, atol=1e-9)

    theirs, info = lapack.fortran(b[0]), np.zeros((), np.int32)
    own = lapack.fortran(factors[0])
    lapack.call("sytrs", a.dtype, fill[0], n, k, own, n, ipiv[0], theirs, n, info)
    np.testing.assert_allclose(theirs, x[0], atol=1e-10)


@pytest.mark.parametrize(("fill", "dtype"), [("lower", np.complex128), ("upper", np.float64)])
def test_problems_that_share_a_warp_take_their_own_pivots(rng, fill, dtype):
    solver = describe("sytrf", (n := 11,), dtype, FillMode(fill))
    (plan,) = (p for p in one_of_each_kind(solver) if kind_of(p) == ("registers", "lanes"))
    a = symmetric(rng, 21, n, dtype)
    a[1] += 30 * np.eye(n)
    a[2, np.arange(n), np.arange(n)] = a[3, 4] = a[3, :, 4] = a[4] = 0
    a[5] = np.eye(n)
    a[5, [0, -1], 3:7] = a[5, 3:7, [0, -1]] = 4
    expected, expected_ipiv, expected_info = lapack_sytrf(a, fill)
    a[0, 5, 5] = np.nan
    factors, ipiv, info = run(solver, a, plan=plan)
    np.testing.assert_array_equal(ipiv[1:], expected_ipiv[1:])
    np.testing.assert_array_equal(info[1:], expected_info[1:])
    np.testing.assert_allclose(factors[1:], expected[1:], atol=1e-11)
    assert np.isnan(factors[0]).any() and set(abs(ipiv[0])) <= set(range(1, n + 1))


@pytest.mark.parametrize(("solver", "plan"), each_schedule("lasyf", (41, 41, 19)))
def test_lasyf_stops_where_lapack_does(rng, solver, plan):
    n, nb, fill = solver.m_size, solver.k_size, solver.fill_mode
    a = symmetric(rng, 12, n, solver.dtype)
    result = run(solver, a, plan=plan)
    assert set(result.kb) == {nb - 1, nb}
    for matrix, *own in zip(a, *result, strict=True):
        kb, factors, ipiv = np.zeros((), np.int32), lapack.fortran(matrix), np.zeros(n, np.int32)
        w, info = np.zeros((n, nb), a.dtype, order="F"), np.zeros((), np.int32)
        lapack.call("lasyf", a.dtype, fill[0], n, nb, kb, factors, n, ipiv, w, n, info)
        for found, expected in zip(own, (kb, factors, ipiv, info), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize(("solver", "plan"), SYSV)
def test_singular_problems_among_good_ones(rng, solver, plan):
    n, fill = solver.m_size, solver.fill_mode
    a, b = system(rng, solver, 6)
    clean = run(solver, a, b, plan=plan)
    for matrix, zeroed in zip(a, [0, n // 2, n - 1, np.s_[n // 2 :], np.s_[:]], strict=False):
        matrix[zeroed] = matrix[:, zeroed] = 0
    factors, ipiv, x, info = run(solver, a, b, plan=plan)
    assert info[:5].all()
    np.testing.assert_array_equal(info, lapack_sytrf(a, fill)[2])
    assert_factors(a, factors, ipiv, fill)
    assert mx.same_bits(x[:5], b[:5]) and mx.same_bits(x[5], clean.b[5])


@pytest.mark.parametrize(("solver", "plan"), SYSV)
def test_nan_and_inf_show_and_pivots_stay_in_range(rng, solver, plan):
    n = solver.m_size
    places = [(0, 0), (n - 1, n - 1), (n - 1, 0), (20, 19)]
    a, b = system(rng, solver, 2 * len(places))
    for matrix, (i, j), value in zip(a, places * 2, np.repeat([np.nan, np.inf], 4), strict=True):
        matrix[i, j] = matrix[j, i] = value
    factors, ipiv, _, info = run(solver, a, b, plan=plan)
    assert info[:4].all()
    assert np.all((np.abs(ipiv) >= 1) & (np.abs(ipiv) <= n))
    assert not np.isfinite(mx.triangle(factors, solver.fill_mode)).all(axis=(1, 2)).any()


@pytest.mark.parametrize(("solver", "plan"), SYSV)
def test_subnormal_and_huge_pivots(solver, plan):
    n = solver.m_size
    pattern = np.fliplr(np.eye(n)) + np.diag(np.arange(n) == n // 2)
    scales = np.array([2.0**-1060, 2.0**1020])[:, None, None]
    truth = np.arange(2.0 * n).reshape(n, 2) % 3 + 1
    a, b = ((scales * v).astype(solver.dtype) for v in (pattern, pattern @ truth))
    result = run(solver, a, b, plan=plan)
    assert not result.info.any()
    np.testing.assert_array_equal(result.b, [truth, truth])


def test_hard_cases_of_order_three():
    tiny = 2.0**-1030
    a = np.stack([np.diag([2, -3, np.nan]), tiny * np.array([[0, 4, 1], [4, 0, 2], [1, 2, 0]])])
    kb, factors, ipiv, info = run(describe("lasyf", (3, 3, 3), np.float64), a)
    assert (list(kb), list(info), ipiv.tolist()) == ([3, 3], [3, 0], [[1, 2, 3], [-2, -2, 3]])
    np.testing.assert_array_equal(factors[0], a[0])
    assert list(factors[1, 2]) == [0.5, 0.25, -tiny]


@pytest.mark.parametrize("fill", ["lower", "upper"])
def test_pivots_that_sytrf_cannot_give_spoil_their_problem(fill):
    limits, rows = np.iinfo(np.int32), [1, 2, 3, 4, 5]
    strays = [0, 2, 3, 4, 5], [1, 2, 6, 4, 5], [1, 2, 3, 4, limits.max], [limits.min] * 2 + rows[2:]
    halves = [1, 2, 3, 4, -5], [-1, 2, 3, 4, 5], [1, -3, -3, -3, 5], [1, -2, -3, 4, 5]
    ipiv = np.int32([rows, *strays, *halves, [1, -3, -3, 4, 5]])
    solver = describe("sytrs", (5, 5, 1), np.float64, FillMode(fill))
    (x,) = run(solver, np.ones((5, 5)) + np.eye(5), ipiv, np.ones((5, 1)))
    assert np.isnan(x[1:-1]).all() and np.isfinite(x[[0, -1]]).all()


def test_lasyf_needs_room_for_a_pair():
    with pytest.raises(DescriptorError, match="nb must be at least 2"):
        describe("lasyf", (5,), np.float64)
