"""Schedules for the LU factorisation, alone or with a solve (templates/lu)."""

from collections.abc import Iterator

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div
from . import lu_grid, lu_panels
from .general import reduction_bytes
from .lu_steps import (
    MAX_SLOT_ROWS,
    block_cap,
    instructions,
    pivot_step,
    riding_sides,
    shared_row_bytes,
    sides,
    step_count,
    swaps,
    total_of,
)
from .tile import MAX_TILE_REGISTERS, MAX_UNROLLED, POWERS, Tile

MAX_LONE_ROWS = 16
MAX_TEAM = 512
SHORT_ROW, LONG_ROW = 12, 32  # registers
CACHED_TEXT = 2000  # instructions
# In the texts of lu/rows.cuh and lu/columns.cuh. Compile time grows with their square.
MAX_ROW_UPDATES, MAX_COLUMN_UPDATES = 2800, 1500
MAX_RUN = 13  # entries of the pivot row that a thread holds at once


def _solve_from_memory(request: PlanRequest, tile: Tile, triangles: int) -> Effort:
    steps = triangles * request.spec.m * ceil_div(sides(request), tile.q)
    busy = min(1, sides(request) / tile.q)
    return Effort(steps * (tile.slot_rows / 2 + 3) * busy, steps * 2 * busy, steps * 50)


def _in_tile(
    request: PlanRequest, tile: Tile, shared_row: bool, registers: int, effort: Effort, static: int
) -> Schedule:
    rides = riding_sides(request) > 0
    broadcast = "shared_memory" if shared_row else "shuffles"
    return Schedule(
        name="shared_row" if shared_row else "registers",
        parameters=(("p", tile.p), ("q", tile.q)),
        tag=f"{{detail}}LuTile<{tile.p}, {tile.q}, {{detail}}Broadcast::{broadcast}, "
        f"{str(rides).lower()}>",
        header="lu/registers.cuh",
        team=tile.team,
        registers=registers,
        effort=effort if rides else total_of(effort, _solve_from_memory(request, tile, 2)),
        patches=(tile.patch,) * len(request.spec.arguments),
        static_shared=static,
        register_cap=block_cap(registers, tile.team),
    )


def _fits(request: PlanRequest, tile: Tile, updates: float) -> bool:
    return (
        tile.slot_rows <= (MAX_LONE_ROWS if tile.team == 1 else MAX_SLOT_ROWS)
        and tile.slots() * request.words <= MAX_TILE_REGISTERS
        and updates * (4 if request.spec.is_complex else 1) <= MAX_UNROLLED
    )


def _by_rows(request: PlanRequest, tile: Tile) -> Iterator[Schedule]:
    """lu/rows.cuh"""
    steps, words, rows = step_count(request), request.words, tile.slot_rows
    renumbers = swaps(request) and tile.p > 1
    live = rows if renumbers else rows - (steps - 1) / tile.p / 2
    broadcast = steps * (tile.cols - (steps - 1) / 2)
    updates = broadcast * live * (1 if renumbers else 1.3)
    if updates > MAX_ROW_UPDATES or not _fits(request, tile, updates + broadcast * (tile.p > 1)):
        return
    solves = riding_sides(request) * steps
    common = total_of(
        pivot_step(request, tile.p, live).times(steps),
        Effort(updates + 3 * tile.slots(), 0, 0),
        Effort(3 * live + 3, 2 * (tile.p > 1), 70 if tile.p > 1 else 15).times(solves),
    )
    run = min(tile.cols, MAX_RUN) if request.spec.precision == "f64" and tile.p > 1 else 2
    # Every step is unrolled, and text that outgrows the instruction cache issues more slowly.
    text = common.arithmetic * (4 if request.spec.is_complex else 1) + broadcast * words
    common = total_of(common, Effort(instructions(request, max(0, text - CACHED_TEXT) / 2), 0, 0))
    registers = 24 + (tile.slots() + rows + run) * words + 4 * rows
    # A selection issues at half the rate of a multiply-add.
    if tile.p == 1:
        selections = 4 * words * steps * (live - 1) * tile.cols * swaps(request)
        own = Effort(instructions(request, selections), 0, 0)
        yield _in_tile(request, tile, False, registers, total_of(common, own), 0)
        return
    # Shuffles suit short rows, and lanes with few rows to select from.
    if tile.cols * words < LONG_ROW or rows <= 2 or not renumbers:
        selections = 2 * words * broadcast * (rows - 1) * renumbers
        own = Effort(instructions(request, selections), broadcast, 30 * steps)
        yield _in_tile(request, tile, False, registers, total_of(common, own), 0)
    if tile.cols * words >= SHORT_ROW:
        own = Effort(0, broadcast * (0.6 + 0.3 * (rows if renumbers else 1)), 70 * steps)
        static = shared_row_bytes(request, tile.cols)
        yield _in_tile(request, tile, True, registers + 4 * rows, total_of(common, own), static)


def _by_columns(request: PlanRequest, tile: Tile) -> Iterator[Schedule]:
    """lu/columns.cuh"""
    steps, words, rows = step_count(request), request.words, tile.slot_rows
    width = tile.slot_cols - (steps / tile.q - 1) / 2  # of an update, on average
    columns = ceil_div(steps, tile.q) * rows  # each is unrolled, in each slot row
    if columns * width > MAX_COLUMN_UPDATES or not _fits(request, tile, columns * (width + 12)):
        return
    live = rows if swaps(request) else (rows + 1) / 2
    pivot = pivot_step(request, WARP, live)
    step = Effort(
        width * live + instructions(request, 20) + pivot.arithmetic / tile.q,
        width + live + 2,
        pivot.latency + 2 * pivot.arithmetic + 150,
    )
    effort = total_of(step.times(steps), Effort(3 * tile.slots(), 0, 0))
    if riding_sides(request):
        effort = total_of(effort, _solve_from_memory(request, tile, 1))
    registers = 22 + (tile.slots() + min(tile.slot_cols, MAX_RUN) + rows) * words
    message = WARP * (rows * request.spec.dtype.itemsize + 4) + 16
    static = 2 * message + WARP * rows * 4 + reduction_bytes(request, tile.team)
    yield _in_tile(request, tile, False, registers, effort, static)


def _in_registers(request: PlanRequest) -> Iterator[Schedule]:
    rows, cols = request.spec.m, request.spec.n + riding_sides(request)
    for p in POWERS:
        if p < 2 * rows:
            yield from _by_rows(request, Tile(rows, cols, p, 1))
    for q in POWERS[1:]:
        if 2 * rows > WARP and 4 * q <= cols and WARP * q <= MAX_TEAM:
            yield from _by_columns(request, Tile(rows, cols, WARP, q))


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    yield from _in_registers(request)
    yield from lu_grid.schedules(request)
    yield from lu_panels.schedules(request)
