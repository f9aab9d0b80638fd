"""Schedules that reduce a matrix to bidiagonal form in a tile (templates/svd/reduce_tile.cuh)."""

import math
from collections.abc import Iterator

from ..._architectures import WARP, register_limit
from ..model import Effort, PlanRequest, Schedule, ceil_div
from .general import reduction_bytes
from .tile import MAX_UNROLLED, Tile, tiles

MAX_TEAM = 512
MAX_SPILT = 16  # registers; the first steps may spill a few, where the next grid is twice as large
STEP_OVERHEAD = 70  # instructions that make and report two reflectors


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


def schedules(request: PlanRequest) -> Iterator[Schedule]:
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
        yield Schedule(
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
