"""LAPACK's SVD recipe, relative accuracy, exchange with LAPACK, and the hard cases."""

import functools

import mpmath
import numpy as np
import pytest

from soldx import (
    BatchesPerBlock,
    Block,
    BlockDim,
    DescriptorError,
    FillMode,
    Function,
    Job,
    Pointers,
    Size,
    Storev,
    Vectors,
)

from ..references import svd as reference
from ..references.unitary import assert_near
from ..support import matrices as mx
from ..support.embedding import execute
from ..support.grid import describe
from ..support.running import (
    BACKEND,
    by_columns,
    fetched,
    one_of_each_kind,
    one_of_each_schedule,
    placed,
    run,
)

F32, F64, C64, C128 = mx.DTYPES


def by_plan(*solvers, plans=one_of_each_schedule):
    cases = [(solver, plan) for solver in solvers for plan in plans(solver)]
    names = [f"{plan.schedule.label} {solver}" for solver, plan in cases]
    return pytest.mark.parametrize(("solver", "plan"), cases, ids=names)


def fast_schedules(solver):
    return [plan for plan in one_of_each_schedule(solver) if plan.schedule.name != "general"]


def gesvd(m, n, dtype, *jobs):
    return describe("gesvd", (m, n), dtype, Job(*jobs or ["no_vectors"]))


def dense_types(rng, m, n, dtype):
    """LAPACK's, and some of deficient rank or at the ends of the range."""
    count, ulp, limits = min(m, n), 2 * mx.eps(dtype), np.finfo(dtype)
    even, clustered = np.linspace(1, ulp, count), np.r_[1, np.full(count - 1, ulp)]
    spectra = [even, np.geomspace(1, ulp, count), clustered, np.ones(count), np.arange(count) % 2]
    diagonal = [
        np.eye(m, count) * s * rng.choice([-1, 1], count) @ np.eye(count, n) for s in spectra
    ]
    left, right = (mx.orthonormal(rng, rows, count, dtype) for rows in (m, n))
    full = [left * s @ mx.adjoint(right) for s in spectra]
    graded = mx.gaussian(rng, (m, n), dtype) * np.geomspace(ulp**2, 1, n)
    scales = [limits.tiny, limits.tiny**0.5, limits.max**0.5, limits.max / (4 * max(m, n))]
    scaled = [float(scale) * a for scale in scales for a in (diagonal[3], full[0] * max(m, n))]
    plain = [np.zeros((m, n)), np.ones((m, n)), np.eye(m, n, 1), rng.uniform(-1, 1, (m, n))]
    return np.stack([*plain, *diagonal, *full, graded, *scaled]).astype(dtype)


SMALL = gesvd(3, 3, F64, "all_vectors"), gesvd(3, 3, F64)
LARGER = (
    gesvd(2, 2, F32, "all_vectors"),
    gesvd(4, 3, C64, "some_vectors", "overwrite_vectors"),
    gesvd(8, 8, F32),
    gesvd(13, 20, C128),
    gesvd(16, 16, F32, "overwrite_vectors", "all_vectors"),
    gesvd(10, 33, F64, "some_vectors", "all_vectors"),
)
DRIVERS = by_plan(
    *SMALL, *LARGER, plans=lambda s: one_of_each_schedule(s) if s in SMALL else fast_schedules(s)
)


@DRIVERS
def test_lapack_recipe(rng, solver, plan):
    a = dense_types(rng, solver.m_size, solver.n_size, solver.dtype)
    reference.assert_gesvd(solver._spec, a, run(solver, a, plan=plan))


@pytest.mark.parametrize(
    "solver",
    [gesvd(128, 128, F32), gesvd(96, 96, F32, "all_vectors"), gesvd(200, 190, F64)],
    ids=str,
)
def test_large_matrices(rng, solver):
    a = dense_types(rng, solver.m_size, solver.n_size, solver.dtype)[[3, 10]]
    reference.assert_gesvd(solver._spec, a, run(solver, a))


