"""Schedules for heev without vectors that reduce it in a tile (templates/eigen/tile.cuh)."""

import math
from collections.abc import Iterator

from ..._architectures import WARP, register_limit
from ..model import Schedule, Setting, Work, ceil_div, round_up, total
from ..staging import BANK_BYTES
from .general import diagonals_workspace, reduction_bytes
from .tile import MAX_UNROLLED, Tile, tiles
from .tridiagonal_eigen import bisection, real_work

MAX_TEAM = 256
LEAST_ORDER = 9


def _exchange_bytes(setting: Setting, tile: Tile) -> int:
    """Of a TileExchange, padded so that the teams of a warp write to different banks."""
    itemsize, length = setting.spec.dtype.itemsize, tile.slot_rows * tile.p
    partials = tile.team * ((tile.slot_rows | 1) + (length // tile.q | 1))
    needed = 3 * tile.line_bytes(itemsize) + (partials + 1 + ceil_div(tile.team, WARP)) * itemsize
    offset = min(BANK_BYTES, round_up(tile.team * itemsize, 16))
    return round_up(needed - offset, BANK_BYTES) + offset


def _step(setting: Setting, tile: Tile, column: int) -> Work:
    rows, cols = tile.rows_from_diagonal(column), tile.slot_cols - column
    sums = ceil_div(rows * tile.p, tile.team) * (tile.p + tile.q + 3)
    shuffles = math.log2(tile.p) + math.log2(min(tile.team, WARP))
    wait = 330 + 30 * shuffles + 60 * setting.words + 150 * (tile.team > WARP)
    return total(
        Work(4 * tile.slots(column) + 3 * rows + cols + sums, 2.5 * rows + 2 * cols + sums, 0),
        real_work(setting, 50 + shuffles, shuffles, wait),
    )


def schedules(setting: Setting, bisects: bool) -> Iterator[Schedule]:
    """Those that do not bisect still lack their second phase."""
    n, least_team = setting.spec.m, WARP if bisects else 2
    if n < LEAST_ORDER:
        return
    for tile in map(Tile.with_leading_padding, tiles(n, n, setting.words, lower=True)):
        slots = [tile.slots(column) for column in range(tile.lead // tile.q, tile.slot_cols)]
        text = 4 * sum(slots) * (1 + 3 * setting.spec.is_complex)
        registers = 28 + (slots[0] + 2 * tile.slot_rows + 4) * setting.words
        is_fit = text <= MAX_UNROLLED and registers <= register_limit(tile.team)
        if not (is_fit and tile.p in (tile.q, 2 * tile.q) and least_team <= tile.team <= MAX_TEAM):
            continue
        room = _exchange_bytes(setting, tile)
        in_work = setting.embedded and tile.team >= WARP  # where static shared memory is scarce
        flags = f"{in_work}, {bisects}".lower()
        steps = (_step(setting, tile, k // tile.q) for k in tile.steps[:-1])
        yield Schedule(
            name="tile_bisection" if bisects else "tile_then_lanes",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}TridiagonaliseTile<{tile.p}, {tile.q}, {room}, {flags}>",
            header="eigen/tile.cuh",
            team=tile.team,
            registers=registers,
            work=total(*steps, *[bisection(setting, tile.team)] * bisects),
            patches=(tile.patch,),
            static_shared=room * (not in_work) + reduction_bytes(setting, tile.team),
            workspace=diagonals_workspace(setting, room * in_work),
        )
