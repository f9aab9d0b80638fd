"""Schedules for triangular solves (templates/triangular)."""

from collections.abc import Iterator

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div
from . import blocked
from .tile import MAX_UNROLLED, POWERS

MAX_SLAB_REGISTERS = 128


def _slabs(
    request: PlanRequest, order: int, sides: int, p: int, columns: int
) -> Iterator[Schedule]:
    spec = request.spec
    rows = ceil_div(order, p)
    solves = spec.routine.flops(spec) / (order * order * sides)
    products = rows * rows / 2 * min(p, 2) * (4 if spec.is_complex else 1)
    text = solves * products * (columns + 1)  # a load from the triangle counts as one more column
    if rows * columns * request.words > MAX_SLAB_REGISTERS or text > MAX_UNROLLED:
        return
    enough = p * ceil_div(sides, columns)  # threads that take every column at once
    for team in sorted({*POWERS, *request.team_sizes}):
        if not p <= team < 2 * enough or (team < WARP and team < enough and team > 1):
            continue
        steps = solves * order * ceil_div(enough, team)
        yield Schedule(
            name="slabs",
            parameters=(("p", p), ("columns", columns), ("team", team)),
            tag=f"{{detail}}Slabs<{p}, {columns}>",
            header="triangular/slabs.cuh",
            team=team,
            registers=28 + (rows * columns + rows + columns) * request.words,
            effort=Effort(
                steps * (((rows + 1) / 2 + 2) * columns + 12 / p),
                steps * ((rows + 1) / 2 / min(request.words, 2) + columns * (p > 1)),
                steps * (60 if p > 1 else 15),
            ),
            patches=((p, 1), (p, min(team, WARP) // p)),
        )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    triangle, right_hand_sides = request.spec.arguments
    order = triangle.rows
    sides = right_hand_sides.elements // order
    for p in POWERS:
        for columns in sorted({1, 2, 4, 8, min(sides, 16)}):
            if p < 2 * order and columns <= sides:
                yield from _slabs(request, order, sides, p, columns)
    yield from blocked.schedules(request, order, "triangular/blocked.cuh")
