"""Schedules for the symmetric indefinite factorisation (templates/indefinite)."""

from collections.abc import Iterator
from dataclasses import replace

from ..._routines.workspace import Region, Workspace
from ..model import PlanRequest, Schedule, round_up
from . import blocked


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    order = request.spec.m
    ld = round_up(order - 4, 8) + 4  # at which tensor-core fragments meet no bank conflict
    for schedule in blocked.schedules(request, order, "indefinite/blocked.cuh"):
        if (width := dict(schedule.parameters)["width"]) < order:
            # Each panel reads and writes the rest of the matrix, and each step reads the panel.
            rereads = 2 * schedule.effort.rereads + order * order * width / 4
            effort = replace(schedule.effort, rereads=rereads)
            panel = Region("panel", "data", order, width, ld)
            yield replace(schedule, effort=effort, workspace=Workspace((panel,)))
