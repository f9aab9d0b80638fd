"""stebz, stein and bdsvdx on hard matrices, against mpmath, and beside LAPACK."""

import mpmath
import numpy as np
import pytest
from scipy.linalg import lapack

from soldx import FillMode, Job, Order, Range, Thread
from soldx._plan.choose import choose_for_batch

from ..references.bisection import assert_bdsvdx, assert_stebz, assert_stein
from ..references.eigen import dense
from ..references.svd import bidiagonal
from ..support import matrices as mx
from ..support.clusters import tridiagonal_families
from ..support.embedding import execute
from ..support.grid import describe
from ..support.running import kind_of, one_of_each_kind, request_of, run

F32, F64 = np.float32, np.float64
VECTORS = Job("all_vectors")


def call(name, d, e, *rest, operators=(), **values):
    """On a batch, or on one matrix as a batch of one."""
    d, e = (np.array(x, getattr(d, "dtype", F64), ndmin=2) for x in (d, e))
    return run(describe(name, d.shape[-1:], d.dtype, *operators), d, e, *rest, **values)


def stein_after(found, d, e, **how):
    return call("stein", d, e, found.nev, found.w, found.iblock, found.isplit, **how)


def plan_with(kind, solver):
    return next(plan for plan in one_of_each_kind(solver) if kind_of(plan)[1] == kind)


FAMILY_CASES = pytest.mark.parametrize(
    ("n", "dtype", "kind"),
    [(3, F32, "thread"), (20, F64, "warp"), (50, F64, "thread"), (200, F32, "thread")],
)


@FAMILY_CASES
@pytest.mark.usefixtures("optimised")
def test_eigenpairs_of_hard_matrices(rng, n, dtype, kind):
    d, e = tridiagonal_families(rng, n, dtype)
    stebz, stein = (describe(name, (n,), dtype) for name in ("stebz", "stein"))
    found = run(stebz, d, e, plan=plan_with(kind, stebz))
    assert_stebz(stebz._spec, d, e, found, {})
    assert_stein(d, e, found.nev, found.w, stein_after(found, d, e, plan=plan_with(kind, stein)))


