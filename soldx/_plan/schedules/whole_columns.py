"""For routines in which each thread passes down whole columns."""

from collections.abc import Iterator

from ..model import PlanRequest, Schedule
from .one_pass import teams_for


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    main = request.main
    return teams_for(request, main.rows if main.mirrored else main.cols, lambda lanes: (1, lanes))
