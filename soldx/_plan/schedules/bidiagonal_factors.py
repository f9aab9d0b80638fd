"""Forming or applying a factor from gebrd is forming or applying the Q of its reflectors."""

from collections.abc import Iterator
from dataclasses import replace

from ..model import PlanRequest, Schedule
from . import reflection


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    reflectors = request.spec.arguments[1].elements
    return reflection.schedules(replace(request, spec=replace(request.spec, k=reflectors)))
