"""Schedules for inverses and products of triangles (templates/inverse)."""

from collections.abc import Iterator

from ..model import Schedule, Setting
from . import blocked


def schedules(setting: Setting) -> Iterator[Schedule]:
    return blocked.schedules(setting, setting.spec.m, "inverse/blocked.cuh")
