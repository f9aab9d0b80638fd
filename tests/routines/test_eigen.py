"""Hermitian eigenproblems: LAPACK's recipe, exchange with LAPACK, and the hard cases."""

import math

import mpmath
import numpy as np
import pytest

from soldx import EigType, FillMode, Job
from soldx._plan.candidates import candidates

from ..references.eigen import assert_decomposes, dense, lapack_hetrd
from ..support import grid, lapack
from ..support import matrices as mx
from ..support.running import FULL, request_of, run
from ..support.spectra import hard_tridiagonals, sep_matrices

F32, F64, C64, C128 = mx.DTYPES
VALUES, IN_PLACE, SEPARATE = Job("no_vectors"), Job("overwrite_vectors"), Job("all_vectors")
MULTIPLY = Job("multiply_vectors")


def planned(name, n, dtype, job, label):
    """A function that runs the routine by the first plan whose label starts so."""
    solver = grid.describe(name, (n,), dtype, *[job] * (name not in ("sterf", "hetrd")))
    plan = next(p for p in candidates(request_of(solver)) if p.label.startswith(label))
    return lambda *inputs: run(solver, *inputs, plan=plan)


def assert_keeps_failures_apart(solve, inputs, clean):
    """NaN and Inf are reported, and change no bit of another problem."""
    spoilt = [a.copy() for a in inputs]
    first, last = spoilt[0], spoilt[-1] if spoilt[-1].size else spoilt[0]
    first[1].flat[0], first[3].flat[-1] = np.nan, -np.inf
    corner = (-1, 0)[: last.ndim - 1]
    last[4][corner], last[6][corner] = np.nan, np.inf
    result = solve(*(a[:9] for a in spoilt))
    assert np.flatnonzero(result.info).tolist() == [1, 3, 4, 6]
    good = np.flatnonzero(result.info == 0)
    for field in {"w", "d", "v", "c"} & {*result._fields}:
        if getattr(result, field) is not None:
            assert mx.same_bits(getattr(result, field)[good], getattr(clean, field)[good])


