"""LAPACK's QR recipe and the hard cases, for geqrf, gelqf, geqlf and gels."""

from dataclasses import replace

import numpy as np
import pytest

from soldx import SM, Arrangement, BlockDim, BlocksPerCluster, Cluster, TransposeMode
from soldx._plan.candidates import candidates

from ..references.qr import REFERENCES, assert_factors, assert_fits
from ..support import lapack
from ..support import matrices as mx
from ..support.embedding import execute
from ..support.grid import describe
from ..support.running import request_of, run


def plan_like(solver, start):
    return next(p for p in candidates(request_of(solver)) if p.label.startswith(start))


def recipe(rng, m, n, dtype):
    """LAPACK's eight types."""
    shared = [mx.lapack_matrix(rng, kind, m, n, dtype) for kind in mx.SHARED_TYPES]
    mild = shared[1] + 2 * np.eye(m, n, dtype=dtype)
    return np.stack([*shared, np.triu(mild), np.tril(mild)])


def by_lapack(name, a):
    (m, n), packed, info = a.shape, lapack.fortran(a), np.zeros((), np.int32)
    tau, work = np.empty(min(m, n), a.dtype), np.empty(m + n, a.dtype)
    lapack.call(name, a.dtype, m, n, packed, m, tau, work, m + n, info)
    assert info == 0
    return packed, tau


def assert_agrees_with_lapack(name, a, packed, tau):
    for found, expected in zip((packed, tau), by_lapack(name, a), strict=True):
        np.testing.assert_allclose(
            found, expected, rtol=0, atol=300 * max(a.shape) * mx.eps(a.dtype)
        )


@pytest.mark.parametrize(
    ("name", "m", "n", "dtype"),
    [
        ("geqrf", 1, 1, np.complex64),
        ("geqrf", 2, 3, np.float32),
        ("geqrf", 10, 10, np.float64),
        ("geqrf", 50, 10, np.complex128),
        ("geqrf", 50, 50, np.float32),
        ("gelqf", 5, 10, np.complex64),
        ("gelqf", 10, 3, np.float64),
        ("geqlf", 10, 5, np.complex128),
        ("geqlf", 3, 50, np.float32),
    ],
)
def test_lapack_recipe(rng, name, m, n, dtype):
    solver, a = describe(name, (m, n), dtype), recipe(rng, m, n, dtype)
    result = run(solver, a)
    REFERENCES[name].verify(solver._spec, [a], result)
    for well_conditioned in 0, 1, 6:
        assert_agrees_with_lapack(name, *(x[well_conditioned] for x in (a, *result)))


@pytest.mark.parametrize(
    ("m", "n", "k", "dtype", "transpose"),
    [
        (2, 1, 1, np.float32, "non_transposed"),
        (10, 5, 2, np.complex64, "non_transposed"),
        (10, 5, 2, np.complex128, "transposed"),
        (5, 5, 1, np.float64, "transposed"),
        (3, 10, 15, np.complex64, "transposed"),
        (5, 10, 1, np.complex128, "conj_transposed"),
        (10, 50, 2, np.float32, "non_transposed"),
        (50, 50, 15, np.float64, "non_transposed"),
    ],
)
def test_lapack_recipe_for_least_squares(rng, m, n, k, dtype, transpose):
    solver, a = (
        describe("gels", (m, n, k), dtype, TransposeMode(transpose)),
        recipe(rng, m, n, dtype),
    )
    _, b = REFERENCES["gels"].make(solver._spec, rng, len(a))
    b *= np.abs(a).max(axis=(1, 2), keepdims=True)
    result = run(solver, a, b)
    REFERENCES["gels"].verify(solver._spec, [a, b], result)

    mild = mx.applied(a[1], transpose)
    expected = np.linalg.lstsq(mild, b[1, : len(mild)])[0]
    mx.assert_small(
        result.b[1, : len(expected)] - expected, max(m, n) * mx.norm(b[1, : len(mild)]), dtype
    )