@DRIVERS
def test_a_bad_matrix_is_reported_and_leaves_its_neighbours_alone(rng, solver, plan):
    m, n = solver.m_size, solver.n_size
    a = mx.gaussian(rng, (6, m, n), solver.dtype)
    clean = run(solver, a, plan=plan)
    a[0, -1, -1], a[2, 0, -1], a[3], a[4] = np.nan, np.inf, np.eye(m, n), 0
    a[3, -1, 0] = np.nan
    result = run(solver, a, plan=plan)
    assert list(result.info != 0) == [True, False, True, True, False, False]
    assert np.isnan(result.s[[0, 2, 3]]).all() and not result.s[4].any()
    for name in ("s", "u", "vt"):
        if (found := getattr(result, name)) is not None:
            assert mx.same_bits(found[1::4], getattr(clean, name)[1::4])


@by_plan(*SMALL)
def test_zero_repeated_and_subnormal_values(solver, plan):
    zero_column = np.array([[0, 2, 0], [0, 1, 0], [0, 0, -4]])
    swap, tiny = [[0, -3, 0], [3, 0, 0], [0, 0, 3]], 2.0**-1070
    a = np.array(
        [zero_column, 3 * np.eye(3), swap, np.diag([3, -3, 3]), np.diag([2, -4, 1]) * tiny]
    )
    result = run(solver, a, plan=plan)
    expected = [[4, 5**0.5, 0], *[[3, 3, 3]] * 3, [4 * tiny, 2 * tiny, tiny]]
    np.testing.assert_allclose(result.s, expected, rtol=1e-15)
    reference.assert_gesvd(solver._spec, a, result)


def test_only_one_side_can_overwrite():
    with pytest.raises(DescriptorError, match="only one side"):
        Size(3) + Function("gesvd") + Job("overwrite_vectors")


@functools.cache
def bidiagonal_types(n, dtype):
    """Both diagonals, as n + (n - 1) interleaved entries."""
    rng, ulp, limits = np.random.default_rng(n), 2 * mx.eps(dtype), np.finfo(dtype)
    count = 2 * n - 1
    on_diagonal, graded = np.arange(count) % 2 == 0, np.geomspace(1, ulp**3, count)
    normal = rng.standard_normal(count)
    wilkinson = np.where(on_diagonal, np.abs(np.arange(count) / 2 % 7 - 3) + 1, 1)
    bands = [
        *(np.zeros(count), np.ones(count), 1.0 * on_diagonal, 1.0 * ~on_diagonal, normal),
        *(graded, graded[::-1], np.minimum(graded, graded[::-1]), np.maximum(graded, graded[::-1])),
        *(np.where(on_diagonal, 1, small) for small in (3 * ulp, 10 * ulp, ulp**0.5, 2)),
        *(np.where(np.arange(count) == at, 0, normal) for at in (0, n - 1, n, count - 1)),
        *(wilkinson, np.where(np.arange(count) % 14 == 13, ulp**0.5, wilkinson)),
        *(normal * float(scale) for scale in (limits.tiny / ulp, limits.max / 16)),
        np.where(on_diagonal, np.geomspace(limits.max / 4, 1e-30, count), 1e-31),
        *(ulp ** rng.uniform(-2, 2, count) for _ in range(4)),
    ]
    return np.array(bands, dtype)


def values_below(band, x):
    """Counts them exactly enough, by Sturm's sequence for the Golub-Kahan matrix."""
    with mpmath.workprec(200):
        pivot, negatives = -mpmath.mpf(x), 1
        for entry in band:
            pivot = -x - mpmath.mpf(float(entry)) ** 2 / pivot or x * mpmath.mpf(2) ** -190
            negatives += pivot < 0
    return negatives - (len(band) + 1) // 2


