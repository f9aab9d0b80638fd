"""QR with column pivoting on a register tile (templates/pivoted_qr/registers.cuh)."""

from collections.abc import Iterator

from ..._architectures import WARP
from ..._routines.workspace import Workspace
from ..model import Effort, PlanRequest, Schedule, ceil_div, total
from .general import reduction_bytes
from .tile import Tile, tiles

_MAX_TEAM = 512
_MAX_REGISTERS = 255
# The text of a kernel, in real multiply-adds. Past _CACHED_TEXT it outgrows the instruction cache
# and slows; _MAX_TEXT bounds compile time.
_CACHED_TEXT, _MAX_TEXT = 1900, 3800
_STEP_TEXT, _COLUMN_TEXT = 30, 8  # what else a step has, in itself and for each column


def _step(request: PlanRequest, tile: Tile, rows: int) -> Effort:
    """With that many slot rows still in play. Every column stays in play."""
    cols, warps = tile.slot_cols, ceil_div(tile.team, WARP)
    down, along = tile.p.bit_length() - 1, tile.patch[1].bit_length() - 1
    sums = 2 * cols + down - 2 if down >= 3 and cols >= 3 else cols * down
    spread = rows * (1 + min(cols, WARP // min(tile.team, WARP))) / 4 * (tile.q > 1)
    selects = rows * cols * (tile.q == 1)
    root = 70 if request.spec.precision == "f32" else 160
    bookkeeping = (14 * cols + 4 * along + 5 * warps + 40) / request.words
    return Effort(
        (2 * cols + 1) * rows + selects + sums + bookkeeping,
        spread + sums + (cols + 1) * (down > 0) + down + 2 * along + warps,
        root + 100 + 90 * down + 60 * along + 70 * (tile.q > 1) + 80 * (warps > 1) + 4 * rows,
    )


def _static_shared(request: PlanRequest, tile: Tile) -> int:
    warps = ceil_div(tile.team, WARP)
    offer = (tile.p * (ceil_div(tile.slot_rows * request.words, 4) | 1) + 1) * 16
    return offer * warps * min(warps, 2) * (tile.q > 1) + reduction_bytes(request, tile.team)


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    order = min(spec.m, spec.n)
    for tile in tiles(spec.m, spec.n, request.words):
        cols = tile.slot_cols
        runs = [
            (min(tile.p, order - k), tile.slot_rows - k // tile.p) for k in range(0, order, tile.p)
        ]
        products = sum(rows for _, rows in runs) * cols * (8 if spec.is_complex else 2)
        text = products + len(runs) * (_STEP_TEXT + _COLUMN_TEXT * cols)
        registers = 24 + cols + (tile.slots() + tile.slot_rows + 3 * cols + 4) * request.words
        if tile.team > _MAX_TEAM or text > _MAX_TEXT or registers > _MAX_REGISTERS:
            continue
        slowdown = max(1, text * (1 + request.words) / 2 / _CACHED_TEXT) ** 0.7
        steps = (_step(request, tile, rows).times(count * slowdown) for count, rows in runs)
        assert spec.routine.workspace
        yield Schedule(
            name="registers",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}PivotedQrTile<{tile.p}, {tile.q}>",
            header="pivoted_qr/registers.cuh",
            team=tile.team,
            registers=registers,
            effort=total(*steps, Effort(7 * tile.slots() + 25 * cols + 40, tile.slots(), 200)),
            patches=(tile.patch, (tile.patch[1], 1), (1, 1)),
            static_shared=_static_shared(request, tile),
            workspace=Workspace(tuple(spec.routine.workspace(spec)), is_odd=True),
        )
