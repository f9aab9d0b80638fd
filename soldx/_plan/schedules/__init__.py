"""The schedules that a routine can run by.

Every routine has the general one. A record's `method` names the module here whose
`schedules(setting)` offers more.
"""

import importlib
from collections.abc import Iterator

from ..model import Schedule, Setting
from . import general


def of(setting: Setting) -> Iterator[Schedule]:
    if method := setting.spec.routine.method:
        yield from importlib.import_module(f"{__name__}.{method}").schedules(setting)
    yield from general.schedules(setting)
