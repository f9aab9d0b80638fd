"""Schedules that reduce a matrix to bidiagonal form in a tile (templates/svd/reduce_tile.cuh)."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP, register_limit
from ..model import Effort, PlanRequest, Schedule, ceil_div
from .general import reduction_bytes
from .tile import MAX_UNROLLED, Tile, tiles, with_fetching

MAX_TEAM = 512
MAX_SPILT = 16  # registers; the first steps may spill a few, where the next grid is twice as large
STEP_OVERHEAD = 70  # instructions that make and report two reflectors
KEEPING_RUN = 250  # those in the text of a run of steps that make them over the whole range


def _live_slots(tile: Tile, step: int) -> tuple[int, int]:
    return tile.slot_rows - step // tile.p, tile.slot_cols - step // tile.q


def _effort(tile: Tile) -> Effort:
    warps = ceil_div(tile.team, WARP)
    down, across = math.log2(tile.p), math.log2(min(tile.team, WARP) // tile.p)
    arithmetic = exchanges = 0.0
    for rows, cols in (_live_slots(tile, step) for step in tile.steps):
        moved = (cols + 1) * down + (rows + 2) * (across + (warps > 1) * (warps + 1))
        arithmetic += 4 * rows * cols + 3 * (rows + cols) + moved + STEP_OVERHEAD
        exchanges += moved + rows * (tile.q > 1) + cols * (tile.p > 1)
    wait = 300 + 60 * (down + across) + 250 * (warps > 1)
    return Effort(arithmetic, exchanges, len(tile.steps) * wait)


def _static_shared(request: PlanRequest, tile: Tile) -> int:
    if tile.team <= WARP:
        return 0
    itemsize = request.spec.dtype.itemsize
    sums = tile.team // WARP * (tile.slot_rows + 3) * tile.p * itemsize
    line = tile.p * (ceil_div(tile.slot_rows * itemsize, 16) | 1) * 16
    return sums + line + reduction_bytes(request, tile.team)


def _with_texts(request: PlanRequest) -> Iterator[tuple[Schedule, int]]:
    """Each with the instructions of its text, if it keeps its reflectors."""
    spec = request.spec
    cols, rows = sorted((spec.m, spec.n))
    for tile in map(Tile.with_leading_padding, tiles(rows, cols, request.words)):
        runs = {_live_slots(tile, step) for step in tile.steps}
        text = sum(4 * r * c for r, c in runs) * (4 if spec.is_complex else 1)
        down, across = max(runs)
        registers = 30 + (down * across + down + across) * request.words
        spilt = registers - register_limit(tile.team)
        if tile.team > MAX_TEAM or text > MAX_UNROLLED or spilt > MAX_SPILT:
            continue
        schedule = Schedule(
            name="tile",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}ReducedInTile<{tile.p}, {tile.q}>",
            header="svd/reduce_tile.cuh",
            team=tile.team,
            registers=registers,
            effort=_effort(tile),
            patches=(tile.patch,),
            static_shared=_static_shared(request, tile),
        )
        yield schedule, text + KEEPING_RUN * len(runs) * (tile.team > 1)


def reductions(request: PlanRequest) -> Iterator[Schedule]:
    """As a step of gesvd."""
    return (schedule for schedule, _ in _with_texts(request))


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    for schedule, text in _with_texts(request):
        yield replace(schedule, effort=with_fetching(schedule.effort, text, schedule.team))
