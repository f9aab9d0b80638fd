"""Schedules for inverses and products of triangles (templates/inverse)."""

from collections.abc import Iterator

from ..model import Schedule, Setting
from . import blocked

MAX_WIDTH = 16  # a corner's product is unrolled, and a wider one takes many seconds to compile


def schedules(setting: Setting) -> Iterator[Schedule]:
    for schedule in blocked.schedules(setting, setting.spec.m, "inverse/blocked.cuh"):
        if dict(schedule.parameters)["width"] <= MAX_WIDTH:
            yield schedule