FACTORISATIONS = [
    pytest.param(solver, plan_like(solver, start), id=f"{start} {solver}")
    for size, dtype, start in [
        ((6, 5), np.float32, "registers(p=1, q=1)"),
        ((13, 9), np.float32, "registers(p=2, q=4)"),
        ((9, 9), np.complex64, "registers(p=4, q=2)"),
        ((20, 27), np.float64, "registers(p=8, q=8)"),
        ((40, 37), np.float32, "blocked(width=32, p=8, team=64)"),
        ((20, 18), np.complex128, "blocked(width=8, p=0, team=32)"),
        ((9, 7), np.float32, "general(team=64)"),
        ((130, 19), np.float32, "cluster(blocks=2"),
    ]
    for solver in [describe("geqrf", size, dtype)]
]
each_factorisation = pytest.mark.parametrize(("solver", "plan"), FACTORISATIONS)


def sample(rng, solver):
    return mx.gaussian(rng, (solver.m_size, solver.n_size), solver._spec.dtype)


@each_factorisation
def test_columns_of_any_size(rng, solver, plan):
    """Scaling a column by a power of two scales that column of R, and changes nothing else."""
    base = np.round(sample(rng, solver) * 64) / 64
    limits, n = np.finfo(base.dtype), solver.n_size
    exponents = np.linspace(limits.minexp + 8, limits.maxexp - 8, 11).astype(int)
    mixed = [rng.choice(exponents, n), np.where(np.arange(n) == n - 1, exponents[0], 0)]
    scales = np.ldexp(limits.dtype.type(1), [*np.repeat(exponents[:, None], n, 1), *mixed])[:, None]
    packed, tau = run(solver, base * scales, plan=plan)
    for restored, factors in zip(np.triu(packed) / scales + np.tril(packed, -1), tau, strict=True):
        assert_agrees_with_lapack("geqrf", base, restored, factors)


@each_factorisation
def test_reflectors_at_the_ends_of_the_range(solver, plan):
    limits = np.finfo(solver._spec.dtype)
    units = np.array([limits.smallest_subnormal, 1, 2.0 ** (limits.maxexp - 3)], limits.dtype)
    a = np.zeros((3, solver.m_size, solver.n_size), solver._spec.dtype)
    a[:, 0, 0], a[:, -1, 0] = 3 * units, 4 * units
    packed, tau = run(solver, a, plan=plan)
    found = np.stack([packed[:, 0, 0].real / units, tau[:, 0], packed[:, -1, 0]], axis=1)
    np.testing.assert_allclose(found, [[-5, 1.6, 0.5]] * 3, rtol=4 * limits.eps)
    assert not tau[:, 1:].any() and not packed[:, :, 1:].any()


@each_factorisation
def test_tiny_rows_under_a_large_one(rng, solver, plan):
    base = sample(rng, solver)
    base[1:, 0] = 0
    tiny = np.finfo(base.dtype).tiny * 2**20
    a = np.stack([base, base])
    a[0, 1:] *= tiny
    a[1, -1, 0] = tiny  # whose square is 0, though LAPACK reflects
    packed, tau = run(solver, a, plan=plan)
    assert_factors(a[0, 1:, 1:], packed[0, 1:, 1:], tau[0, 1:])
    assert_agrees_with_lapack("geqrf", a[1], packed[1], tau[1])


@each_factorisation
def test_rank_deficient_matrices(rng, solver, plan):
    a = np.stack([sample(rng, solver) for _ in range(4)])
    a[0], a[1], a[2, :, 2], a[3] = 0, 1, 0, np.triu(a[3].real)
    packed, tau = run(solver, a, plan=plan)
    assert_factors(a, packed, tau)
    assert not tau[[0, 3]].any() and tau[2, 2] == 0
    assert np.array_equal(packed[[0, 3]], a[[0, 3]])


@each_factorisation
def test_bad_matrices_leave_their_neighbours_alone(rng, solver, plan):
    good = np.stack([sample(rng, solver) for _ in range(7)])
    a = good.copy()
    a[1, -1, 0], a[3, 0, -1], a[5, 2, 1] = np.nan, np.nan, np.inf
    mixed, alone = run(solver, a, plan=plan), run(solver, good[::2], plan=plan)
    assert all(mx.same_bits(x[::2], y) for x, y in zip(mixed, alone, strict=True))
    assert not np.isfinite(np.triu(mixed.a[1::2])).all(axis=(1, 2)).any()


