"""A problem for each thread in sterf and steqr (templates/eigen/ql.cuh).

It is the general form, whose own estimate cannot see that only here do the lanes of a warp follow
different recurrences.
"""

from collections.abc import Iterator

from ..model import Effort, PlanRequest, Schedule, total
from .tridiagonal_eigen import iteration


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    n = request.spec.m
    rows = n * request.spec.has_vectors
    sweeps = iteration(request, 1, rows, 12 + 8 * rows)
    yield Schedule(
        name="serial",
        parameters=(),
        tag="{detail}General",
        header="eigen/ql.cuh",
        team=1,
        registers=32 + 12 * request.words,
        effort=total(sweeps, Effort(0, 0, 40 * n * n * (2 + rows), rereads=4 * n * n * (1 + rows))),
    )
