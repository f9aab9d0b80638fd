"""Elimination on a grid of threads (lu/grid_elimination.cuh), and the LU schedules made of it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..._architectures import WARP, register_limit
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up, total
from .general import reduction_bytes
from .lu_steps import instructions, pivot_step, sides, step_count, swaps, total_of
from .register_caps import FOUR_WARPS, cap_for, squeezed
from .tile import MAX_UNROLLED, POWERS, Tile, tiles

MAX_ROWS = 256  # they are numbered in bytes
MAX_TEAM = 512
# Each slot column has its own text, which must compile quickly and stay in the instruction cache.
MAX_SLOTS, MAX_SLOTS_IN_LINE = 128, 16
MAX_COLUMN_SLOTS = 8  # of the pivot column
SPARE_REGISTERS = 16
LEAST_REGISTERS = 12  # of a tile; with fewer, a thread would do little but exchange


class Elimination(NamedTuple):
    tile: Tile
    registers: int
    effort: Effort
    static_shared: int


def _shares_bytes(request: PlanRequest, count: int, ways: int, team: int) -> int:
    return ways * (ceil_div(count * request.spec.dtype.itemsize, 16) | (team < WARP)) * 16


def _stalled(request: PlanRequest, effort: Effort) -> Effort:
    """Most of a warp's instructions wait for one just before them."""
    issued = effort.issued * (4 if request.spec.is_complex else 1)
    return replace(effort, latency=effort.latency + 2 * issued)


def _step(request: PlanRequest, tile: Tile, width: float) -> Effort:
    """With an update of `width` slot columns."""
    lanes, warps, rows = min(tile.team, WARP), ceil_div(tile.team, WARP), tile.slot_rows
    dealt = ceil_div(tile.rows, lanes)
    search = pivot_step(request, lanes, dealt)
    row_stores = rows * (1 + width * request.words / 4) if lanes < WARP else 10
    return Effort(
        rows * width + search.arithmetic / warps + instructions(request, 40 + row_stores),
        (rows * (tile.q > 1) + width) * (1 if lanes == WARP else 1.5) + search.exchanges / warps,
        search.latency + 200 + (200 + 2 * search.arithmetic) * (warps > 1),
    )


def eliminations(request: PlanRequest) -> Iterator[Elimination]:
    spec, words, steps = request.spec, request.words, step_count(request)
    for tile in tiles(spec.m, spec.n, words) if spec.m <= MAX_ROWS else ():
        lanes, rows, cols = min(tile.team, WARP), tile.slot_rows, tile.slot_cols
        dealt, unrolled = ceil_div(spec.m, lanes), ceil_div(steps, tile.q)
        width = cols - (unrolled - 1) / 2
        text = unrolled * (rows * width * (4 if spec.is_complex else 1) + 100)
        registers = 24 + (tile.slots() + rows + 4) * words + dealt * (2 + words)
        if (
            tile.p == 1
            or tile.team > MAX_TEAM
            or max(rows, cols) > MAX_SLOTS_IN_LINE
            or tile.slots() > MAX_SLOTS
            or dealt > MAX_COLUMN_SLOTS
            or tile.slots() * words < LEAST_REGISTERS
            or text > MAX_UNROLLED
            or registers > register_limit(tile.team)
        ):
            continue
        column_lines = (tile.q > 1) * (2 if tile.team > WARP else 1)
        static = (
            _shares_bytes(request, cols, tile.q, tile.team)
            + column_lines * _shares_bytes(request, dealt * lanes // tile.p, tile.p, tile.team)
            + round_up(2 * spec.m, 16)
            + reduction_bytes(request, tile.team)
        )
        moves = Effort(instructions(request, 4 * tile.slots()), 0, 0)
        effort = _stalled(request, total_of(_step(request, tile, width).times(steps), moves))
        yield Elimination(tile, registers, effort, static)


def register_cap(registers: int, team: int) -> int:
    """Keeps the compiler from giving up a resident block."""
    return cap_for(registers) if team > WARP and registers > 80 else 0


def with_squeezed(request: PlanRequest, schedule: Schedule) -> Iterator[Schedule]:
    """A step waits more than it issues, so another resident warp is worth a few registers."""
    yield schedule
    least = max(FOUR_WARPS, schedule.registers - SPARE_REGISTERS)
    yield from squeezed(request, schedule, least, schedule.registers - 1)


class Slabs(NamedTuple):
    lanes: int  # for one side
    columns: int  # for each lane
    rounds: int
    effort: Effort


_NO_SOLVE = Slabs(1, 1, 0, Effort(0, 0, 0))


def slabs_after(request: PlanRequest, tile: Tile, count: int) -> list[Slabs]:
    """Solves for `count` sides in the registers that the matrix has left, the quickest first."""
    n, found = request.spec.m, []
    for lanes in (lanes for lanes in POWERS if lanes <= tile.team):
        rows, share = ceil_div(n, lanes), ceil_div(count, tile.team // lanes)
        rounds = ceil_div(share, max(1, (tile.slots() + tile.slot_cols) // rows))
        columns, warps = ceil_div(share, rounds), ceil_div(tile.team, WARP)
        busy = min(warps, ceil_div(count, min(tile.team, WARP) // lanes * columns))
        live, part = (rows + 1) / 2, busy / warps
        step = Effort(
            ((live + 1.5) * columns + 3) * part, (live + columns) * part, 50, n * busy / 2
        )
        if rows <= MAX_SLOTS_IN_LINE:
            found.append(
                Slabs(lanes, columns, rounds, _stalled(request, step.times(2 * n * rounds)))
            )
    return sorted(found, key=lambda slabs: slabs.effort.issued + slabs.effort.latency / 8)


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    count = sides(request)
    for tile, registers, effort, static in eliminations(request) if swaps(request) else ():
        lanes, columns, _, solve = slabs_after(request, tile, count)[0] if count else _NO_SOLVE
        of_sides = lanes, min(tile.team, WARP) // lanes
        schedule = Schedule(
            name="grid",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}LuGrid<{tile.p}, {tile.q}, {lanes}, {columns}>",
            header="lu/grid.cuh",
            team=tile.team,
            registers=registers,
            effort=total(effort, solve),
            patches=(tile.patch, (1, 1), of_sides),
            rereads_first=count > 0,
            static_shared=static,
            register_cap=register_cap(registers, tile.team),
            streamed=None if count else "a",
        )
        yield from with_squeezed(request, schedule)
