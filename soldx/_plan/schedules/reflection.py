"""Schedules that form or apply a product of reflectors (templates/householder)."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div, total
from .tile import MAX_TILE_REGISTERS, POWERS, Tile, tiles

MAX_UNROLLED = 2400  # real multiply-adds; the branch for each reflector makes them slow to compile
MAX_TEAM = 512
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


def _formed_in_tile(request: PlanRequest, task: Reflection, tile: Tile) -> Iterator[Schedule]:
    p, levels = tile.p, tile.p.bit_length() - 1
    runs = [  # of reflectors that share their code: how many, and the slots that they reach
        (min(p, task.reflectors - k), tile.slot_rows - k // p, tile.slot_cols - k // tile.q)
        for k in range(0, task.reflectors, p)
    ]
    text = sum(2 * rows * cols for _, rows, cols in runs) * (4 if request.spec.is_complex else 1)
    if text > MAX_UNROLLED or tile.team > MAX_TEAM:
        return
    steps = (
        Effort(
            (2 * rows + levels + 1) * cols + (10 if p > 1 else 2),
            rows + 1 + levels * cols,
            60 + 30 * levels + 4 * rows / cols,
        ).times(count)
        for count, rows, cols in runs
    )
    yield Schedule(
        name="registers",
        parameters=(("p", p), ("q", tile.q)),
        tag=f"{{detail}}FormedTile<{p}, {tile.q}, {task.sides}>",
        header="householder/registers.cuh",
        team=tile.team,
        registers=24 + (tile.slots() + tile.slot_rows + tile.slot_cols) * request.words,
        effort=total(*steps),
        patches=(tile.patch, (1, 1)),
    )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    target = request.main
    order, sides = target.shape[::-1] if target.mirrored else target.shape
    task = Reflection(order, sides, request.spec.k, forms=target is request.spec.arguments[0])
    grids = tiles(order, sides, request.words) if task.forms and task.reflectors <= sides else ()
    yield from (whole := [s for tile in grids for s in _formed_in_tile(request, task, tile)])
    # A loop over slabs would keep a lone thread's own matrix in local memory.
    if request.spec.execution == "thread" and any(schedule.team == 1 for schedule in whole):
        return
    for p in POWERS:
        for columns in sorted({1, 2, 4, 8, min(sides, 16)}):
            if p < 2 * order and columns <= sides:
                yield from slabs(request, task, p, columns)
