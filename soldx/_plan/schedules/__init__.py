"""The schedules that a routine can run by.

Every routine has the general one. A record's `method` names the module here whose
`schedules(request)` offers more, and some methods can also be run in two phases.
"""

import importlib
from collections.abc import Iterator

from ..model import PlanRequest, Schedule
from . import general, two_phases


def of(request: PlanRequest) -> Iterator[Schedule]:
    if (method := request.spec.routine.method) and not request.spec.has_runtime_size:
        yield from importlib.import_module(f"{__name__}.{method}").schedules(request)
        yield from two_phases.schedules(request, method)
    yield from general.schedules(request)
