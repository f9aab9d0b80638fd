"""Schedules for inverses and products of triangles (templates/inverse)."""

from collections.abc import Iterator

from ..model import PlanRequest, Schedule
from . import blocked

MAX_WIDTH = 16  # a corner's product is unrolled, and a wider one takes many seconds to compile


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    for schedule in blocked.schedules(request, request.spec.m, "inverse/blocked.cuh"):
        if dict(schedule.parameters)["width"] <= MAX_WIDTH:
            yield schedule
