"""The schedules that a routine can run by.

Every routine has the general one. A record's `method` names the module here whose
`schedules(setting)` offers more, and some methods can also be run in two phases.
"""

import importlib
from collections.abc import Iterator

from ..model import Schedule, Setting
from . import general, two_phases


def of(setting: Setting) -> Iterator[Schedule]:
    if method := setting.spec.routine.method:
        yield from importlib.import_module(f"{__name__}.{method}").schedules(setting)
        yield from two_phases.schedules(setting, method)
    yield from general.schedules(setting)
