"""Schedules for the products of block reflectors (templates/householder/compact_blocked.cuh)."""

from collections.abc import Iterator

from ..model import Schedule, Setting
from . import blocked


def schedules(setting: Setting) -> Iterator[Schedule]:
    return blocked.schedules(setting, setting.spec.k, "householder/compact_blocked.cuh")