@pytest.mark.parametrize(
    ("n", "dtype", "job", "label"),
    [
        (1, F32, IN_PLACE, "thread("),
        (2, F32, IN_PLACE, "thread("),
        (2, C128, IN_PLACE, "thread("),
        (3, F64, IN_PLACE, "thread("),
        (8, C64, IN_PLACE, "thread("),
        (17, F32, VALUES, "thread("),
        (5, C128, IN_PLACE, "rows(team=2,"),
        (20, F32, IN_PLACE, "rows(team=8,"),
        (20, F64, VALUES, "rows(team=8,"),
        (20, F64, VALUES, "rows_bisection(team=8,"),
        (35, C64, VALUES, "rows_bisection(team=32,"),
        (20, F32, VALUES, "rows_then_lanes(team=8,"),
        (17, F64, VALUES, "tile_then_lanes(p=4, q=2)"),
        (41, C64, VALUES, "tile_bisection(p=8, q=8)"),
        (45, C128, VALUES, "rows_then_lanes(team=64, held=32"),
        (35, F32, IN_PLACE, "rows(team=8,"),
        (70, F32, IN_PLACE, "rows(team=96,"),
        (45, C128, IN_PLACE, "long_rows"),
        (9, F64, IN_PLACE, "thread("),
        (13, F32, IN_PLACE, "thread_one_text"),
        (7, C128, IN_PLACE, "thread_one_text"),
        (35, C64, IN_PLACE, "long_rows(team=16,"),
        (11, C64, IN_PLACE, "rows(team=3,"),
        (19, F32, IN_PLACE, "rows(team=6,"),
        (20, F64, IN_PLACE, "long_rows(team=4,"),
        (23, F64, IN_PLACE, "long_rows(team=5,"),
        (33, F64, IN_PLACE, "long_rows(team=10,"),
        (45, C128, VALUES, "rows_bisection(team=64, held=32"),
        (20, C64, IN_PLACE, "general(team=32)"),
        (200, F32, IN_PLACE, "general(team=1)"),
    ],
)
def test_heev_by_lapacks_recipe(n, dtype, job, label):
    rng, solve = grid.rng_for(n, label), planned("heev", n, dtype, job, label)
    a = sep_matrices(rng, n, dtype)
    if n <= 20:
        a = np.concatenate([a, dense(*hard_tridiagonals(rng, n, a.real.dtype)).astype(dtype)])
    else:
        a = a[:: 1 + n // 40]
    result = solve(a)
    assert not result.info.any()
    assert_decomposes(mx.wide(a), result.w, result.a if job == IN_PLACE else None)
    if n <= 45:
        assert_keeps_failures_apart(solve, [a], result)


@pytest.mark.parametrize(
    ("name", "n", "dtype", "job", "label"),
    [
        ("sterf", 2, F64, VALUES, "general(team=1)"),
        ("sterf", 200, F32, VALUES, "general(team=1)"),
        ("sterf", 40, F64, VALUES, "general(team=32)"),
        ("steqr", 2, F64, SEPARATE, "general(team=1)"),
        ("steqr", 100, F32, SEPARATE, "general(team=1)"),
        ("steqr", 35, C128, SEPARATE, "general(team=32)"),
        ("steqr", 8, F32, SEPARATE, "thread_one_text"),
        ("steqr", 19, F64, SEPARATE, "long_band(team=4,"),
        ("htev", 3, F32, SEPARATE, "thread("),
        ("htev", 8, F64, SEPARATE, "thread_one_text"),
        ("htev", 16, F64, VALUES, "thread("),
        ("htev", 25, F64, VALUES, "thread("),
        ("htev", 64, F32, VALUES, "thread("),
        ("htev", 200, F32, VALUES, "in_place"),
        ("htev", 77, F64, VALUES, "in_place"),
        ("htev", 130, F32, VALUES, "bisection(team=32)"),
        ("htev", 49, F64, VALUES, "bisection(team=8)"),
        ("htev", 21, F32, SEPARATE, "band(team=4)"),
        ("htev", 42, C64, SEPARATE, "band(team=64)"),
    ],
)
def test_hard_tridiagonals(name, n, dtype, job, label):
    solve = planned(name, n, dtype, job, label)
    d, e = hard_tridiagonals(grid.rng_for(n, label), n, np.finfo(dtype).dtype)
    result = solve(d, e)
    assert not result.info.any() and not result.e.any()
    assert_decomposes(dense(d, e), result.d, result[2] if job == SEPARATE else None)
    assert_keeps_failures_apart(solve, [d, e], result)


@pytest.mark.parametrize(
    ("name", "n", "dtype", "job", "label"),
    [
        ("heev", 35, F32, IN_PLACE, "rows(team=8,"),
        ("heev", 33, F64, IN_PLACE, "long_rows(team=10,"),
        ("heev", 45, C128, IN_PLACE, "long_rows"),
        ("htev", 42, C64, SEPARATE, "band(team=64)"),
        ("htev", 32, F64, MULTIPLY, "band(team=32)"),
        ("steqr", 32, F64, SEPARATE, "long_band"),
        ("steqr", 32, F64, MULTIPLY, "long_band"),
    ],
)
def test_vectors_that_converge_early_keep_their_length(rng, name, n, dtype, job, label):
    """One value dwarfs the rest, as at rank 1, so every sweep turns its vector by the same bits."""
    limits, solve = np.finfo(dtype), planned(name, n, dtype, job, label)
    rest = np.array([[limits.eps], [0.02]] * 6, limits.dtype)
    d, e = (mx.gaussian(rng, (12, k), limits.dtype) * rest for k in (n, n - 1))
    d[:, 0], e[:, 0] = rng.uniform(1, 2, 12), limits.eps**0.5
    length = 4 if job == MULTIPLY else 1
    given = [np.tile(length * np.eye(n, dtype=dtype), (12, 1, 1))] * (job == MULTIPLY)
    vectors = solve(dense(d, e).astype(dtype)).a if name == "heev" else solve(d, e, *given)[2]
    lengths = np.linalg.norm(mx.wide(vectors), axis=-2) / length
    assert np.abs(lengths**2 - 1).max() < n * limits.eps


@pytest.mark.parametrize(("dtype", "n"), [(F32, 2), (F64, 3)])
def test_subnormal_and_largest_entries(dtype, n):
    limits = np.finfo(dtype)
    scales = np.array([limits.smallest_subnormal, limits.tiny / 64, limits.max / 6], dtype)
    a = np.zeros((n, n), dtype)
    a[:2, :2] = [[3, 4], [4, -3]]
    result = planned("heev", n, dtype, IN_PLACE, "thread(")(a * scales[:, None, None])
    expected = np.tile(np.linalg.eigvalsh(a), (3, 1))
    np.testing.assert_allclose(result.w / scales[:, None], expected, rtol=4 * limits.eps)
    np.testing.assert_allclose(a @ result.a, result.a * expected[:, None], atol=20 * limits.eps)


def assert_relatively_accurate(d, e, found):
    with mpmath.workdps(80):
        matrices = (mpmath.matrix(t.astype(F64).tolist()) for t in dense(d, e))
        exact = [sorted(map(float, mpmath.eigsy(t, eigvals_only=True))) for t in matrices]
    np.testing.assert_allclose(found, exact, rtol=1e-13)


@pytest.mark.parametrize(
    ("name", "n", "job", "label"),
    [
        ("sterf", 12, VALUES, ""),
        ("steqr", 12, SEPARATE, "serial"),
        ("steqr", 12, SEPARATE, "band(team=4,"),
        ("steqr", 8, SEPARATE, "thread_one_text"),
    ],
)
def test_graded_matrices_keep_their_small_eigenvalues(name, n, job, label):
    """Graded either way; in blocks of opposite gradings and far scales; and above a cluster."""
    graded, half = 1e-3 ** np.arange(n), 1e-5 ** np.arange(n // 2)
    halves = np.r_[half, half[::-1]], np.r_[1e200 * half[::-1], 1e170 * half], np.r_[half, half**0]
    d = np.array([graded, graded[::-1], *halves])
    e = 0.3 * np.sqrt(d[:, 1:]) * np.sqrt(d[:, :-1])
    e[2:, n // 2 - 1], e[-1, n // 2 :] = 0, 1e-3
    assert_relatively_accurate(d, e, planned(name, n, F64, job, label)(d, e).d)


@pytest.mark.parametrize("label", ["general(team=1)", *["long_band"] * FULL])
def test_tiny_entries_of_vectors_give_gauss_hermite_weights(label):
    solve = planned("steqr", 100, F64, SEPARATE, label)
    result = solve(np.zeros(100), np.sqrt(np.arange(1, 100) / 2))
    moment = math.sqrt(math.pi) * np.sum(result.c[0] ** 2 * result.d**60)
    assert moment == pytest.approx(math.gamma(30.5), rel=1e-12)


@pytest.mark.parametrize(("fill", "dtype"), [("lower", C128), ("upper", C128), ("upper", F64)])
def test_reductions_match_lapack_entry_by_entry(fill, dtype):
    n, k = 9, 4
    a = mx.gaussian(grid.rng_for(fill), (2, n, n), dtype)
    a += mx.adjoint(a)
    result = run(grid.describe("hetrd", (n,), dtype, FillMode(fill)), a)
    for ours, theirs in zip(result, lapack_hetrd(a, fill), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)

    panel, w = lapack.fortran(a[0]), lapack.fortran(np.zeros((n, k), dtype))
    e, tau = np.zeros(n - 1), np.zeros(n - 1, dtype)
    lapack.call("latrd", dtype, fill[0].upper(), n, k, panel, n, e, tau, w, n)
    w = np.triu(w, k - n + 1) if fill == "upper" else np.tril(w, -1)  # the rest is its scratch
    result = run(grid.describe("latrd", (n, n, k), dtype, FillMode(fill)), a[0])
    for ours, theirs in zip(result, (panel, e, tau, w), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)


@pytest.mark.parametrize(("n", "label"), [(5, "thread("), (11, "tile(p=4, q=2)")])
def test_hetrd_keeps_each_block_at_its_own_scale_and_a_tridiagonal_as_it_is(n, label):
    rng, solve = grid.rng_for(label), planned("hetrd", n, F32, None, label)
    is_first = np.arange(n) < 2
    scales = np.where(is_first, 1e30, 1e-30) * np.equal.outer(is_first, is_first)
    blocks = mx.gaussian(rng, (n, n), F32) * scales
    a = np.array([blocks + blocks.T, np.diag(rng.standard_normal(n))], F32)
    a[1] += np.eye(n, k=-1, dtype=F32)
    for ours, theirs in zip(solve(a), lapack_hetrd(a, "lower"), strict=True):
        np.testing.assert_allclose(ours[0], theirs[0], rtol=2e-3)
        assert np.array_equal(ours[1], theirs[1])


@pytest.mark.parametrize(
    ("n", "job", "label"),
    [(4, IN_PLACE, "thread("), (9, IN_PLACE, "rows(team=4,"), (9, VALUES, "tile_then_lanes(p=4")],
)
def test_hegv_tells_its_failures_apart(n, job, label):
    solver = grid.describe("hegv", (n,), F64, job, EigType(1))
    plan = next(p for p in candidates(request_of(solver)) if p.label.startswith(label))
    a, b = np.tile(np.eye(n), (2, 5, 1, 1))
    a[1, 2, 0], b[2, 2, 2], b[3, 1, 1] = np.nan, -1, np.inf
    result = run(solver, a, 4 * b, plan=plan)
    assert result.info.tolist() == [0, n - 1, n + 3, n + 2, 0]
    assert np.all(result.w[[0, 4]] == 0.25)
    assert mx.same_bits(result.a[2:4], a[2:4])


@pytest.mark.host
@pytest.mark.parametrize(("dtype", "largest"), [(F32, 12), (F64, 10), (C64, 10), (C128, 7)])
def test_a_lone_thread_runs_hegv_in_shared_memory(dtype, largest):
    for n in range(6, largest + 1):
        plan = grid.describe("hegv", (n,), dtype, IN_PLACE).plan
        assert plan.schedule.team == 1
        assert {"a", "b"} <= {stage.name for stage in plan.stages}
