"""Schedules with a second phase, in which each thread finishes a problem of its own."""

import numpy as np
import pytest

from soldx import BatchesPerBlock, Block, BlockDim, FillMode, Function, Size
from soldx._descriptor.launches import plan_for
from soldx._fuse.plan.choosing import _embedded, _options
from soldx._plan.candidates import candidates
from soldx._plan.choose import choose
from soldx._plan.model import PlanRequest

from ..references import REFERENCES
from ..support import grid
from ..support import matrices as mx
from ..support.embedding import execute
from ..support.running import FULL, request_of, run

F32, F64, C64, C128 = mx.DTYPES
HEEV = grid.describe("heev", (13,), C128, FillMode("upper"))
GESVD = grid.describe("gesvd", (14, 17), F64)


def with_second_phase(solver):
    return [plan for plan in candidates(request_of(solver)) if plan.schedule.second_phase]


def assert_right_in_any_place(solver, solve, batch):
    spec = solver._spec
    reference = REFERENCES[spec.routine.name]
    (a,) = reference.make(spec, grid.rng_for(solver), batch)
    result = solve(a)
    reference.verify(spec, [a], result)
    moved = a[::-1].copy()
    moved[1] = np.nan
    again = solve(moved)
    assert np.flatnonzero(again.info).tolist() == [1] and np.isnan(again[1][1]).all()
    assert mx.same_bits(np.delete(again[1], 1, 0), np.delete(result[1][::-1], 1, 0))


@pytest.mark.parametrize("solver", [GESVD, *[HEEV] * FULL], ids=str)
def test_several_warps_hand_their_problems_to_one(solver):
    plans = [plan for plan in with_second_phase(solver) if plan.threads > plan.problems]
    for plan in plans[:: 9 if FULL else len(plans)]:
        assert_right_in_any_place(solver, lambda a, p=plan: run(solver, a, plan=p), batch=37)


@pytest.mark.parametrize("solver", [HEEV, *[GESVD] * FULL], ids=str)
def test_execute_with_more_problems_than_threads(solver):
    solver += Block(BlockDim(5, 7), BatchesPerBlock(38))
    assert "then_lanes" in solver.source("S").partition("Schedule: ")[2].partition("\n")[0]
    assert_right_in_any_place(solver, lambda a: execute(solver, a, extra_ld=1), batch=38)


@pytest.mark.host
def test_a_block_of_few_problems_has_no_second_phase():
    solver = grid.describe("heev", (16,), F64)
    assert with_second_phase(solver + Block(BatchesPerBlock(8)))
    assert not with_second_phase(solver + Block(BatchesPerBlock(7)))


@pytest.mark.host
def test_a_fused_function_is_offered_no_second_phase():
    spec = grid.describe("gesvd", (16,), F64)._spec
    request = PlanRequest.for_execute(_embedded(spec, "block"), spec.architecture)
    assert choose(request).schedule.second_phase
    options = _options(spec, spec.architecture, alone=False)
    assert options and not any(choice.schedule.second_phase for choice in options)


def test_a_small_batch_has_no_second_phase_unless_the_execution_is_stated():
    def has_second_phase(solver, batch):
        spec = solver._spec
        plan = plan_for(spec, spec.architecture, (True, False, False), batch)
        return bool(plan.schedule.second_phase)

    solver = Size(32) + Function("heev")
    assert [has_second_phase(solver, batch) for batch in (1, 1000, 10**6)] == [False, False, True]
    assert has_second_phase(solver + Block(), 1) and has_second_phase(solver + Block(), 10**6)