def test_ordinary_data_stays_in_registers(rng):
    """A team that starts again gives the general schedule's bits, and is right but slow."""
    solver = describe("geqrf", (8, 8), np.float32)
    a = mx.gaussian(rng, (4, 8, 8), np.float32)
    a[1, :, 2], a[2, 1:, 0], a[3] = 0, 0, a[3] * 2.0**100
    fast, general = (
        run(solver, a, plan=plan_like(solver, start)).a
        for start in ("registers(p=4, q=8)", "general(team=32)")
    )
    same = [mx.same_bits(*pair) for pair in zip(fast, general, strict=True)]
    assert same == [False, False, False, True]


@pytest.mark.parametrize(
    ("size", "dtype", "start"),
    [
        ((12, 5, 2), np.float32, "registers(p=4, q=2)"),
        ((30, 17, 1), np.float64, "registers(p=8, q=8)"),
        ((5, 12, 1), np.float32, "registers(p=2, q=2)"),
        ((40, 20, 1), np.complex64, "blocked(width=16"),
    ],
)
def test_least_squares_over_the_whole_range(rng, size, dtype, start):
    (m, n, k), solver, limits = size, describe("gels", size, dtype), np.finfo(dtype)
    a, b = (np.round(3 * mx.gaussian(rng, shape, dtype)) for shape in ((m, n), (max(m, n), k)))
    low, high = limits.minexp - limits.nmant, limits.maxexp - 4
    exponents = np.array(
        [(0, 0), (low, low), (high, high), (0, high - 4), (low, low + 60), (70, 0)]
    )
    a_scale, b_scale = np.ldexp(limits.dtype.type(1), exponents.T)[..., None, None]
    solved = run(solver, a * a_scale, b * b_scale, plan=plan_like(solver, start)).b
    expected = np.linalg.lstsq(a, b[:m])[0]
    x = mx.wide(solved[:, :n]) * mx.wide(a_scale) / mx.wide(b_scale)
    mx.assert_small(x - expected, max(m, n) * mx.norm(expected), dtype)


def test_a_singular_problem_spoils_only_itself(rng):
    solver = describe("gels", (12, 5, 2), np.float32)
    a, b = REFERENCES["gels"].make(solver._spec, rng, 5)
    a[1, :, 3], b[3, 7, 1] = 0, np.nan
    result = run(solver, a, b, plan=plan_like(solver, "registers(p=4, q=2)"))
    assert_factors(a, result.a, result.tau)
    assert_fits(a[::2], b[::2], result.b[::2])
    assert_fits(a[3:4], b[3:4, :, :1], result.b[3:4, :, :1])
    assert not np.isfinite(result.b[1]).all() and np.isnan(result.b[3, :5, 1]).all()


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_blocked_without_tensor_cores(rng, dtype):
    solver = describe("geqrf", (37, 41), dtype)
    plan = plan_like(solver, "blocked(width=16")
    plain = plan_like(solver + SM(860), plan.label).schedule
    assert plain.tag != plan.schedule.tag
    (a,) = REFERENCES["geqrf"].make(solver._spec, rng, 2)
    assert_factors(a, *run(solver, a, plan=replace(plan, schedule=plain)))


@pytest.mark.parametrize(
    ("size", "dtype", "operators"),
    [
        ((2000, 8), np.float32, (BlocksPerCluster(8), BlockDim(64))),
        ((101, 90), np.float64, (BlocksPerCluster(4), BlockDim(96), Arrangement("row_major"))),
        ((21, 50), np.complex64, (BlocksPerCluster(3), BlockDim(10, 7))),
        ((5, 20), np.complex128, (BlocksPerCluster(4), BlockDim(32))),
        ((33, 17), np.float32, (BlocksPerCluster(1),)),
    ],
    ids=str,
)
def test_clusters(rng, size, dtype, operators):
    solver = describe("geqrf", size, dtype, Cluster(), *operators)
    (a,) = REFERENCES["geqrf"].make(solver._spec, rng, 2)
    result = execute(solver, a, extra_ld=1)
    assert_factors(a, *result)
    assert_agrees_with_lapack("geqrf", a[0], result.a[0], result.tau[0])