@FAMILY_CASES
@pytest.mark.usefixtures("optimised")
def test_singular_triplets_of_hard_matrices(rng, n, dtype, kind):
    d, e = (band[:: 1 + n // 100] for band in tridiagonal_families(rng, n, dtype))
    solver = describe("bdsvdx", (n,), dtype, VECTORS)
    assert_bdsvdx(solver._spec, d, e, run(solver, d, e, plan=plan_with(kind, solver)), {})


@pytest.mark.parametrize("name", ["stebz", "bdsvdx"])
def test_every_selection_gives_the_bits_of_the_whole_spectrum(rng, name):
    d, e = tridiagonal_families(rng, 11, F32)

    def spectra(kind, **values):
        result = call(name, d, e, operators=[Range(kind)], **values)
        found = result.w if name == "stebz" else result.s
        return [list(row[:count]) for row, count in zip(found, result[0], strict=True)]

    whole = spectra("all")
    for il, iu in (1, 1), (3, 8), (11, 11):
        assert spectra("index", il=il, iu=iu) == [row[il - 1 : iu] for row in whole]
    for vl, vu in (0, 1), (1, np.inf), (2.0**-30, 2.0**-10), (2.0**126, 2.0**127):
        closed = vu if name == "stebz" else vl
        expected = [[x for x in row if vl < x < vu or x == closed] for row in whole]
        assert spectra("value", vl=vl, vu=vu) == expected


def assert_relatively_accurate(found, matrices, oracle):
    """For every value that is not near underflow."""
    limits = np.finfo(found.dtype)
    for values, a in zip(found, matrices, strict=True):
        with mpmath.workdps(400):
            exact = np.sort([float(x) for x in oracle(mpmath.matrix(a.astype(float).tolist()))])
        floor = limits.tiny * (np.abs(a).max() if found.dtype == F64 else 1)
        np.testing.assert_allclose(np.sort(values), exact, 4 * len(a) * limits.eps, float(floor))


@pytest.mark.parametrize("dtype", [F32, F64])
def test_small_eigenvalues_are_relatively_accurate(rng, dtype):
    n, ulp = 8, float(np.finfo(dtype).eps)
    graded = np.geomspace(1, ulp**4, n)
    d = np.array([graded, graded[::-1], rng.permutation(graded) * rng.choice([-1, 1], n)])
    e = np.sqrt(np.abs(d[:, 1:] * d[:, :-1])) * rng.uniform(-0.4, 0.4, (3, n - 1))
    d, e = np.r_[d, d / ulp**3, 0 * d], np.r_[e, e / ulp**3, e]
    d, e = d.astype(dtype), e.astype(dtype)
    found = call("stebz", d, e).w
    assert_relatively_accurate(found, dense(d, e), lambda a: mpmath.eigsy(a, eigvals_only=True))


@pytest.mark.parametrize("dtype", [F32, F64])
def test_small_singular_values_are_relatively_accurate(rng, dtype):
    n, ulp = 8, float(np.finfo(dtype).eps)
    d, e = ulp ** rng.uniform(-2, 2, (2, 12, n)) * rng.choice([-1, 1], (2, 12, n))
    d[0], e[0] = ulp**0.5, 1  # one tiny value, which no entry shows
    d, e = d.astype(dtype), e[:, 1:].astype(dtype)
    found = call("bdsvdx", d, e).s
    assert_relatively_accurate(found, bidiagonal(d, e), lambda a: mpmath.svd_r(a, compute_uv=False))


def test_single_precision_gives_the_least_number_that_is_not_below_each_eigenvalue(rng):
    d, e = (rng.standard_normal((400, length)).astype(F32) for length in (8, 7))
    found, exact = call("stebz", d, e).w, np.linalg.eigvalsh(dense(d, e).astype(F64))
    assert np.all(found >= exact - 1e-14) and np.all(np.nextafter(found, -np.inf) < exact + 1e-14)


def test_blocks_keep_their_own_scales():
    d, e = [2e300, 2e300, 2e-300, 2e-300], [1e300, 0, 1e-300]
    found = call("stebz", d, e)
    np.testing.assert_allclose(found.w[0], [1e-300, 3e-300, 1e300, 3e300], rtol=1e-15)
    assert list(found.iblock[0]) == [2, 2, 1, 1] and list(found.isplit[0]) == [2, 4, 0, 0]
    np.testing.assert_allclose(np.abs(stein_after(found, d, e).z[0, 2:, :2]), 0.5**0.5)


def test_a_value_that_overflows_is_infinite():
    huge = np.finfo(F64).max
    found = call("stebz", [[huge] * 4, [-huge] * 4], [[huge, 0, 0]] * 2).w
    assert list(found[0, 1:]) == [huge, huge, np.inf] and found[1, 0] == -np.inf
    assert call("bdsvdx", [huge] * 4, [huge] * 3).s[0, 0] == np.inf


def test_ties_at_the_edge_of_a_range():
    d, e = [3, 3, 3, 3], [1, 0, 1]
    by_index = call("stebz", d, e, operators=[Range("index")], il=2, iu=3)
    assert list(by_index.w[0]) == [2, 4, 0, 0] and list(by_index.iblock[0]) == [2, 1, 0, 0]
    by_value = call("stebz", d, e, operators=[Range("value")], vl=2, vu=4)
    assert list(by_value.w[0]) == [4, 4, 0, 0] and by_value.nev == 2


def test_singular_values_are_selected_from_a_half_open_range_and_zero_is_exact():
    d, e = [[-0.0, 2, -2, 3], [1, 0, 4, 4]], [[0, 0, 0], [1, 3, 3]]
    found = call("bdsvdx", d, e, operators=[Range("value")], vl=0, vu=3)
    assert list(found.nsv) == [3, 2] and mx.same_bits(found.s[0], np.array([2.0, 2, 0, 0]))
    np.testing.assert_allclose(found.s[1], [2**0.5, 0, 0, 0], rtol=1e-15)


def test_abstol(rng):
    d, e = rng.standard_normal((3, 8)), rng.standard_normal((3, 7))
    exact = call("stebz", d, e).w
    rough = call("stebz", d, e, abstol=1e-6)
    assert 1e-9 < np.abs(rough.w - exact).max() <= 1e-6
    assert_stein(d, e, rough.nev, exact, stein_after(rough, d, e))
    mx.assert_small(
        (call("stebz", d, e, abstol=-1).w - exact)[:, None], mx.norm(dense(d, e)), F64, 3
    )


def test_gaps_just_past_lapacks_cluster_threshold():
    d, e = np.array([[1, 0.004, 0.002, 0.0005]]), np.full((1, 3), 1e-4)
    found = call("stebz", d, e)
    assert_stein(d, e, found.nev, found.w, stein_after(found, d, e))


def test_a_cluster_in_a_later_block():
    d, e = np.array([[9.0, 8, 7, 1, 1, 1, 1, 1]]), np.array([[0.5, 0.5, 0, *[1e-13] * 4]])
    found = call("stebz", d, e, operators=[Range("index"), Order("blocks")], il=1, iu=5)
    expected = 1 + 2e-13 * np.cos(np.arange(5, 0, -1) * np.pi / 6)
    np.testing.assert_allclose(found.w[0, :5], expected, rtol=3e-16)
    vectors = stein_after(found, d, e)
    assert_stein(d, e, found.nev, found.w, vectors)
    assert not vectors.z[0, :3].any()


def test_results_can_be_exchanged_with_lapack(rng):
    d, e = rng.standard_normal(8), rng.standard_normal(7) * (np.arange(7) != 4)
    count, w, iblock, isplit, _ = lapack.dstebz(d, e, 0, 0, 0, 0, 0, 0, "B")
    ours = call("stebz", d, e, operators=[Range("index"), Order("blocks")], il=1, iu=8)
    np.testing.assert_allclose(ours.w[0], w, atol=1e-14)
    assert list(ours.iblock[0]) == list(iblock) and list(ours.isplit[0, :2]) == list(isplit[:2])
    theirs, _ = lapack.dstein(d, e, ours.w[0], ours.iblock[0], ours.isplit[0])
    z = call("stein", d, e, np.int32(count), w, iblock, isplit).z[0]
    np.testing.assert_allclose(z, theirs, atol=1e-12)


def test_input_that_is_not_finite_fails_alone():
    d, e = np.tile([1.0, 2, 3, 4], (4, 1)), np.ones((4, 3))
    good = call("stebz", d, e)
    d[0, 3], d[2, 0], e[3, 1] = np.nan, np.inf, -np.inf
    values = call("stebz", d, e)
    assert list(values.info) == [1, 0, 1, 1] and list(values.nev) == [0, 4, 0, 0]
    assert mx.same_bits(values.w[1], good.w[1])
    vectors = stein_after(good, d, e)
    assert list(vectors.info) == [4, 0, 4, 4] and list(vectors.ifail[0]) == [1, 2, 3, 4]
    assert list(stein_after(values, d, e).info) == [1, 0, 1, 1]
    triplets = call("bdsvdx", d, e, operators=[VECTORS, FillMode("lower")])
    assert list(triplets.info) == [9, 0, 9, 9] and list(triplets.nsv) == [0, 4, 0, 0]


def test_stein_takes_eigenvalues_in_any_order():
    d, e = np.array([[2.0, 2, 2, 2], [1, 1, 1, 1]]), np.array([[1.0, 1, 1], [1e-9, 1e-12, 1e-9]])
    found = call("stebz", d, e)
    found.w[:] = found.w[:, [2, 0, 3, 1]]
    result = stein_after(found, d, e)
    assert not result.info.any()
    for diagonal, beside, w, z in zip(d, e, found.w, result.z, strict=True):
        t = np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
        np.testing.assert_allclose(t @ z, z * w, atol=1e-14)
        np.testing.assert_allclose(z.T @ z, np.eye(4), atol=1e-14)


def test_stein_lists_the_vectors_that_it_cannot_find():
    d, e = np.tile([2.0, 2, 5, 7], (5, 1)), np.tile([1.0, 0, 1], (5, 1))
    found = call("stebz", d, e)
    found.w[0, 0] = 2  # midway between its block's values
    found.w[1, 3] = np.nan
    found.iblock[2, [0, 2]] = -1, 99
    found.isplit[3, 1] = 1000
    found.nev[4] = 1000
    result = stein_after(found, d, e)
    assert result.ifail[0, 0] == 1 and list(result.info[1:]) == [1, 2, 2, 0]
    assert result.ifail[1:].tolist() == [[4, 0, 0, 0], [1, 3, 0, 0], [3, 4, 0, 0], [0, 0, 0, 0]]


def test_execute_stays_in_bounds_for_a_range_that_a_batched_call_refuses(rng):
    solver = describe("stebz", (4,), F64, Range("index"))
    d, e = rng.standard_normal((2, 4)), rng.standard_normal((2, 3))
    assert list(execute(solver + Thread(), d, e, il=-5, iu=9).nev) == [4, 4]
    with pytest.raises(ValueError, match=r"il=-5, iu=9, abstol=0: it needs 1 <= il <= iu <= n"):
        solver(d, e, il=-5, iu=9)


@pytest.mark.parametrize(("vl", "vu"), [(2, 2), (np.nan, 1), (-1, 1)])
def test_a_bad_value_range_is_refused(vl, vu):
    with pytest.raises(ValueError, match="it needs vl"):
        call("bdsvdx", [1, 2], [3], operators=[Range("value")], vl=vl, vu=vu)


@pytest.mark.host
def test_a_thread_takes_a_whole_problem_only_in_a_large_batch():
    request = request_of(describe("stebz", (16,), F32))
    assert [choose_for_batch(request, batch).schedule.team for batch in (10, 10**6)] == [32, 1]
