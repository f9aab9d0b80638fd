"""LAPACK's PO recipe and the hard cases, for potrf, potrs and posv."""

import numpy as np
import pytest
import scipy.linalg

from soldx import (
    Arrangement,
    BatchesPerBlock,
    Block,
    BlockDim,
    BlocksPerCluster,
    Cluster,
    FillMode,
    Function,
    Precision,
    Size,
    Thread,
    TileSize,
)
from soldx._backends import cuda

from ..references.cholesky import REFERENCES, definite
from ..support import matrices as mx
from ..support.embedding import execute
from ..support.grid import describe
from ..support.running import BACKEND, by_columns, fetched, one_of_each_schedule, placed, run

RECIPE = [
    (1, 1, np.float32, "lower"),
    (2, 2, np.complex128, "upper"),
    (3, 15, np.float64, "upper"),
    (5, 1, np.complex64, "lower"),
    (10, 2, np.float32, "upper"),
    (10, 15, np.complex64, "upper"),
    (50, 1, np.float64, "lower"),
    (50, 2, np.complex128, "lower"),
    (50, 15, np.float32, "lower"),
]


@pytest.mark.parametrize(("n", "k", "dtype", "fill"), RECIPE)
def test_lapack_recipe(rng, n, k, dtype, fill):
    full = np.stack(
        [mx.lapack_matrix(rng, t, n, n, dtype, hermitian=True) for t in mx.SHARED_TYPES]
    )
    truth = mx.gaussian(rng, (len(full), n, k), dtype)
    a, b = mx.with_nan_outside(full, fill), (mx.wide(full) @ truth).astype(dtype)
    posv = describe("posv", (n, n, k), dtype, FillMode(fill))
    result = run(posv, a, b)
    REFERENCES["posv"].verify(posv._spec, (a, b), result)

    factor, info = run(describe("potrf", (n,), dtype, FillMode(fill)), a)
    (x,) = run(describe("potrs", (n, n, k), dtype, FillMode(fill)), factor, b)
    assert not info.any()
    mx.assert_solves(mx.wide(full), x, b)
    scaled = (mx.wide(full) / mx.norm(mx.wide(full))[:, None, None]).astype(np.complex128)
    for solution in x, result.b:
        mx.assert_small(solution - truth, mx.norm(truth) * np.linalg.cond(scaled, 1).real, dtype)


def each_schedule(name, size, dtype):
    solver = describe(name, size, dtype)
    plans = one_of_each_schedule(solver)
    return [
        pytest.param(solver, plan, id=f"{name}-{size[0]}-{plan.schedule.name}") for plan in plans
    ]


SCHEDULES = [
    *each_schedule("potrf", (40,), np.float32),
    *each_schedule("potrf", (130,), np.float64),
]


