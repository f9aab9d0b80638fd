"""Teams for trsyl (templates/schur/sylvester.cuh)."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import Effort, PlanRequest, Schedule, ceil_div
from . import hessenberg


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    m, n = request.spec.m, request.spec.n
    side = 1 if request.spec.is_complex else 2
    for team in hessenberg.teams(min(m, n)):
        rounds = m * n if team == 1 else (m + n) * (ceil_div(min(m, n), team) + 1) / 2
        terms, solving = (m + n) / 2, 12 * side**4
        effort = Effort(
            rounds * (terms * (side * side + side) + solving),
            rounds * 2 * side * (terms + 4),
            rounds * (12 * terms + 3 * solving) + (m + n) * hessenberg.barrier_cycles(team),
            rereads=m * n * (m + n),
        )
        schedule = hessenberg.in_memory(request, "schur/sylvester.cuh", team, effort)
        yield replace(schedule, registers=40 + (12 + 4 * side * side) * request.words)
