"""LAPACK's GE recipe, exchange with LAPACK, and the hard cases, for the LU family."""

import numpy as np
import pytest
import scipy.linalg

from soldx import Arrangement, BlockDim, BlocksPerCluster, Cluster, TileSize, TransposeMode
from soldx._drivers import Driver
from soldx._drivers.driver import Way
from soldx._plan.candidates import candidates

from ..references.lu import REFERENCES, assert_factors, dominant, general
from ..support import matrices as mx
from ..support.embedding import execute
from ..support.grid import describe
from ..support.running import by_columns, request_of, run

GETRF, GETRS, GESV = (f"{name}_partial_pivot" for name in ("getrf", "getrs", "gesv"))
TRANSPOSES = ("non_transposed", "transposed", "conj_transposed")


def plan_of(solver, schedule, by_rows=True):
    plans = candidates(request_of(solver, by_rows))
    return next(plan for plan in plans if plan.schedule.label.startswith(schedule))


def lapack_getrf(a):
    """The factors, the interchanges counted from 1, and `info`."""
    getrf = scipy.linalg.get_lapack_funcs("getrf", dtype=a.dtype)
    factors, ipiv, info = map(np.array, zip(*map(getrf, a), strict=True))
    return factors, (ipiv + 1).astype(np.int32), info


def regular_types(rng, m, n, dtype):
    shared = [mx.lapack_matrix(rng, kind, m, n, dtype) for kind in mx.SHARED_TYPES]
    mild = dominant(rng, 1, m, n, dtype)[0]
    return np.stack([*shared, np.triu(mild), np.tril(mild)])