@pytest.mark.parametrize(("solver", "plan"), SCHEDULES)
def test_info_names_the_first_bad_pivot_and_spares_the_rest(rng, solver, plan):
    n = solver.m_size
    good = definite(rng, 1, n, solver.dtype)[0]
    spoilers = [(0, 0.0), (n // 2, 0.0), (n - 1, 0.0), (33, np.nan), (5, -1.0), (17, -np.inf)]
    batch = np.stack([good] * (len(spoilers) + 2))
    for a, (i, value) in zip(batch[1:], spoilers, strict=False):
        a[i], a[:, i] = 0, 0
        a[i, i] = value
    factor, info = run(solver, batch, plan=plan)
    assert info.tolist() == [0, *(i + 1 for i, _ in spoilers), 0]
    assert mx.same_bits(factor[0], factor[-1])
    for found, (i, _) in zip(factor[1:], spoilers, strict=False):
        expected = np.tril(factor[0])[:, :i]
        expected[i] = 0
        np.testing.assert_array_equal(np.tril(found)[:, :i], expected)


@pytest.mark.parametrize(("solver", "plan"), SCHEDULES)
def test_pivots_over_the_whole_exponent_range(solver, plan):
    limits, n = np.finfo(solver.dtype), solver.m_size
    least = -(-limits.minexp + limits.nmant) // 2 + 1  # its square is subnormal
    roots = np.ldexp(1.0, np.linspace(least, limits.maxexp // 2 - 1, n).astype(int))
    batch = np.stack([np.diag(roots**2), np.diag(roots[::-1] ** 2)]).astype(solver.dtype)
    assert 0 < batch[0, 0, 0] < limits.tiny
    factor, info = run(solver, batch, plan=plan)
    assert not info.any()
    np.testing.assert_array_equal(factor, np.stack([np.diag(roots), np.diag(roots[::-1])]))


@pytest.mark.parametrize(("solver", "plan"), SCHEDULES)
def test_a_nan_below_the_diagonal_is_reported(rng, solver, plan):
    a = definite(rng, 2, solver.m_size, solver.dtype)
    a[1, 35, 2] = np.nan
    assert run(solver, a, plan=plan).info.tolist() == [0, 36]


@pytest.mark.parametrize(("solver", "plan"), each_schedule("posv", (20, 20, 3), np.float64))
def test_a_failure_leaves_b_and_a_nan_stays_in_its_column(rng, solver, plan):
    a, b = definite(rng, 3, 20, np.float64), rng.standard_normal((3, 20, 3))
    a[0, 7, 7], b[1, 4, 1] = -1, np.nan
    result = run(solver, a, b, plan=plan)
    assert result.info.tolist() == [8, 0, 0]
    assert mx.same_bits(result.b[0], b[0])
    assert np.isnan(result.b[1, :, 1]).all()
    mx.assert_solves(mx.wide(a[1:]), result.b[1:, :, ::2], b[1:, :, ::2])


@pytest.mark.parametrize("dtype", mx.DTYPES)
@pytest.mark.parametrize("fill", ["lower", "upper"])
def test_factors_match_lapacks(rng, dtype, fill):
    a = definite(rng, 2, 10, dtype)
    a[0] += 1j * np.eye(10, dtype=dtype) if np.iscomplexobj(a) else 0  # which LAPACK ignores
    factor, _ = run(describe("potrf", (10,), dtype, FillMode(fill)), a)
    (potrf,) = scipy.linalg.get_lapack_funcs(["potrf"], [a])
    expected = [potrf(one, lower=fill == "lower", clean=False)[0] for one in a]
    np.testing.assert_allclose(factor, expected, rtol=0, atol=100 * mx.eps(dtype))


EXECUTIONS = pytest.mark.parametrize(
    "execution", [(), (Thread(),), (Block(BlockDim(64)),)], ids=str
)


@EXECUTIONS
def test_semidefinite_among_good_ones(execution):
    batch = np.array([np.eye(2), [[4, 6], [6, 9]], np.eye(2)])
    factor, info = run(describe("potrf", (2,), np.float64, *execution), batch)
    assert info.tolist() == [0, 2, 0]
    np.testing.assert_array_equal(factor[::2], batch[::2])


@pytest.mark.parametrize(("dtype", "info"), [(np.float64, 0), (np.float32, 2)])
def test_definite_only_before_rounding(dtype, info):
    a = (2.0**26 * np.ones((2, 2)) + np.eye(2)).astype(dtype)
    assert run(describe("potrf", (2,), dtype), a).info == info


def test_an_infinite_pivot_is_carried_along():
    factor, info = run(describe("potrf", (2,), np.float64), np.array([[np.inf, 0], [1, 4]]))
    assert info == 0
    assert factor.tolist() == [[np.inf, 0], [0, 2]]


@EXECUTIONS
@pytest.mark.parametrize("order", [np.ascontiguousarray, by_columns])
def test_a_view_in_the_corner_of_a_larger_matrix(execution, order):
    whole = np.full((6, 6), np.nan)
    whole[:3, :3] = [[4, 2, 0], [2, 5, 2], [0, 2, 10]]
    array = placed(order(whole))
    describe("potrf", (3,), np.float64, *execution)(array[:3, :3], overwrite=True, backend=BACKEND)
    whole[:3, :3] = [[2, 2, 0], [1, 2, 2], [0, 1, 3]]
    np.testing.assert_array_equal(fetched(array), whole)


@EXECUTIONS
def test_several_right_hand_sides(execution):
    a, b = np.array([[4.0, 2], [2, 5]]), np.array([[12.0, 18, 24], [22, 29, 36]])
    result = run(describe("posv", (2, 2, 3), np.float64, *execution), a, b)
    assert result.b.tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("name", "size", "dtype", "threads", "problems"),
    [
        ("potrf", (32,), np.float64, (128,), 1),
        ("potrf", (9,), np.float32, (33,), 37),
        ("potrf", (128,), np.float32, (16, 8, 8), 1),
        ("potrf", (170,), np.float64, (250,), 1),
        ("posv", (24, 24, 1), np.complex64, (1, 1, 47), 2),
        ("posv", (96, 96, 2), np.float64, (32, 3), 2),
        ("potrs", (64, 64, 40), np.float32, (1000,), 1),
    ],
)
def test_unusual_blocks(rng, name, size, dtype, threads, problems):
    solver = describe(name, size, dtype, Block(BlockDim(*threads), BatchesPerBlock(problems)))
    reference = REFERENCES[name]
    inputs = reference.make(solver._spec, rng, 2 * problems)
    reference.verify(solver._spec, inputs, execute(solver, *inputs))
    inputs = [a[1:] for a in inputs]
    reference.verify(solver._spec, inputs, run(solver, *inputs))


@pytest.mark.parametrize(
    ("n", "dtype", "operators"),
    [
        (288, np.float64, (BlocksPerCluster(4), TileSize(96), BlockDim(128))),
        (
            250,
            np.float64,
            (
                BlocksPerCluster(4),
                TileSize(64),
                BlockDim(256),
                FillMode("upper"),
                Arrangement("row_major"),
            ),
        ),
        (40, np.complex64, (BlocksPerCluster(1), BlockDim(10, 5))),
        (70, np.complex128, (BlocksPerCluster(3), TileSize(33), FillMode("upper"))),
        (90, np.float32, (BlocksPerCluster(16), TileSize(17), BlockDim(32))),
        (6, np.float32, (TileSize(1), BlockDim(32), Arrangement("row_major"))),
    ],
    ids=str,
)
def test_clusters(rng, n, dtype, operators):
    solver = describe("potrf", (n,), dtype, Cluster(), *operators)
    (a,) = REFERENCES["potrf"].make(solver._spec, rng, 2)
    a[1, n - 2, n - 2] = -1
    for result in execute(solver, a, extra_ld=1), run(solver, a):
        REFERENCES["potrf"].verify(solver._spec, [a[:1]], result._make(x[:1] for x in result))
        assert result.info[1] == n - 1


@pytest.mark.parametrize(
    ("size", "dtype", "operators"),
    [
        ((100, 100, 1), np.float64, (BlocksPerCluster(3), TileSize(32))),
        ((45, 45, 11), np.complex64, (TileSize(20), BlockDim(70), FillMode("upper"))),
    ],
    ids=str,
)
def test_solving_across_a_cluster(rng, size, dtype, operators):
    solver = describe("posv", size, dtype, Cluster(), *operators)
    a, b = REFERENCES["posv"].make(solver._spec, rng, 2)
    a[1, 40, 40] = -1
    for result in execute(solver, a, b, extra_ld=1), run(solver, a, b):
        REFERENCES["posv"].verify(solver._spec, [a[:1], b[:1]], result._make(x[:1] for x in result))
        assert result.info[1] == 41 and mx.same_bits(result.b[1], b[1])


@pytest.mark.parametrize("n", [3, 12])
def test_bits_do_not_depend_on_place_or_neighbours(rng, n):
    solver = describe("posv", (n,), np.float32)
    a, b = definite(rng, 301, n, np.float32), mx.gaussian(rng, (301, n), np.float32)
    a[::3] = np.nan
    order = rng.permutation(301)
    for plain, shuffled in zip(run(solver, a, b), run(solver, a[order], b[order]), strict=True):
        assert mx.same_bits(plain[order][order % 3 > 0], shuffled[order % 3 > 0])


@pytest.mark.gpu
@pytest.mark.parametrize("count", [70_001, 3_800_000, 15_000_000])
def test_the_tail_of_a_huge_batch(count):
    cupy = cuda.cupy()
    roots = (2 ** (cupy.arange(count) % 5)).astype(np.float32)[:, None, None]
    eye = cupy.eye(12, dtype=np.float32)
    a = roots * roots * eye
    factor, info = (Size(12) + Function("potrf"))(a, overwrite=True)
    assert not info.any()
    for first in range(0, count, 1 << 20):
        part = slice(first, first + (1 << 20))
        assert (factor[part] == roots[part] * eye).all()
    del a, factor
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.mark.gpu
@pytest.mark.parametrize("threads", [32, 64, 256])
def test_no_rare_race(threads):
    solver = Size(48) + Precision("f64") + Function("potrf") + Block(BlockDim(threads))
    a = np.tile(np.eye(48) + 1, (20_000, 1, 1))
    for factor, info in run(solver, a), execute(solver, a):
        assert not info.any()
        assert (factor == factor[0]).all()
