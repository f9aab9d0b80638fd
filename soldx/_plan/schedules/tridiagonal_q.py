"""Schedules for the Q of hetrd, which are those of a QR factorisation that is smaller by one."""

from collections.abc import Iterator
from dataclasses import replace

from ..._routines import ROUTINES
from ..model import PlanRequest, Schedule
from . import reflection


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    count = spec.order - 1
    if count == 0:
        return
    if request.main is spec.arguments[0]:
        smaller = replace(spec, routine=ROUTINES["ungqr"], m=count, n=count, k=count)
    else:
        m, n = (spec.m, count) if spec.is_right else (count, spec.n)
        smaller = replace(spec, routine=ROUTINES["unmqr"], m=m, n=n, k=count)
    yield from reflection.schedules(replace(request, spec=smaller))