def assert_relatively_accurate(band, values):
    """All but those so near to underflow that they have no digits to keep."""
    count, eps = len(values), mx.eps(values.dtype)
    slack = mpmath.mpf(64 * count * eps)
    floor = float(np.finfo(values.dtype).tiny) / eps * min(1, float(np.abs(band).max()) or 1)
    for index, value in enumerate(map(float, values[::-1])):
        with mpmath.workprec(200):
            low, high = value * (1 - slack) - floor, value * (1 + slack) + floor
        assert high == 0 or values_below(band, high) > index, (band, index)
        assert low <= 0 or values_below(band, low) <= index, (band, index)


BIDIAGONAL = by_plan(
    describe("bdsvd", (2,), F32),
    describe("bdsvd", (8,), F64),
    describe("bdsvd", (40,), F32),
    describe("bdsvd", (3,), F64, Job("all_vectors")),
    describe("bdsvd", (21,), F32, Job("all_vectors")),
)


@BIDIAGONAL
def test_small_values_have_high_relative_accuracy(solver, plan):
    bands = bidiagonal_types(solver.m_size, solver.dtype.type)
    d, e = bands[:, ::2], bands[:, 1::2]
    result = run(solver, d, e, plan=plan)
    assert not result.info.any()
    reference.assert_svd(reference.bidiagonal(d, e), result.d, result.u, result.vt)
    for band, values in zip(bands, result.d, strict=True):
        assert_relatively_accurate(band, values)


@pytest.mark.parametrize(("n", "dtype"), [(3, F32), (24, F32), (9, F64)])
def test_dqds_takes_usual_matrices_and_leaves_split_ones_to_the_qr_iteration(rng, n, dtype):
    solver = describe("bdsvd", (n,), dtype)
    plans = {plan.schedule.name: plan for plan in one_of_each_schedule(solver)}
    bands = mx.gaussian(rng, (2, 12, 2 * n - 1), dtype)
    bands[:, 4:8] *= (2.0 ** rng.integers(-6, 7, (4, 2 * n - 1))).astype(dtype)
    bands[:, 8:] = np.resize([1, 0], 2 * n - 1) + bands[:, 8:] * mx.eps(dtype) ** 0.6
    bands[1, :, 1] = 0
    d, e = bands[..., ::2], bands[..., 1::2]
    fast, serial = (run(solver, d, e, plan=plans[name]) for name in ("dqds", "serial"))
    assert not fast.info.any() and not fast.e.any()
    assert mx.same_bits(fast.d[1], serial.d[1]) and (fast.d[0] != serial.d[0]).mean() > 0.2
    for band, values in zip(bands[0], fast.d[0], strict=True):
        assert_relatively_accurate(band, values)


@pytest.mark.host
def test_dqds_stays_in_registers():
    solver = describe("bdsvd", (16,), F32)
    assert solver.plan.schedule.name == "dqds" and solver.resources().stack == 0


def test_the_check_of_relative_accuracy_agrees_with_mpmaths_svd():
    band = bidiagonal_types(5, F64)[6]
    with mpmath.workdps(100):
        b = mpmath.matrix(reference.bidiagonal([band[::2]], [band[1::2]])[0].tolist())
        values = np.array([float(x) for x in mpmath.svd_r(b, compute_uv=False)])
    assert_relatively_accurate(band, values)
    with pytest.raises(AssertionError):
        assert_relatively_accurate(band, values * [1, 1, 1, 1, 1 + 1e-12])


@pytest.mark.parametrize("dtype", [F32, F64])
def test_long_bidiagonals_converge(dtype):
    bands = bidiagonal_types(200, dtype)
    d, e = bands[:, ::2], bands[:, 1::2]
    result = run(describe("bdsvd", (200,), dtype), d, e)
    assert not result.info.any()
    reference.assert_svd(reference.bidiagonal(d, e), result.d)


@pytest.mark.parametrize(("n", "dtype"), [(32, F32), (24, F64)])
def test_execute_gives_the_same_bits_in_every_lane(rng, n, dtype):
    solver = describe("bdsvd", (n,), dtype)
    d, e = mx.gaussian(rng, (32, n), dtype), mx.gaussian(rng, (32, n - 1), dtype)
    result = execute(solver + Block(BlockDim(32), BatchesPerBlock(32)), d, e)
    reference.assert_svd(reference.bidiagonal(d, e), result.d)
    twice = execute(solver + Block(BlockDim(32), BatchesPerBlock(32)), d[::-1], e[::-1])
    assert mx.same_bits(twice.d[::-1], result.d)


