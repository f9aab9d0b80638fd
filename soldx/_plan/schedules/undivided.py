"""Schedules for a stedc that is too small to divide, which are those of steqr."""

from collections.abc import Iterator
from dataclasses import replace

from ..._routines.divide import MOST_UNDIVIDED
from ..._routines.workspace import Workspace
from ..model import PlanRequest, Schedule
from . import ql


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    for schedule in ql.schedules(request) if request.spec.m <= MOST_UNDIVIDED else ():
        yield replace(schedule, tag=f"{{detail}}Undivided<{schedule.tag}>", workspace=Workspace(()))
