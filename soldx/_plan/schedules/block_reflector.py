"""Schedules for the products of block reflectors (templates/householder/compact_blocked.cuh)."""

from collections.abc import Iterator

from ..model import PlanRequest, Schedule
from . import blocked


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    return blocked.schedules(request, request.spec.k, "householder/compact_blocked.cuh")
