"""Schedules for tridiagonal systems (templates/tridiagonal)."""

import math
from collections.abc import Iterator

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div
from ..staging import BANK_BYTES
from .general import reduction_bytes
from .tile import POWERS

MAX_RUN_REGISTERS = 200
MAX_COLUMNS = 4  # right-hand sides that share one elimination
# Cyclic reduction finds each lane's unknown on its own, so their errors do not cancel in the
# residual. With one row a lane and more lanes than this, second differences fail LAPACK's test.
MAX_LANES_WITH_ONE_ROW = 8
LONG_FROM = 129  # the order from which runs may stay in memory


def _teams(request: PlanRequest, p: int, columns: int) -> Iterator[tuple[int, int]]:
    """Team sizes, each with the number of turns in which it gets through the right-hand sides."""
    enough = p * ceil_div(request.spec.k, columns)
    for team in sorted({*POWERS, *request.team_sizes}):
        if p <= team < 2 * enough:
            yield team, ceil_div(enough, team)


def _division_latency(request: PlanRequest) -> int:
    return 60 if request.spec.precision == "f32" else 130


def _in_registers(request: PlanRequest, p: int, rows: int, columns: int) -> Iterator[Schedule]:
    held = rows * (3 + columns) * request.words
    if held > MAX_RUN_REGISTERS or (rows == 1 and p > MAX_LANES_WITH_ONE_ROW):
        return
    joins = p.bit_length() - (rows == 1 or p == 1)
    # Lanes that lie a run apart meet in the banks of shared memory, or of the cache.
    crowding = math.gcd(rows, BANK_BYTES // request.spec.dtype.itemsize, WARP) if p > 1 else 1
    together = max(1, p // rows)  # a patch of this many lanes is as well coalesced
    for team, turns in _teams(request, p, columns):
        yield Schedule(
            name="runs",
            parameters=(("p", p), ("rows", rows), ("columns", columns), ("team", team)),
            tag=f"{{detail}}Runs<{p}, {rows}, {columns}>",
            header="tridiagonal/registers.cuh",
            team=team,
            registers=24 + held,
            effort=Effort(
                turns * (rows + joins) * (18 + 6 * columns),
                turns * (rows * (3 + 2 * columns) * (crowding - 1) + joins * (4 + 2 * columns)),
                turns * ((rows + joins) * _division_latency(request) + 30 * joins),
            ),
            patches=((together, 1),) * 3 + ((together, min(team, WARP) // p),),
            static_shared=reduction_bytes(request, team),
        )


def _in_memory(request: PlanRequest, p: int) -> Iterator[Schedule]:
    for team, turns in _teams(request, p, 1):
        steps = turns * 3 * ceil_div(request.spec.m, p)
        yield Schedule(
            name="long_runs",
            parameters=(("p", p), ("team", team)),
            tag=f"{{detail}}LongRuns<{p}>",
            header="tridiagonal/gtsv.cuh",
            team=team,
            registers=40 + 8 * request.words,
            effort=Effort(30 * steps, 8 * steps, steps * (_division_latency(request) + 60)),
            static_shared=reduction_bytes(request, team),
        )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    for p in (p for p in POWERS if p < 2 * spec.m):
        shortest = ceil_div(spec.m, p)
        # A run of odd length is free of bank conflicts, at the price of some idle lanes.
        for rows in sorted({shortest, shortest | (p > 1 and shortest > 2)}):
            for columns in sorted({1, min(spec.k, MAX_COLUMNS)}):
                yield from _in_registers(request, p, rows, columns)
    if spec.m >= LONG_FROM:
        yield from _in_memory(request, WARP)
