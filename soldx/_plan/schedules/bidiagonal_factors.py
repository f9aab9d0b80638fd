"""Forming or applying a factor from gebrd is forming or applying the Q of its reflectors."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import Schedule, Setting
from . import reflection


def schedules(setting: Setting) -> Iterator[Schedule]:
    reflectors = setting.spec.arguments[1].elements
    return reflection.schedules(replace(setting, spec=replace(setting.spec, k=reflectors)))
