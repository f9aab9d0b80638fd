"""Schedules for gehrd, and the teams that every routine of templates/schur can take.

In memory they are all the general form, whose teams may share a warp. Its own estimate cannot see
that the steps are serial, nor that they go along rows and columns in turn.
"""

from collections.abc import Iterator

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up
from .general import reduction_bytes

MAX_HELD_ORDER = 10  # the text grows with its cube
MAX_HELD_REGISTERS = 200
_LANES = (1, 2, 4, 8, 16, WARP)
_MAX_WARPS = 16
_MAX_LINES_EACH = 12  # for a member of a team within a warp


def teams(lines: int) -> list[int]:
    """Those worth trying, to share out so many rows or columns."""
    within = [t for t in _LANES if t < 2 * lines and (lines <= _MAX_LINES_EACH * t or t == WARP)]
    most = min(round_up(lines, WARP), _MAX_WARPS * WARP)
    return within + [t for t in sorted({2 * WARP, 4 * WARP, most}) if WARP < t <= most]


def barrier_cycles(team: int) -> int:
    return 0 if team == 1 else 10 if team <= WARP else 40


def in_memory(request: PlanRequest, header: str, team: int, effort: Effort) -> Schedule:
    return Schedule(
        name="lines",
        parameters=(("team", team),),
        tag="{detail}General",
        header=header,
        team=team,
        registers=40 + 14 * request.words,
        effort=effort,
        static_shared=reduction_bytes(request, team),
        is_crossed=True,
    )


def held(request: PlanRequest, matrices: int, effort: Effort) -> Iterator[Schedule]:
    """One thread, with so many matrices in its registers."""
    n = request.spec.m
    registers = matrices * n * n * request.words
    if n <= MAX_HELD_ORDER and registers <= MAX_HELD_REGISTERS:
        yield Schedule(
            name="thread",
            parameters=(),
            tag="{detail}HeldSchur",
            header="schur/schur.cuh",
            team=1,
            registers=registers + 28 + 12 * request.words,
            effort=effort,
            is_crossed=True,
        )


def reduction(n: int, team: int, bases: int = 0) -> Effort:
    """In memory. Each term of a line takes two products, four loads and a store."""
    terms = n * n / 2 * ((1 + bases) * ceil_div(n, team) + (2 * n / 3 / team + 0.5))
    return Effort(
        3 * terms + n * n + 80 * n,
        5 * terms + n * n / 2,
        40 * terms + 6 * n * n + n * (300 + 4 * barrier_cycles(team)),
        rereads=(5 / 3 + bases) * n**3,
    )


def held_reduction(n: int, bases: int = 0) -> Effort:
    return Effort((5 / 3 + bases) * n**3 + 40 * n, 2 * (1 + bases) * n * n, 150 * n)


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    n = request.spec.m
    yield from held(request, 1, held_reduction(n))
    for team in teams(n):
        yield in_memory(request, "schur/schur.cuh", team, reduction(n, team))
