"""Schedules for heev without vectors that reduce it in a tile (templates/eigen/tile.cuh)."""

import math
from collections.abc import Iterator

from ..._architectures import WARP, register_limit
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up, total
from ..staging import BANK_BYTES
from .general import diagonals_workspace, reduction_bytes
from .tile import MAX_UNROLLED, Tile, tiles
from .tridiagonal_eigen import bisection, real_effort

MAX_TEAM = 256
LEAST_ORDER = 9


def exchange_bytes(request: PlanRequest, tile: Tile) -> int:
    """Of a TileExchange, padded so that the teams of a warp write to different banks."""
    itemsize, length = request.spec.dtype.itemsize, tile.slot_rows * tile.p
    partials = tile.team * ((tile.slot_rows | 1) + (length // tile.q | 1))
    needed = 3 * tile.line_bytes(itemsize) + (partials + 1 + ceil_div(tile.team, WARP)) * itemsize
    offset = min(BANK_BYTES, round_up(tile.team * itemsize, 16))
    return round_up(needed - offset, BANK_BYTES) + offset


def _step(request: PlanRequest, tile: Tile, column: int) -> Effort:
    rows, cols = tile.rows_from_diagonal(column), tile.slot_cols - column
    sums = ceil_div(rows * tile.p, tile.team) * (tile.p + tile.q + 3)
    shuffles = math.log2(tile.p) + math.log2(min(tile.team, WARP))
    wait = 330 + 30 * shuffles + 60 * request.words + 150 * (tile.team > WARP)
    return total(
        Effort(4 * tile.slots(column) + 3 * rows + cols + sums, 2.5 * rows + 2 * cols + sums, 0),
        real_effort(request, 50 + shuffles, shuffles, wait),
    )


def effort(request: PlanRequest, tile: Tile) -> Effort:
    return total(*(_step(request, tile, k // tile.q) for k in tile.steps[:-1]))


def registers(request: PlanRequest, tile: Tile) -> int:
    return 28 + (tile.slots(tile.lead // tile.q) + 2 * tile.slot_rows + 4) * request.words


def products_in_text(request: PlanRequest, tile: Tile) -> int:
    slots = sum(map(tile.slots, range(tile.lead // tile.q, tile.slot_cols)))
    return 4 * slots * (1 + 3 * request.spec.is_complex)


def fitting_tiles(request: PlanRequest, least_team: int) -> Iterator[Tile]:
    n = request.spec.m
    if n < LEAST_ORDER:
        return
    for tile in map(Tile.with_leading_padding, tiles(n, n, request.words, lower=True)):
        text = products_in_text(request, tile)
        is_fit = text <= MAX_UNROLLED and registers(request, tile) <= register_limit(tile.team)
        if is_fit and tile.p in (tile.q, 2 * tile.q) and least_team <= tile.team <= MAX_TEAM:
            yield tile


def schedules(request: PlanRequest, bisects: bool) -> Iterator[Schedule]:
    """Those that do not bisect still lack their second phase."""
    for tile in fitting_tiles(request, least_team=WARP if bisects else 2):
        room = exchange_bytes(request, tile)
        in_effort = request.embedded and tile.team >= WARP  # where static shared memory is scarce
        flags = f"{in_effort}, {bisects}".lower()
        yield Schedule(
            name="tile_bisection" if bisects else "tile_then_lanes",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}TridiagonaliseTile<{tile.p}, {tile.q}, {room}, {flags}>",
            header="eigen/tile.cuh",
            team=tile.team,
            registers=registers(request, tile),
            effort=total(effort(request, tile), *[bisection(request, tile.team)] * bisects),
            patches=(tile.patch,),
            static_shared=room * (not in_effort) + reduction_bytes(request, tile.team),
            workspace=diagonals_workspace(request, room * in_effort),
            spares_inputs=True,
        )
