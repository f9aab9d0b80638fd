"""A window in registers that slides along a narrow band (templates/banded)."""

from collections.abc import Iterator

from ..model import Effort, PlanRequest, Schedule, ceil_div
from ..staging import BANK_BYTES

MAX_COLUMNS = 4  # right-hand sides that share a pass
_MAX_HELD_REGISTERS = 200
_TEAMS = 1, 4, 8
_MAX_DEPTH = 4
_STEP_INSTRUCTIONS = 25  # for a division and the loop
_STEP_LATENCY = 100
_LONE_ACCESS = 24  # in shuffles: lone threads each touch their own cache line


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec, band = request.spec, request.spec.arguments[0]
    rides = any(argument.is_destroyed for argument in spec.arguments)  # b goes through with ab
    if rides and spec.k > MAX_COLUMNS:
        return
    factors = rides or band.is_written
    columns = min(spec.k, MAX_COLUMNS) * spec.routine.uses_k
    passes = factors + (2 - rides) * ceil_div(spec.k, MAX_COLUMNS) * spec.routine.uses_k
    line = band.rows + columns
    window = (spec.kl + 1) * line if factors else band.rows * (columns + 1)
    moved = spec.m * line * (factors + ceil_div(columns and spec.k, MAX_COLUMNS))
    for team in _TEAMS:
        # A team loads up to a cache line of each diagonal at a time.
        deepest = max(1, min(_MAX_DEPTH, BANK_BYTES // (team * spec.dtype.itemsize)))
        depth = min(deepest, (_MAX_HELD_REGISTERS // request.words - window - line) // (2 * line))
        if depth < 1:
            continue
        yield Schedule(
            name="window",
            parameters=(("team", team), ("depth", depth)),
            tag=f"{{detail}}BandWindow<{depth}, {max(columns, 1)}>",
            header="banded/band.cuh",
            team=team,
            registers=40 + (window + (2 * depth + 1) * line) * request.words,
            effort=Effort(
                # Each multiply-add comes with about two selects.
                1.5 * spec.routine.flops(spec) + passes * spec.m * _STEP_INSTRUCTIONS,
                moved * (1 if team > 1 else _LONE_ACCESS),
                passes * spec.m * _STEP_LATENCY,
                spec.m * line * (passes > 1),
            ),
            patches=tuple(
                (1, team) if a.shape[1:] == (spec.m,) else (team, 1) for a in spec.arguments
            ),
        )
