"""Schedules for the symmetric indefinite factorisation (templates/indefinite)."""

from collections.abc import Iterator
from dataclasses import replace

from ..._routines.workspace import Region, Workspace
from ..model import Schedule, Setting, round_up
from . import blocked


def schedules(setting: Setting) -> Iterator[Schedule]:
    order = setting.spec.m
    ld = round_up(order - 4, 8) + 4  # at which tensor-core fragments meet no bank conflict
    for schedule in blocked.schedules(setting, order, "indefinite/blocked.cuh"):
        if (width := dict(schedule.parameters)["width"]) < order:
            # Each panel reads and writes the rest of the matrix, and each step reads the panel.
            rereads = 2 * schedule.work.rereads + order * order * width / 4
            work = replace(schedule.work, rereads=rereads)
            panel = Region("panel", "data", order, width, ld)
            yield replace(schedule, work=work, workspace=Workspace((panel,)))
