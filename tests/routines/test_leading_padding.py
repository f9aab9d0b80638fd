"""Reductions in a register tile, whose padding goes before the matrix."""

import pytest

from soldx import FillMode
from soldx._plan.candidates import candidates
from soldx._plan.schedules.tile import Tile

from ..references import REFERENCES
from ..support import grid
from ..support import matrices as mx
from ..support.running import request_of, run

F32, F64, C64, C128 = mx.DTYPES


def assert_right_on_grid(solver, label):
    spec, reference = solver._spec, REFERENCES[solver._spec.routine.name]
    plan = next(p for p in candidates(request_of(solver)) if p.schedule.label == label)
    inputs = reference.make(spec, grid.rng_for(solver), 3)
    reference.verify(spec, inputs, run(solver, *inputs, plan=plan))


@pytest.mark.parametrize("n", range(9, 13))
def test_heev_with_each_length_of_padding(n):
    solver = grid.describe("heev", (n,), C64, FillMode("upper" if n % 2 else "lower"))
    assert_right_on_grid(solver, "tile_then_lanes(p=4, q=2)")


@pytest.mark.parametrize(
    ("m", "n", "p", "q", "lead"),
    [
        (9, 9, 8, 2, 7),  # whole columns of slots are padding
        (9, 9, 2, 8, 7),  # and whole rows
        (14, 9, 4, 4, 2),  # some is left after the columns
        (13, 11, 4, 4, 1),  # and after the rows
        (6, 6, 4, 1, 2),
    ],
)
def test_gebrd_writes_its_reflectors_past_the_padding(m, n, p, q, lead):
    assert Tile(m, n, p, q).with_leading_padding().lead == lead
    assert_right_on_grid(grid.describe("gebrd", (m, n), C128), f"tile(p={p}, q={q})")
