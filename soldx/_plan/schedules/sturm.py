"""A problem for each thread in stebz (templates/bisection).

It is the general form, whose own estimate cannot see that a lone thread counts at several points
for each entry that it loads.
"""

from collections.abc import Iterator

from ..model import Effort, PlanRequest, Schedule
from .general import products_of

WAITING = 1.15  # for the slowest problem of a warp


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    rounds = WAITING * products_of(request)
    yield Schedule(
        name="serial",
        parameters=(),
        tag="{detail}General",
        header="bisection/sturm.cuh",
        team=1,
        registers=96,
        effort=Effort(6 * rounds, 3 * rounds, 20 * rounds, rereads=4 * rounds),
    )