@by_plan(describe("bdsqr", (3,), C128, FillMode("lower"), Vectors(3, 3, 3)))
def test_bdsqr_ends_on_inf_and_clears_the_sign_of_zero(solver, plan):
    d = np.array([[np.inf, 3, 5], [1, 3, 5], [-0.0, 2, -1], [1, 3, 5]])
    e = np.array([[2, 1], [2, np.nan], [0, 0], [2, 1]], float)
    identity = np.tile(np.eye(3, dtype=C128), (4, 1, 1))
    s, _, v, u, c, info = run(solver, d, e, identity, identity, identity, plan=plan)
    assert list(info) == [3, 3, 0, 0]
    assert mx.same_bits(s[2], np.array([2.0, 1, 0]))
    reference.assert_svd(reference.bidiagonal(d[2:], e[2:], lower=True), s[2:], u[2:], v[2:])
    np.testing.assert_allclose(c[2:], mx.adjoint(u[2:]), atol=1e-15)


REDUCTIONS = by_plan(
    describe("gebrd", (5, 4), F32), describe("gebrd", (18, 21), C128), plans=one_of_each_kind
)


@REDUCTIONS
def test_reduction_by_lapacks_recipe(rng, solver, plan):
    a = dense_types(rng, solver.m_size, solver.n_size, solver.dtype)
    reference.assert_reduces(a, run(solver, a, plan=plan))


@REDUCTIONS
def test_the_entries_of_a_reduction_are_lapacks(rng, solver, plan):
    m, n = solver.m_size, solver.n_size
    a = np.stack([mx.gaussian(rng, (m, n), solver.dtype), np.eye(m, n, dtype=solver.dtype)])
    expected = zip(*map(reference.lapack_gebrd, a), strict=True)
    for found, lapacks in zip(run(solver, a, plan=plan), expected, strict=True):
        assert_near(found, lapacks, m * n)


@pytest.mark.parametrize("as_pointers", [False, True])
@pytest.mark.parametrize(("m", "n"), [(7, 5), (5, 7)])
def test_gebrd_with_strided_outputs(rng, m, n, as_pointers):
    """rocSOLVER's strided and pointer forms, with gaps between the problems of every operand."""
    a = mx.gaussian(rng, (4, m, n), F64)
    padded = placed(by_columns(np.pad(a, ((0, 0), (0, 2), (0, 1)), constant_values=np.nan)))
    separate = [placed(by_columns(one)) for one in a]
    matrices = Pointers(separate) if as_pointers else padded[:, :m, :n]
    room = placed(np.full((4, 4, 9), np.nan))
    lengths = 5, 4, 5, 5
    vectors = [room[i, :, :length] for i, length in enumerate(lengths)]
    out = matrices, *vectors
    result = describe("gebrd", (m, n), F64)(matrices, overwrite=True, out=out, backend=BACKEND)
    packed = np.stack([fetched(matrix) for matrix in matrices])
    reference.assert_reduces(a, result._make([packed, *map(fetched, vectors)]))
    assert np.isnan(fetched(room)).sum() == room.size - 4 * sum(lengths)
    assert np.isnan(fetched(padded)).sum() == padded.size - a.size


def test_the_parts_compose_to_an_svd(rng):
    m, n = 9, 6
    a = mx.gaussian(rng, (2, m, n), C128)
    packed, d, e, tauq, taup = run(describe("gebrd", (m, n), C128), a)
    q = run(describe("ungbr", (m, n, n), C128), packed, tauq).a
    pt = run(describe("ungbr", (n, n, m), C128, Storev("row_wise")), packed[:, :n], taup).a
    result = run(describe("bdsqr", (n,), C128, Vectors(n, m)), d, e, pt, q)
    reference.assert_svd(a, result.d, result.u, result.v)
