"""Teams for trsyl (templates/schur/sylvester.cuh)."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import Effort, PlanRequest, Schedule, ceil_div
from . import hessenberg


def by_blocks(
    request: PlanRequest, header: str, team: int, rounds: float, terms: float, waves: int
) -> Schedule:
    """Each member solves for `rounds` blocks, after a sum of so many `terms` for each."""
    side = 1 if request.spec.is_complex else 2
    solving = 12 * side**4
    effort = Effort(
        rounds * (terms * (side * side + side) + solving),
        rounds * 2 * side * (terms + 4),
        rounds * (12 * terms + 3 * solving) + waves * hessenberg.barrier_cycles(team),
        rereads=2 * request.main.elements * terms,
    )
    schedule = hessenberg.in_memory(request, header, team, effort)
    return replace(schedule, registers=40 + (12 + 4 * side * side) * request.words)


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    m, n = request.spec.m, request.spec.n
    for team in hessenberg.teams(min(m, n)):
        rounds = m * n if team == 1 else (m + n) * (ceil_div(min(m, n), team) + 1) / 2
        yield by_blocks(request, "schur/sylvester.cuh", team, rounds, (m + n) / 2, m + n)
