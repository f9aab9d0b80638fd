"""Schedules for a solve with LU factors: two substitutions, and perhaps the interchanges."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import PlanRequest, Schedule
from . import substitution

INTERCHANGE_LATENCY = 60  # cycles; each waits for the one before


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    factors, *pivots, sides = spec.routine.operands
    without_pivots = replace(
        request,
        spec=replace(spec, routine=replace(spec.routine, operands=(factors, sides))),
        by_rows=(request.by_rows[0], request.by_rows[-1]),
    )
    for schedule in substitution.schedules(without_pivots):
        of_factors, of_sides = schedule.patches
        latency = schedule.effort.latency + len(pivots) * spec.m * INTERCHANGE_LATENCY
        yield replace(
            schedule,
            effort=replace(schedule.effort, latency=latency),
            patches=(of_factors, *[(1, 1)] * len(pivots), of_sides),
        )
