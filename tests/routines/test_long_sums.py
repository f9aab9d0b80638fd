"""A routine's error does not grow with a long dimension. Entries of one size show it most."""

import numpy as np
import pytest

from soldx import SM

from ..support import grid
from ..support.running import FULL, ON_GPU, one_of_each_schedule, run

# Without FP64 tensor cores, blocked forms sum single precision as it is.
ARCHITECTURES = [()] if ON_GPU else [(), (SM(860),)] if FULL else [(SM(860),)]
architectures = pytest.mark.parametrize("more", ARCHITECTURES, ids=str)
EPS = np.finfo(np.float32).eps


@architectures
def test_gemm_with_a_long_inner_dimension(more):
    m, n, k = 16, 16, 6007
    solver = grid.describe("gemm", (m, n, k), np.float32, *more)
    a, b = np.full((1, m, k), 0.1, np.float32), np.ones((1, k, n), np.float32)
    for plan in one_of_each_schedule(solver):
        c = run(solver, a, b, np.zeros((1, m, n), np.float32), plan=plan, alpha=1, beta=0).c
        np.testing.assert_allclose(c, k * float(a.flat[0]), 8 * EPS, err_msg=plan.schedule.name)


@architectures
@pytest.mark.parametrize(("m", "n"), [(60_000, 2), *[(3000, 20)] * FULL])
def test_least_squares_of_a_tall_matrix(m, n, more):
    solver = grid.describe("gels", (m, n, 1), np.float32, *more)
    a = np.full((1, m, n), 0.1, np.float32)
    a[0, :, 1:] *= np.where(np.arange(m)[:, None] % n == np.arange(1, n), -1, 1)
    b = np.full((1, m, 1), 0.3, np.float32)
    expected = np.linalg.lstsq(a[0].astype(float), b[0].astype(float))[0]
    for plan in one_of_each_schedule(solver):
        x = run(solver, a, b, plan=plan).b[0, :n]
        np.testing.assert_allclose(x, expected, 0, 64 * EPS, err_msg=plan.schedule.name)


@architectures
def test_pivoted_qr_of_a_tall_matrix(more):
    m = 60_000
    a = np.full((1, m, 2), 0.1, np.float32)
    r = run(grid.describe("geqp3", (m, 2), np.float32, *more), a).a[0, :2]
    length = np.sqrt(m) * float(a.flat[0])
    np.testing.assert_allclose(abs(np.triu(r)), [[length] * 2, [0, 0]], 0, 16 * EPS * length)
