"""Teams for trsqrt (templates/schur/root.cuh)."""

from collections.abc import Iterator

from ..model import PlanRequest, Schedule, ceil_div
from . import hessenberg, sylvester


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    n = request.spec.m
    for team in hessenberg.teams(n):
        rounds = sum(ceil_div(length, team) for length in range(1, n + 1))
        yield sylvester.by_blocks(request, "schur/root.cuh", team, rounds, n / 3, n)
