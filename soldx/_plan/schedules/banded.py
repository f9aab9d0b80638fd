"""A window in registers that slides along a band (templates/banded/window.cuh)."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from ..estimate import SECTOR
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up, total
from ..staging import ALIGNMENT

MAX_COLUMNS = 4  # right-hand sides that share a pass
_MAX_HELD_REGISTERS = 200
_TEAMS, _WIDE_TEAMS = (1, 4, 8), (16, 32)
_DEPTHS = 1, 2, 4, 8
_MAX_RUN = 32  # steps that a team moves at once
_MIN_WIDE = 6  # diagonals beside the main one, for a team to share the window
_STEP_INSTRUCTIONS = 25  # for a division and the loop
_STEP_LATENCY = 100


@dataclass(frozen=True)
class _Sweeps:
    """What a routine does at each of its n steps."""

    columns: int  # right-hand sides in a pass
    factors: bool
    has_pivots: bool
    row: int  # elements in a row of the window
    solves: int  # passes after the factorisation
    slot: int  # elements in the longest line

    @classmethod
    def of(cls, request: PlanRequest) -> "_Sweeps":
        spec, band = request.spec, request.spec.arguments[0]
        rides = any(argument.is_destroyed for argument in spec.arguments)  # b goes through with ab
        sides = spec.k * spec.routine.uses_k
        columns, has_pivots = min(sides, MAX_COLUMNS), band.rows > spec.kl + 1
        keeps_pivots = any(argument.operand.role == "pivots" for argument in spec.arguments)
        return cls(
            columns,
            rides or band.is_written,
            has_pivots,
            band.rows - spec.kl * keeps_pivots + columns * rides,
            (2 - rides) * ceil_div(sides, MAX_COLUMNS),
            band.rows + max(columns, keeps_pivots),
        )


def _solving(request: PlanRequest, sweeps: _Sweeps) -> Effort:
    """One step of each pass, by the first member."""
    step = Effort(
        _STEP_INSTRUCTIONS / request.words + 1.3 * sweeps.row * sweeps.columns,
        sweeps.row / 3,
        _STEP_LATENCY + 4 * sweeps.row * request.words,
    )
    return step.times(sweeps.solves)


def _factoring(request: PlanRequest, sweeps: _Sweeps, team: int, rows: int) -> Effort:
    """One step, with that many rows in each member; or if 0, all in the first."""
    if not rows:
        # With pivots, each multiply-add comes with two selects.
        products = request.spec.kl * sweeps.row * (3 if sweeps.has_pivots else 0.5)
        step = Effort(products + _STEP_INSTRUCTIONS, sweeps.row / 2, 2 * _STEP_LATENCY)
    else:
        shuffles = 2 * (team.bit_length() - 1) * sweeps.has_pivots
        accesses = sweeps.row / 4 * (1 + rows * (1 + sweeps.has_pivots))
        step = Effort(
            rows * (sweeps.row + 12) + _STEP_INSTRUCTIONS + shuffles,
            accesses + shuffles,
            2 * _STEP_LATENCY + 30 * shuffles,
        )
    return step.times(sweeps.factors)


def _moving(request: PlanRequest, sweeps: _Sweeps, team: int, depth: int, rows: int) -> Effort:
    """Device memory is slower for parts of sectors, short pieces, and no run on its way."""
    moved = (sweeps.row + sweeps.columns) * (2 * sweeps.factors + sweeps.solves)
    access = team * request.spec.dtype.itemsize
    waste = (
        max(1, 1.5 * SECTOR / access) ** 0.8
        * (1 + SECTOR / 2 / (access * depth))
        * (1.3 if rows else 1)
    )
    return Effort(4 * moved / team, 2 * moved / team, 0, moved * (waste - 1))


def _window(
    request: PlanRequest, sweeps: _Sweeps, team: int, depth: int, rows: int
) -> Schedule | None:
    spec, itemsize = request.spec, request.spec.dtype.itemsize
    solving = sweeps.row * (sweeps.columns + 0.5) * (sweeps.solves > 0)
    if rows:
        held = max(solving, (rows + 0.5) * sweeps.row)
        wide = ALIGNMENT // itemsize
        length, slots = (ceil_div(sweeps.slot, wide) | 1) * wide, depth * team + 1
    else:
        window = (spec.kl + 1) * sweeps.row * (1 if sweeps.has_pivots else 0.6) * sweeps.factors
        held = max(solving, window) + (depth * (1 + (team == 1)) + 1) * (sweeps.row + 1)
        length, slots = round_up(sweeps.slot, max(1, 8 // itemsize)), (depth + 1) * team
    if held * request.words > _MAX_HELD_REGISTERS:
        return None
    step = total(
        _factoring(request, sweeps, team, rows),
        _solving(request, sweeps),
        _moving(request, sweeps, team, depth, rows),
    )
    return Schedule(
        name="wide" if rows else "window",
        parameters=(("team", team), ("depth", depth)),
        tag=f"{{detail}}BandWindow<{depth}, {length}, {max(sweeps.columns, 1)}, {rows}>",
        header="banded/window.cuh",
        team=team,
        registers=40 + int(held) * request.words,
        effort=step.times(spec.m),
        patches=tuple((1, team) if a.shape[1:] == (spec.m,) else (team, 1) for a in spec.arguments),
        static_shared=slots * length * itemsize * (team > 1),
    )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec, sweeps = request.spec, _Sweeps.of(request)
    if spec.k > MAX_COLUMNS and any(argument.is_destroyed for argument in spec.arguments):
        return
    shapes = [(team, 0) for team in _TEAMS if team == 1 or team * spec.dtype.itemsize >= SECTOR]
    if spec.kl + spec.ku >= _MIN_WIDE:
        shapes += [(team, ceil_div(spec.kl + 1, team)) for team in _WIDE_TEAMS]
    for (team, rows), depth in itertools.product(shapes, _DEPTHS):
        if team * depth <= _MAX_RUN and (window := _window(request, sweeps, team, depth, rows)):
            yield window
