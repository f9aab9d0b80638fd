"""gtsv_no_pivot: its slots, hard matrices under every kind of plan, and long systems."""

import numpy as np
import pytest
import scipy.linalg

from soldx import Arrangement, Block, LeadingDimension
from soldx._plan.candidates import candidates

from ..references.tridiagonal import assert_solves_tridiagonal, dominant
from ..support import matrices as mx
from ..support.grid import describe
from ..support.running import request_of, run


def gtsv(n, k, dtype, *operators):
    return describe("gtsv_no_pivot", (n, n, k), dtype, *operators)


def case(n, dtype, start):
    solver = gtsv(n, 1, dtype)
    plan = next(p for p in candidates(request_of(solver)) if p.label.startswith(start))
    return pytest.param(solver, plan, id=f"{n}-{np.dtype(dtype)}-{start}")


PLANS = [
    case(16, np.float32, "runs(p=1,"),
    case(30, np.complex64, "runs(p=4, rows=9"),
    case(8, np.float64, "runs(p=8, rows=1"),
    case(64, np.float32, "runs(p=32, rows=2"),
    case(128, np.float64, "runs(p=16, rows=8"),
    case(200, np.float32, "long_runs"),
    case(50, np.complex128, "general(team=1)"),
]


def test_b_takes_the_second_slot():
    solver = gtsv(6, 3, np.float64, Arrangement("col_major", "row_major"), Block())
    assert (solver.a_size, solver.ldb, solver.b_size) == (0, 3, 18)
    assert (solver + LeadingDimension(1, 5)).b_size == 30
    assert solver.get_shared_memory_size(99, 5) == solver.shared_memory_size + 6 * 2 * 8


@pytest.mark.parametrize(("solver", "plan"), PLANS)
def test_whole_exponent_range(rng, solver, plan):
    n, limits = solver.m_size, np.finfo(solver.dtype)
    scales = np.array(
        [1, limits.tiny / 16, limits.tiny / limits.eps, limits.max / 64], limits.dtype
    )
    dl, d, du = (v * scales[:, None] for v in dominant(rng, 4, n, solver.dtype))
    d += d
    b = (d * rng.uniform(0.5, 1, d.shape).astype(limits.dtype))[..., None]
    x, info = run(solver, dl, d, du, b, plan=plan)
    assert not info.any()
    normal = [0, 2, 3]
    assert_solves_tridiagonal(*(v[normal] for v in (dl, d, du, x, b)))
    # Subnormal products have fewer digits, but a subnormal pivot must not overflow.
    lifted = [v[1] * (1 / limits.tiny) for v in (dl, d, du, b)]
    expected = np.linalg.solve(sum(map(np.diag, lifted[:3], (-1, 0, 1))), lifted[3])
    np.testing.assert_allclose(x[1], expected, atol=1e4 * limits.eps)


@pytest.mark.parametrize(("solver", "plan"), PLANS)
def test_second_differences(rng, solver, plan):
    """Positive definite and not strictly dominant, so no link ever becomes negligible."""
    n, dtype = solver.m_size, solver.dtype
    off = -rng.uniform(0.5, 2, (60, n + 1)).astype(dtype)
    off[:20] = off[:20, :1]
    inner, d = off[:, 1:-1], -(off[:, 1:] + off[:, :-1])
    b = mx.gaussian(rng, (60, n, 1), dtype)
    b[::2] = 1
    x, info = run(solver, inner, d, inner, b, plan=plan)
    assert not info.any()
    assert_solves_tridiagonal(inner, d, inner, x, b)


@pytest.mark.parametrize(("solver", "plan"), PLANS)
def test_bad_problems_among_good_ones(rng, solver, plan):
    n = solver.m_size
    dl, d, du = dominant(rng, n + 3, n, solver.dtype)
    b = mx.gaussian(rng, (n + 3, n, 1), solver.dtype)
    clean = run(solver, dl, d, du, b, plan=plan).b
    for row in range(n):  # a row of zeros is a zero pivot in any order of elimination
        dl[row, max(0, row - 1) : row] = d[row, row] = du[row, row : row + 1] = 0
    d[n + 1, n // 2] = np.nan
    x, info = run(solver, dl, d, du, b, plan=plan)
    assert list(info) == [*range(1, n + 1), 0, 0, 0]
    assert np.isnan(x[n + 1]).all()
    assert mx.same_bits(x[[n, n + 2]], clean[[n, n + 2]])


@pytest.mark.parametrize(("n", "k"), [(65536, 1), (3, 700)])
def test_extreme_shapes_agree_with_lapack(rng, n, k):
    dl, d, du = dominant(rng, 2, n, np.float64)
    b = mx.gaussian(rng, (2, n, k), np.float64)
    x, info = run(gtsv(n, k, np.float64), dl, d, du, b)
    assert not info.any()
    for solution, *system in zip(x, dl, d, du, b, strict=True):
        np.testing.assert_allclose(solution, scipy.linalg.lapack.dgtsv(*system)[3], atol=1e-11)
