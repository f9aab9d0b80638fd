"""Schedules for a solve with LU factors: two substitutions, and perhaps the interchanges."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import Schedule, Setting
from . import substitution

INTERCHANGE_LATENCY = 60  # cycles; each waits for the one before


def schedules(setting: Setting) -> Iterator[Schedule]:
    spec = setting.spec
    factors, *pivots, sides = spec.routine.operands
    without_pivots = replace(
        setting,
        spec=replace(spec, routine=replace(spec.routine, operands=(factors, sides))),
        by_rows=(setting.by_rows[0], setting.by_rows[-1]),
    )
    for schedule in substitution.schedules(without_pivots):
        of_factors, of_sides = schedule.patches
        latency = schedule.work.latency + len(pivots) * spec.m * INTERCHANGE_LATENCY
        yield replace(
            schedule,
            work=replace(schedule.work, latency=latency),
            patches=(of_factors, *[(1, 1)] * len(pivots), of_sides),
        )
