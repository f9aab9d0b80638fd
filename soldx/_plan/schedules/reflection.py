"""Schedules that form or apply a product of reflectors (templates/householder/slabs.cuh)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div
from .tile import MAX_TILE_REGISTERS, POWERS

MAX_UNROLLED = 2400  # real multiply-adds; the branch for each reflector makes them slow to compile
CACHE_FOR_A_WARP = 32 * 1024  # bytes, in a multiprocessor's first level


class Reflection(NamedTuple):
    """Reflectors that act on an `order` x `sides` matrix: the identity, when Q is formed."""

    order: int
    sides: int
    reflectors: int
    forms: bool


def _effort(task: Reflection, p: int, columns: int, team: int) -> Effort:
    width = min(team, WARP) // p * columns
    slabs = ceil_div(task.sides, width)
    steps = float(task.reflectors * ceil_div(slabs, ceil_div(team, WARP)))
    live_columns = float(columns)
    if task.forms and slabs > 1:  # a slab meets only the reflectors up to its last column
        steps *= 1 - task.reflectors / (2 * task.sides) * (1 - ceil_div(team, WARP) / slabs)
    elif task.forms:  # and one that is alone skips the slots to the left of each reflector
        live_columns *= 1 - max(0, task.reflectors - max(p, width // columns)) / (3 * task.sides)
    rows = ceil_div(task.order, p) - max(0, task.reflectors / p - 1) / 2
    shuffles = math.log2(p)
    return Effort(
        steps * ((2 * rows + shuffles + 1) * live_columns + (10 if p > 1 else 2)),
        steps * (rows + 1 + shuffles * live_columns),
        steps * (60 + 30 * shuffles + 4 * rows / columns),
    )


def slabs(request: PlanRequest, task: Reflection, p: int, columns: int) -> Iterator[Schedule]:
    rows, starts = ceil_div(task.order, p), ceil_div(task.reflectors, p)
    held = (rows * columns + rows + columns) * request.words
    text = starts * (2 * rows - starts + 1) * columns * (4 if request.spec.is_complex else 1)
    if held > MAX_TILE_REGISTERS or text > MAX_UNROLLED:
        return
    enough = p * ceil_div(task.sides, columns)  # threads that take every column at once
    # Every slab reads the reflectors again, so enough warps must share them to keep them in cache.
    sharing = WARP * task.order * task.reflectors * request.spec.dtype.itemsize // CACHE_FOR_A_WARP
    least = min(enough, max(WARP, min(sharing, 256, request.team_sizes[-1])))
    for team in sorted({*POWERS, *request.team_sizes}):
        if p <= team < 2 * enough and (team == 1 or team >= least):
            slab = p, min(team, WARP) // p
            yield Schedule(
                name="slabs",
                parameters=(("p", p), ("columns", columns), ("team", team)),
                tag=f"{{detail}}ReflectedSlabs<{p}, {columns}>",
                header="householder/slabs.cuh",
                team=team,
                registers=32 + held,
                effort=_effort(task, p, columns, team),
                patches=(slab, (1, 1)) if task.forms else ((p, 1), (1, 1), slab),
            )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    target = request.main
    order, sides = target.shape[::-1] if target.mirrored else target.shape
    task = Reflection(order, sides, request.spec.k, forms=target is request.spec.arguments[0])
    for p in POWERS:
        for columns in sorted({1, 2, 4, 8, min(sides, 16)}):
            if p < 2 * order and columns <= sides:
                yield from slabs(request, task, p, columns)
