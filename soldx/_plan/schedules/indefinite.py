"""Schedules for the symmetric indefinite factorisation (templates/indefinite)."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..._routines.workspace import Region, Workspace
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up, total
from . import blocked
from .tile import Tile, tiles

_MAX_TEAM = 512
_MAX_REGISTERS = 255
_LINES = 5
_SCATTERED = 50  # bytes, in effect, for each row of a column that is stored across the lines
_CONTESTED = 0.15  # the share of one problem's steps that are taken to look at a second column


def _step(request: PlanRequest, tile: Tile) -> Effort:
    """The mean of a factorisation's."""
    n, lanes, edges = tile.rows, min(tile.team, WARP), tile.slot_rows + tile.slot_cols
    scans, shares, levels = ceil_div(n, lanes), ceil_div(n, tile.team), lanes.bit_length() - 1
    products = sum(map(tile.slots, range(tile.slot_cols))) / tile.slot_cols
    plain = Effort(
        products + (55 + 4 * tile.slot_cols + 4 * scans + 6 * shares) / request.words,
        edges / 2 + scans + 2 * shares + 2,
        100 + 25 * edges + 9 * products * request.words + 60 * (tile.team > WARP),
        n * _SCATTERED / request.spec.dtype.itemsize * request.lies_by_rows(request.main),
    )
    teams = WARP // lanes
    contest = Effort(
        (60 + 6 * edges + 8 * scans + 8 * levels) / request.words,
        2 * edges * min(teams, tile.slot_cols / 2) + scans + 4 * levels,
        400 + 30 * edges + 50 * scans + 120 * levels,
    )
    return total(plain, contest.times(1 - (1 - _CONTESTED) ** teams))


def _in_registers(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    # The solve branches on its pivots, which teams that share a warp may not.
    least = WARP if spec.routine.uses_k else 2
    for tile in tiles(spec.m, spec.m, request.words, lower=True):
        registers = 40 + (tile.slots() + tile.slot_rows + tile.slot_cols + 4) * request.words
        is_square = tile.p in (tile.q, 2 * tile.q)
        if not (is_square and least <= tile.team <= _MAX_TEAM and registers <= _MAX_REGISTERS):
            continue
        yield Schedule(
            name="registers",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}SymmetricTile<{spec.m}, {tile.p}, {tile.q}>",
            header="indefinite/registers.cuh",
            team=tile.team,
            registers=registers,
            effort=_step(request, tile).times(spec.m),
            patches=(tile.patch,) * len(spec.arguments),
            static_shared=_LINES * tile.line_bytes(spec.dtype.itemsize),
            workspace=Workspace(()),
        )


def _blocked(request: PlanRequest) -> Iterator[Schedule]:
    order = request.spec.m
    ld = round_up(order - 4, 8) + 4  # at which tensor-core fragments meet no bank conflict
    for schedule in blocked.schedules(request, order, "indefinite/blocked.cuh"):
        if (width := dict(schedule.parameters)["width"]) < order:
            # Each panel reads and writes the rest of the matrix, and each step reads the panel.
            rereads = 2 * schedule.effort.rereads + order * order * width / 4
            effort = replace(schedule.effort, rereads=rereads).times(
                request.spec.routine.search_slowdown
            )
            panel = Region("panel", "data", order, width, ld)
            yield replace(schedule, effort=effort, workspace=Workspace((panel,)))


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    yield from _in_registers(request)
    yield from _blocked(request)
