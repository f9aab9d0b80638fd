"""Schedules for hegv: those of heev, for the teams that can run the general form around it."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..estimate import CACHE_LINE
from ..model import Schedule, Setting, Work, total
from . import hermitian_eigen
from .tridiagonal_eigen import teams


def schedules(setting: Setting) -> Iterator[Schedule]:
    n, vectors = setting.spec.m, setting.spec.has_vectors
    products = n**3 * (4 + 3 * vectors) / 6
    whole_warps = {max(WARP, team) for team in teams(setting)}
    for schedule in hermitian_eigen.for_teams(setting, sorted(whole_warps)):
        rounds = products / schedule.team + 8 * n
        # Unless they are staged, a lone thread takes a cache line for each access of a product.
        moved = 3 * CACHE_LINE / setting.spec.dtype.itemsize if schedule.team == 1 else 1
        around = Work(6 * rounds, 4 * rounds, 40 * rounds, rereads=products * moved)
        yield replace(schedule, work=total(schedule.work, around))
