"""Schedules for hegv: those of heev, for the teams that can run the general form around it."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..estimate import CACHE_LINE
from ..model import Effort, PlanRequest, Schedule, total
from . import hermitian_eigen
from .tridiagonal_eigen import teams


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    n, vectors = request.spec.m, request.spec.has_vectors
    products = n**3 * (4 + 3 * vectors) / 6
    whole_warps = {max(WARP, team) for team in teams(request)}
    for schedule in hermitian_eigen.for_teams(request, sorted(whole_warps)):
        rounds = products / schedule.team + 8 * n
        # Unless they are staged, a lone thread takes a cache line for each access of a product.
        moved = 3 * CACHE_LINE / request.spec.dtype.itemsize if schedule.team == 1 else 1
        around = Effort(6 * rounds, 4 * rounds, 40 * rounds, rereads=products * moved)
        yield replace(schedule, effort=total(schedule.effort, around))