@pytest.mark.parametrize(
    ("m", "n", "dtype"),
    [(1, 3, np.float32), (5, 1, np.complex64), (10, 50, np.float64), (50, 10, np.complex128)],
)
def test_lapack_recipe_for_rectangles(rng, m, n, dtype):
    steps = min(m, n)
    zeroed = general(rng, 3, m, n, dtype)
    zeroed[0, :, 0] = zeroed[1, :, steps - 1] = zeroed[2, :, steps // 2 :] = 0
    a = np.concatenate([regular_types(rng, m, n, dtype), zeroed])
    factors, ipiv, info = run(describe(GETRF, (m, n), dtype), a)
    assert info.tolist() == [0] * 8 + [1, steps, steps // 2 + 1]
    assert_factors(a, factors, ipiv)


@pytest.mark.parametrize(
    ("n", "k", "dtype", "transpose"),
    [
        (2, 2, np.complex128, "transposed"),
        (3, 15, np.float64, "non_transposed"),
        (5, 1, np.complex64, "conj_transposed"),
        (10, 2, np.float32, "non_transposed"),
        (50, 1, np.float64, "non_transposed"),
        (50, 15, np.float32, "transposed"),
    ],
)
def test_lapack_recipe_for_solves(rng, n, k, dtype, transpose):
    a = regular_types(rng, n, n, dtype)
    system, truth = mx.applied(mx.wide(a), transpose), mx.gaussian(rng, (len(a), n, k), dtype)
    b = (system @ truth).astype(dtype)
    gesv, getrs = (describe(f, (n, n, k), dtype, TransposeMode(transpose)) for f in (GESV, GETRS))
    result = run(gesv, a, b)
    REFERENCES[GESV].verify(gesv._spec, (a, b), result)

    (x,) = run(getrs, result.a, result.ipiv, b)
    mx.assert_solves(system, x, b)
    scaled = (system / mx.norm(system)[:, None, None]).astype(np.complex128)
    for solution in x, result.b:
        mx.assert_small(solution - truth, mx.norm(truth) * np.linalg.cond(scaled, 1).real, dtype)


@pytest.mark.parametrize("transpose", TRANSPOSES)
def test_factors_are_exchanged_with_lapack_both_ways(rng, transpose):
    n, dtype = 9, np.complex128
    a, b = general(rng, 4, n, n, dtype), general(rng, 4, n, 2, dtype)
    system = mx.applied(mx.wide(a), transpose)
    getrs = describe(GETRS, (n, n, 2), dtype, TransposeMode(transpose))
    mx.assert_solves(system, run(getrs, *lapack_getrf(a)[:2], b).b, b)

    factors, ipiv, _ = run(describe(GETRF, (n,), dtype), a)
    solved = [
        scipy.linalg.lu_solve((own, pivots - 1), sides, TRANSPOSES.index(transpose))
        for own, pivots, sides in zip(factors, ipiv, b, strict=True)
    ]
    mx.assert_solves(system, np.array(solved), b)


def tied(rng, n, dtype):
    """Shuffled Hadamard blocks: searches meet several largest entries, and arithmetic is exact."""
    blocks = [scipy.linalg.hadamard(order) for order in [4] * (n // 4) + [2] * (n % 4 // 2)]
    a = scipy.linalg.block_diag(*blocks, np.eye(n % 2))
    return a[rng.permutation(n)].astype(dtype)


def hard_batch(rng, n, dtype):
    limits = np.finfo(dtype)
    plain = general(rng, 1, n, n, dtype)[0]
    batch = {name: plain.copy() for name in ("plain", "near_tie", "zero_column", "nan", "inf")}
    batch["near_tie"][[1, n - 1], 0] = 64, -np.nextafter(limits.dtype.type(64), limits.max)
    batch["zero_column"][:, n - 2] = 0
    batch["nan"][n - 1, 0] = np.nan
    batch["inf"][1, n - 1] = np.inf
    permuted = np.eye(n, dtype=dtype)
    permuted[1:, 0] = 0.5
    permuted = permuted[rng.permutation(n)]
    return batch | {
        "ties": tied(rng, n, dtype),
        "all_two": np.full((n, n), 2, dtype),
        "all_nan": np.full((n, n), np.nan, dtype),
        "unscaled": permuted,
        "subnormal": permuted * (limits.tiny / 64),
        "near_overflow": permuted * limits.dtype.type(2) ** (limits.maxexp - 1),
    }


@pytest.mark.parametrize(
    ("n", "dtype", "schedule"),
    [
        (3, np.float32, "registers(p=1, q=1)"),
        (6, np.float64, "registers(p=1, q=1)"),
        (11, np.float64, "registers(p=4, q=1)"),
        (11, np.complex64, "shared_row(p=8, q=1)"),
        (14, np.float32, "registers(p=16, q=1)"),
        (19, np.float64, "shared_row(p=32, q=1)"),
        (11, np.complex64, "grid(p=4, q=2)"),
        (35, np.float64, "grid(p=8, q=8)"),
        (35, np.complex128, "registers(p=32, q=8)"),
        (70, np.float32, "registers(p=32, q=4)"),
        (70, np.float64, "blocked(width=16, height=32, team=64)"),
        (35, np.float64, "tapered(width=32, height=32, team=32)"),
        (35, np.float32, "led(width=16, height=16, team=32)"),
        (11, np.complex128, "general(team=64)"),
    ],
)
def test_hard_cases_in_one_batch(rng, n, dtype, schedule):
    inputs = hard_batch(rng, n, dtype)
    a = np.stack(list(inputs.values()))
    b = np.broadcast_to(general(rng, 1, n, 1, dtype), (len(a), n, 1))
    solver = describe(GESV, (n,), dtype)
    plan = plan_of(solver, schedule)
    together = run(solver, a, b, plan=plan)
    found = {name: together._make(x[i] for x in together) for i, name in enumerate(inputs)}

    assert np.all((together.ipiv > np.arange(n)) & (together.ipiv <= n))
    for name in "plain", "near_tie", "ties", "zero_column", "all_two":
        (factors,), (ipiv,), (info,) = lapack_getrf(inputs[name][None])
        assert found[name].info == info and found[name].ipiv.tolist() == ipiv.tolist(), name
        np.testing.assert_allclose(found[name].a, factors, atol=100 * n * n * mx.eps(dtype))
        if info:
            assert mx.same_bits(found[name].b, b[0])
        else:
            mx.assert_solves(mx.wide(inputs[name]), found[name].b, b[0])
    assert (found["zero_column"].info, found["all_two"].info) == (n - 1, 2)

    for name in "subnormal", "near_overflow":
        assert found[name].info == 0 and np.array_equal(found[name].ipiv, found["unscaled"].ipiv)
        assert np.array_equal(np.tril(found[name].a, -1), np.tril(found["unscaled"].a, -1)), name

    assert found["nan"].ipiv[0] == n and np.isnan(found["nan"].b).all()
    assert np.isnan(found["all_nan"].b).all()
    assert not np.isfinite(found["inf"].a[:, -1]).all()
    assert mx.same_bits(found["inf"].a[:, :-1], found["plain"].a[:, :-1])

    for forwards, backwards in zip(together, run(solver, a[::-1], b, plan=plan), strict=True):
        assert np.array_equal(forwards, backwards[::-1], equal_nan=True)


@pytest.mark.parametrize(
    ("n", "dtype", "schedule"),
    [
        (12, np.float32, "registers(p=8, q=1)"),
        (36, np.float64, "registers(p=32, q=4)"),
        (36, np.float32, "blocked(width=16, height=16, team=64)"),
    ],
)
def test_what_comes_before_a_failure_is_right_without_pivoting(rng, n, dtype, schedule):
    k = n - 3
    a = np.repeat(dominant(rng, 1, n, n, dtype), 3, axis=0)
    a[1, k, : k + 1] = 0
    a[2, k, k + 1] = np.nan
    solver = describe("getrf_no_pivot", (n,), dtype)
    factors, info = run(solver, a, plan=plan_of(solver, schedule))
    assert info.tolist() == [0, k + 1, 0]
    assert_factors(a[:1], factors[:1])
    assert all(mx.same_bits(spoilt[:k], factors[0, :k]) for spoilt in factors[1:])
    assert np.isnan(factors[2, k:, k + 1]).all()


@pytest.mark.parametrize(
    ("n", "transpose", "schedule"),
    [
        (6, TRANSPOSES[0], "slabs(p=2"),
        (40, TRANSPOSES[1], "general(team=64"),
        (70, "transposed", ""),
    ],
)
def test_an_interchange_that_names_no_row_spoils_its_problem(rng, n, transpose, schedule):
    solver = describe(GETRS, (n, n, 2), np.float64, TransposeMode(transpose))
    plan = plan_of(solver, schedule) if schedule else Driver(Way("halves"))
    factors, ipiv, b = REFERENCES[GETRS].make(solver._spec, rng, 6)
    (clean,) = run(solver, factors, ipiv, b, plan=plan)
    ipiv[1, 0], ipiv[2, -1], ipiv[3, 2], ipiv[4, 3] = 0, n + 1, -(2**31), 2**31 - 1
    (x,) = run(solver, factors, ipiv, b, plan=plan)
    assert np.isnan(x[1:5]).all() and mx.same_bits(x[[0, 5]], clean[[0, 5]])


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_modified_lu_recovers_lapacks_reflectors(rng, dtype):
    geqrf, orgqr = scipy.linalg.get_lapack_funcs(("geqrf", "orgqr"), dtype=dtype)
    reflectors, tau, *_ = geqrf(mx.gaussian(rng, (20, 6), dtype))
    flips = np.array([1, -1, -1, 1, -1, 1], dtype)
    q = orgqr(reflectors, tau)[0] * flips
    factors, s = run(describe("modified_lu", (20, 6), dtype), q)
    tolerance = 100 * mx.eps(dtype)
    assert np.array_equal(s, flips)
    np.testing.assert_allclose(np.tril(factors, -1), np.tril(reflectors, -1), atol=tolerance)
    np.testing.assert_allclose(-factors.diagonal() * s, tau, atol=tolerance)


@pytest.mark.parametrize(
    ("size", "dtype", "schedule", "by_rows"),
    [
        ((75, 75), np.float32, "blocked(width=32, height=32, team=96)", False),
        ((40, 90), np.complex128, "blocked(width=16, height=16, team=64)", True),
        ((9, 70), np.float64, "blocked(width=16, height=32, team=128)", False),
        ((43, 21), np.float32, "grid(p=16, q=2)", True),
        ((13, 30), np.float64, "grid(p=4, q=2)", False),
        ((1100, 19), np.float64, "tall_panels(width=16, height=16, team=256)", False),
    ],
    ids=str,
)
def test_rectangles_have_lapacks_pivots(rng, size, dtype, schedule, by_rows):
    a = general(rng, 2, *size, dtype)
    a[1, :, min(size) - 2] = 0
    solver = describe(GETRF, size, dtype)
    plan = plan_of(solver, schedule, by_rows)
    factors, ipiv, info = run(solver, a if by_rows else by_columns(a), plan=plan)
    assert_factors(a, factors, ipiv)
    assert info.tolist() == [0, min(size) - 1] and np.array_equal(ipiv, lapack_getrf(a)[1])


@pytest.mark.parametrize(
    ("n", "k", "dtype", "schedule", "by_rows"),
    [
        (45, 2, np.float64, "blocked(width=16, height=32, team=64)", True),
        (37, 2, np.complex64, "tapered(width=16, height=16, team=32)", False),
        (70, 1, np.float32, "tapered(width=32, height=32, team=64, cap=96)", False),
        (45, 3, np.float32, "blocked(width=16, height=16, team=32)", False),
        (67, 1, np.float32, "led(width=32, height=32, team=32)", True),
        (13, 31, np.float32, "grid(p=4, q=2)", True),
    ],
)
def test_a_zero_pivot_in_the_last_panel_leaves_the_sides(rng, n, k, dtype, schedule, by_rows):
    a, b = general(rng, 3, n, n, dtype), general(rng, 3, n, k, dtype)
    a[1, :, -1] = 0
    solver = describe(GESV, (n, n, k), dtype)
    laid = [x if by_rows else by_columns(x) for x in (a, b)]
    result = run(solver, *laid, plan=plan_of(solver, schedule, by_rows), overwrite=True)
    assert result.info.tolist() == [0, n, 0] and mx.same_bits(result.b[1], b[1])
    mx.assert_solves(mx.wide(a[::2]), result.b[::2], b[::2])


@pytest.mark.parametrize(
    ("size", "dtype", "operators"),
    [
        ((90, 70), np.float64, (BlocksPerCluster(3), TileSize(20), BlockDim(70))),
        ((37, 100), np.complex64, (BlocksPerCluster(4), Arrangement("row_major"), BlockDim(64))),
    ],
    ids=str,
)
def test_factoring_across_a_cluster(rng, size, dtype, operators):
    solver = describe(GETRF, size, dtype, Cluster(), *operators)
    a = general(rng, 2, *size, dtype)
    a[1, :, 33] = 0
    factors, ipiv, info = execute(solver, a, extra_ld=1)
    assert_factors(a, factors, ipiv)
    assert info.tolist() == [0, 34] and np.array_equal(ipiv, lapack_getrf(a)[1])


@pytest.mark.parametrize(
    ("size", "dtype", "transpose", "call"),
    [
        ((50, 50, 1), np.float32, "non_transposed", run),
        ((45, 45, 7), np.complex128, "conj_transposed", execute),
    ],
    ids=["batched", "execute"],
)
def test_solving_across_a_cluster(rng, size, dtype, transpose, call):
    cluster = Cluster(BlocksPerCluster(3), TileSize(12), BlockDim(64))
    solver = describe(GESV, size, dtype, TransposeMode(transpose), cluster)
    a, b = REFERENCES[GESV].make(solver._spec, rng, 2)
    a[1, :, 40] = 0
    result = call(solver, a, b)
    REFERENCES[GESV].verify(solver._spec, [a[:1], b[:1]], result._make(x[:1] for x in result))
    assert result.info[1] == 41 and mx.same_bits(result.b[1], b[1])


@pytest.mark.gpu
@pytest.mark.parametrize("n", [16, 32, 96, 200])
def test_copies_of_one_problem_have_the_same_bits(rng, n):
    a = np.repeat(general(rng, 1, n, n, np.float32), 40_000_000 // (n * n), axis=0)
    for output in run(describe(GESV, (n,), np.float32), a, np.ones(a.shape[:2], np.float32)):
        assert np.all(output == output[0])
