"""Values far below the largest that the entries determine, on every schedule of gesvd and heev."""

import numpy as np
import pytest

from soldx import Function, Size

from ..support import matrices as mx
from ..support.running import FULL, of_dtype, one_of_each_kind, one_of_each_schedule, run
from .test_svd import gesvd

F32, F64, C64, C128 = mx.DTYPES
NO, ALL, SOME = "no_vectors", "all_vectors", "some_vectors"
SOLVERS = [gesvd(3, 3, F32, ALL), gesvd(16, 16, F32, NO), gesvd(6, 4, C128, ALL)]
if FULL:
    SOLVERS += [gesvd(4, 4, F64, NO), gesvd(7, 12, C64, SOME), gesvd(40, 36, F64, NO)]
    SOLVERS += [gesvd(33, 33, F32, ALL)]
every_schedule = pytest.mark.parametrize(
    ("solver", "plan"),
    [
        pytest.param(solver, plan, id=f"{plan.schedule.label} {solver}")
        for solver in SOLVERS
        for plan in (one_of_each_kind if FULL else one_of_each_schedule)(solver)
    ],
)


def spectra(count, dtype):
    least = 1e-26 if np.finfo(dtype).bits == 32 else 1e-280
    for small in 1e-10, 2.0**-40, 1e-20, least:
        yield np.geomspace(1, small, count)
        yield np.r_[np.ones(count - 1), small]
        yield np.r_[np.geomspace(1, small, count - 1), 0]


@every_schedule
def test_small_singular_values_keep_their_digits(solver, plan):
    spec, rng = solver._spec, np.random.default_rng(0)
    (count, rows), dtype = sorted((spec.m, spec.n)), spec.dtype
    matrices, expected = [], []
    for values in spectra(count, dtype):
        for lengths in values, values[::-1], rng.permutation(values):
            kinds = [np.eye(rows, count) * lengths]
            if plan.schedule.name.startswith("jacobi"):
                kinds.append(mx.orthonormal(rng, rows, count, dtype) * lengths)
                kinds += [kinds[-1].T] * (rows == count)
            matrices += [a if spec.m >= spec.n else a.T for a in kinds]
            expected += [values] * len(kinds)
    usual = mx.gaussian(rng, (spec.m, spec.n), dtype)
    a = np.array([usual, *matrices], dtype)
    found = run(solver, a, plan=plan)
    assert not found.info.any()
    np.testing.assert_allclose(found.s[1:], expected, rtol=30 * rows * mx.eps(dtype))
    np.testing.assert_array_equal(found.s[0], run(solver, a[:1], plan=plan).s[0])
    if spec.has_vectors:
        u, vt = found.u[..., :count], found.vt[..., :count, :]
        bound = 30 * rows * mx.eps(dtype)
        assert np.abs(u * found.s[:, None] @ vt - a).max() < bound
        assert np.abs(mx.adjoint(u) @ u - np.eye(count)).max() < bound
        assert np.abs(vt @ mx.adjoint(vt) - np.eye(count)).max() < bound


HEEV = Size(16) + of_dtype(F32) + Function("heev")


@pytest.mark.parametrize("plan", one_of_each_schedule(HEEV), ids=lambda plan: plan.schedule.label)
def test_a_graded_diagonal_is_its_own_eigenvalues(plan):
    rng = np.random.default_rng(0)
    diagonals = [rng.permutation(values) * rng.choice([-1, 1], 16) for values in spectra(16, F32)]
    a = np.array([mx.gaussian(rng, (16, 16), F32), *map(np.diag, diagonals)], F32)
    found = run(HEEV, a, plan=plan)
    assert not found.info.any()
    np.testing.assert_allclose(found.w[1:], np.sort(diagonals), rtol=1e-6)
    np.testing.assert_allclose(found.w[0], np.linalg.eigvalsh(a[0]), atol=1e-4)


@pytest.mark.skipif(not FULL, reason="it takes hundreds of sweeps")
def test_jacobi_converges_with_graded_and_repeated_rows():
    rows = np.random.default_rng(0).standard_normal((24, 24)) * np.geomspace(1, 1e-290, 24)[:, None]
    a = np.array(
        [rows, rows[::-1], rows[np.arange(24) // 2 * 2], rows * (np.arange(24) % 2)[:, None]]
    )
    found = run(gesvd(24, 24, F64, ALL), a)
    assert not found.info.any()
    np.testing.assert_allclose(found.u * found.s[:, None] @ found.vt, a, atol=1e-13)
