"""Schedules for inverses and products of triangles (templates/inverse)."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP, register_limit
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up
from . import blocked
from .general import reduction_bytes
from .lu_grid import register_cap
from .lu_steps import instructions
from .tile import MAX_UNROLLED, Tile, tiles

MAX_WIDTH = 16  # a corner's product is unrolled, and a wider one takes many seconds to compile
MAX_TEAM = 512
PANEL_PASSES = 2.5  # as timed on an H100, over the estimate for a factorisation's panels


def _sweep(tile: Tile) -> Effort:
    """The inverse of one triangle, or the product of two of which half is wanted."""
    n, rows, cols = tile.rows, (tile.slot_rows + 1) / 2, (tile.slot_cols + 1) / 2
    products = (tile.slot_rows + 2) * (tile.slot_cols + 2) / 6
    step = Effort(products + cols + 2, rows + cols * (tile.team > 1), 50 if tile.team > 1 else 10)
    return step.times(n)


def _in_registers(request: PlanRequest) -> Iterator[Schedule]:
    spec, n, words = request.spec, request.spec.m, request.words
    is_lower = request.main.part != "whole"
    sweeps = round(3 * spec.routine.flops(spec) / n**3)
    for tile in tiles(n, n, words, is_lower):
        rows, cols, sweep = tile.slot_rows, tile.slot_cols, _sweep(tile)
        registers = 24 + (tile.slots() + rows + cols) * words
        text = sweeps * sweep.issued / n * ceil_div(n, min(tile.p, tile.q)) * min(2, tile.p)
        if (
            tile.team > MAX_TEAM
            or max(tile.p, tile.q) > 4 * min(tile.p, tile.q)
            or registers > register_limit(tile.team)
            or text * (4 if spec.is_complex else 1) > MAX_UNROLLED
        ):
            continue
        traced = 0 if is_lower else ceil_div(n, tile.team)  # columns, through the interchanges
        others = instructions(request, 4 * n * traced + sweeps * (2 * tile.slots() + 12 * rows))
        effort = sweep.times(sweeps)
        yield Schedule(
            name="registers",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}InverseTile<{tile.p}, {tile.q}>",
            header="inverse/registers.cuh",
            team=tile.team,
            registers=registers,
            effort=Effort(
                effort.arithmetic + others,
                effort.exchanges,
                effort.latency,
                sweeps * n * n * ceil_div(tile.team, WARP),
            ),
            patches=(tile.patch,),
            static_shared=reduction_bytes(request, tile.team)
            + round_up(2 * traced * tile.team, 16) * (tile.p > 1),
            register_cap=register_cap(registers, tile.team),
        )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    yield from _in_registers(request)
    for schedule in blocked.schedules(request, request.spec.m, "inverse/blocked.cuh"):
        if dict(schedule.parameters)["width"] <= MAX_WIDTH:
            yield replace(schedule, effort=schedule.effort.times(PANEL_PASSES))
