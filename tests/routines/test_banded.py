"""What the grid does not ask of the banded routines: LAPACK's very factors, and failures."""

import numpy as np
import pytest
import scipy.linalg

from soldx import Bandwidth, DescriptorError, Function, Size, TransposeMode
from soldx._plan.candidates import candidates
from soldx._plan.choose import choose

from ..references.banded import definite, dense, general, stored
from ..support import matrices as mx
from ..support.grid import describe
from ..support.running import FULL, kind_of, one_of_each_kind, request_of, run

N, KL, KU, BATCH = 45, 3, 4, 7


def plans(solver, *quick):
    return [plan for plan in one_of_each_kind(solver) if FULL or kind_of(plan) in quick]


def test_gbsv_gives_lapacks_factors_and_leaves_b_of_a_singular_matrix(rng):
    solver = describe("gbsv", (N, N, 2), np.float64, Bandwidth(KL, KU))
    a, b = general(rng, BATCH, N, KL, KU, np.float64), rng.standard_normal((BATCH, N, 2))
    a[1, :, 0] = a[2, :, 20] = a[2, :, 30] = a[3, :, -1] = a[4] = 0
    a[5, 9, 9], a[5, -2, -1] = np.nan, np.inf
    ab = stored(a, KL, KU, KL)
    for plan in plans(solver, ("window", "lanes"), ("wide", "lanes"), ("general", "warp")):
        result = run(solver, ab, b, plan=plan)
        assert np.isnan(result.b[5]).any() and result.ipiv.max() <= N
        assert mx.same_bits(result.b[1:5], b[1:5])
        for at in 0, 1, 2, 3, 4, 6:
            factors, pivots, x, info = scipy.linalg.lapack.dgbsv(KL, KU, ab[at], b[at])
            assert (result.info[at], [*result.ipiv[at]]) == (info, [*pivots + 1])
            assert np.allclose(dense(result.ab[at], KL, KL + KU), dense(factors, KL, KL + KU))
            assert np.allclose(result.b[at], x)


def test_pbsv_keeps_b_and_the_columns_before_a_failure(rng):
    solver = describe("pbsv", (N, N, 1), np.complex64, Bandwidth(KL))
    a, b = definite(rng, BATCH, N, KL, np.complex64), mx.gaussian(rng, (BATCH, N, 1), np.complex64)
    wanted = np.linalg.cholesky(a)
    a[1, 0, 0], a[2, 20, 20], a[3, -1, -1] = 0, -1, np.nan
    for plan in plans(solver, ("window", "lanes"), ("wide", "lanes")):
        result = run(solver, stored(a, KL, 0), b, plan=plan)
        assert result.info.tolist() == [0, 1, 21, N, 0, 0, 0]
        assert mx.same_bits(result.b[1:4], b[1:4])
        assert np.allclose(dense(result.ab[2], KL, 0)[:, :20], wanted[2, :, :20], atol=1e-4)
        mx.assert_solves(mx.wide(a[4:]), result.b[4:], b[4:])


@pytest.mark.parametrize("mode", ["transposed", *["non_transposed"] * FULL])
def test_a_pivot_that_names_no_row_of_the_band_spoils_its_problem(rng, mode):
    solver = describe("gbtrs", (N, N, 5), np.float32, Bandwidth(KL, KU), TransposeMode(mode))
    ab = stored(general(rng, 1, N, KL, KL + KU, np.float32) + 9 * np.eye(N, dtype="f"), KL, KL + KU)
    rows, b = np.arange(1, N + 1), mx.gaussian(rng, (1, N, 5), np.float32)
    ipiv = np.int32([rows] * 6)
    ipiv[1, 0], ipiv[2, 3], ipiv[3, 1], ipiv[4, -1] = -(2**31), 3, KL + 3, N + 1
    for plan in plans(solver, ("window", "lanes")):
        x = run(solver, ab, ipiv, b, plan=plan).b
        assert np.isnan(x[1:5]).all() and np.isfinite(x[0]).all() and mx.same_bits(x[0], x[5])


@pytest.mark.host
@pytest.mark.parametrize("name", ["gbsv", "gbsv_no_factors", "pbsv", "pbsv_no_factors"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_narrow_band_slides_through_the_registers_of_a_few_lanes(name, dtype):
    plan = choose(request_of(describe(name, (1000,), dtype, Bandwidth(2))))
    assert kind_of(plan) == ("window", "lanes") and not plan.stages
    wide = candidates(request_of(describe(name, (1000,), dtype, Bandwidth(200))))
    assert {plan.schedule.name for plan in wide} == {"general"}


@pytest.mark.host
def test_a_definite_band_has_one_width():
    with pytest.raises(DescriptorError, match=r"Write Bandwidth\(kl\)"):
        Size(9) + Function("pbtrf") + Bandwidth(2, 1)
