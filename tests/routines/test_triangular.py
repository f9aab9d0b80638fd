"""trsm at the edges of the exponent range."""

import itertools

import numpy as np
import pytest

from soldx import Diag, FillMode, Side, TransposeMode

from ..references.triangular import REFERENCES
from ..support import matrices as mx
from ..support.grid import describe
from ..support.running import one_of_each_schedule, run

CASES = [
    pytest.param(solver, plan, id=f"{solver.dtype}-{plan.schedule.name}")
    for solver in (describe("trsm", (36, 2), dtype) for dtype in mx.DTYPES)
    for plan in one_of_each_schedule(solver)
]


@pytest.mark.parametrize(("solver", "plan"), CASES)
def test_division_by_subnormal_and_huge_pivots(solver, plan):
    limits = np.finfo(solver.dtype)
    low, high = limits.minexp - limits.nmant, limits.maxexp - 4
    exponents = np.r_[low : low + 12, high - 11 : high + 1, np.linspace(low, high, 12).astype(int)]
    unit = 3 + 4j if solver.type == "complex" else 5
    pivots = np.ldexp(1.0, exponents) * unit
    x = np.tile([2, -1j if solver.type == "complex" else -1], (36, 1))
    a, b = np.diag(pivots).astype(solver.dtype), (pivots[:, None] * x).astype(solver.dtype)
    np.testing.assert_allclose(run(solver, a, b, plan=plan).b, x, rtol=6 * mx.eps(solver.dtype))


@pytest.mark.parametrize(("solver", "plan"), CASES)
def test_a_zero_pivot_spoils_only_later_rows(rng, solver, plan):
    a, b = (x[0] for x in REFERENCES["trsm"].make(solver._spec, rng, 1))
    (good,) = run(solver, a, b, plan=plan)
    a[21, 21] = 0
    (spoilt,) = run(solver, a, b, plan=plan)
    assert mx.same_bits(spoilt[:21], good[:21])
    assert not np.isfinite(spoilt[21:]).any()


@pytest.mark.parametrize(
    "options",
    list(
        itertools.product(
            map(Side, ["left", "right"]),
            map(FillMode, ["lower", "upper"]),
            map(TransposeMode, ["non_trans", "trans", "conj_trans"]),
        )
    ),
    ids=str,
)
def test_every_reduction_to_forward_substitution(rng, options):
    solver = describe("trsm", (4, 3), np.complex64, Diag("non_unit"), *options)
    inputs = REFERENCES["trsm"].make(solver._spec, rng, 2)
    REFERENCES["trsm"].verify(solver._spec, inputs, run(solver, *inputs))
