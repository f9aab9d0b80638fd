"""Schedules for hegst in a register tile (templates/eigen/congruence.cuh)."""

from collections.abc import Iterator

from ..._architectures import WARP, register_limit
from ..estimate import SECTOR
from ..model import Effort, PlanRequest, Schedule, ceil_div, total
from .scattering import scattering
from .tile import MAX_UNROLLED, Tile, tiles, with_fetching

MAX_TEAM = 512


def _step(request: PlanRequest, tile: Tile, column: int) -> Effort:
    rows, right = tile.rows_from_diagonal(column), tile.slot_cols - column
    products = 2 * tile.slots(column) + (column + 2) * rows + right + column
    if tile.team == 1:
        return Effort(products + 10, rows, 40)
    shares = ceil_div(rows * tile.p, tile.team)
    loads = (2 * rows + right + tile.slot_cols) * min(1, request.words / 2)
    return Effort(products + 30, loads + rows + column + 4 * shares, 150 + 50 * (tile.team > WARP))


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec, n = request.spec, request.spec.m
    for tile in tiles(n, n, request.words, lower=True):
        registers = 28 + (tile.slots() + 2 * tile.slot_rows + 4) * request.words
        is_fit = tile.team <= MAX_TEAM and registers <= register_limit(tile.team)
        if not (is_fit and tile.p in (tile.q, 2 * tile.q)):
            continue
        text = sum(_step(request, tile, column).arithmetic for column in range(tile.slot_cols))
        if (text := text * (1 + 3 * spec.is_complex)) > MAX_UNROLLED:
            continue
        steps = total(*(_step(request, tile, k // tile.q) for k in range(n)))
        # Unless it is staged, each entry of a column of L may take a sector of its own.
        factor = Effort(0, 0, 0, rereads=n * n / 2 * SECTOR / spec.dtype.itemsize)
        yield Schedule(
            name="tile",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}CongruenceTile<{tile.p}, {tile.q}>",
            header="eigen/congruence.cuh",
            team=tile.team,
            registers=registers,
            effort=total(
                with_fetching(steps, 2 * text, tile.team),
                factor,
                scattering(request, tile.patch, n * n),
            ),
            patches=(tile.patch, tile.patch),
            static_shared=(4 * tile.line_bytes(spec.dtype.itemsize) + 16) * (tile.team > 1),
        )
