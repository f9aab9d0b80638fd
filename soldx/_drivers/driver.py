"""What a driver is, and when a call takes one."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, cast

from .._plan import estimate, saved
from .._plan.choose import choose_for_batch
from .._plan.launches import Launch, Launches, Target
from .._plan.model import PlanRequest
from .._spec import Spec
from .copies import copy
from .matrices import Matrices

_LEAST_ORDER = 32
# Above this, a saved plan of one launch is from a search that had no drivers.
_MOST_CONTESTED_ORDER = 256
_FULL_BATCH = 1 << 20
_MOST_STAGED_BYTES = 200 << 10
_CACHED_BYTES = 40 << 20  # of an H100's 50


class Operands(NamedTuple):
    """By name. An operand that is worked on in place is the same in both."""

    read: Mapping[str, Matrices]
    written: Mapping[str, Matrices]
    numbers: Sequence[Any]  # the run-time values, as a launch takes them

    def in_place(self, name: str) -> Iterator[Launch]:
        """Afterwards what is written holds what is read."""
        if self.read[name] != self.written[name]:
            yield copy(self.written[name], self.read[name])


class Way(NamedTuple):
    """The variant of a method that has no choices."""

    label: str


class Method(Protocol):
    def variants(self, spec: Spec, count: int, target: Target) -> Sequence[Any]:
        """The ways to solve `count` problems, the likely fastest first. Each has a `label`."""

    def is_faster(self, spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
        """Than one launch of the schedule with this name. `by_rows` is of the first operand."""

    def launches(
        self, spec: Spec, operands: Operands, variant: Any, target: Target
    ) -> Iterator[Launch]:
        """For at most as many problems as the variant is for."""


def is_staged(spec: Spec) -> bool:
    """Whether a square matrix lies in shared memory, where one launch is quicker."""
    return spec.m**2 * spec.dtype.itemsize <= _MOST_STAGED_BYTES


def stays_in_cache(spec: Spec, count: int) -> bool:
    """Whether passes over all the matrices are cheap, so that a method should shorten its chain of
    launches instead."""
    return count * spec.m * spec.n * spec.dtype.itemsize <= _CACHED_BYTES


def method_of(spec: Spec) -> Method:
    return cast(Method, importlib.import_module(f"..{spec.routine.driver}", __name__))


class Driver(NamedTuple):
    variant: Any

    @property
    def label(self) -> str:
        return f"large({self.variant.label})"

    @property
    def recipe(self) -> str:
        """For the tuner. It has no other shapes."""
        return self.label


def is_contested(spec: Spec) -> bool:
    """Whether one launch may be faster than a driver."""
    return _order(spec) <= _MOST_CONTESTED_ORDER


class DrivenPlan(NamedTuple):
    """For printing."""

    label: str
    count: int  # type: ignore[assignment]
    launches: Launches

    def __repr__(self) -> str:
        return f"driver {self.label}, for {self.count} problems: {self.launches}"


def _order(spec: Spec) -> int:
    """The shorter side of the largest matrix."""
    return min(max(spec.arguments, key=lambda argument: argument.elements).shape[:2], default=1)


def _drivers(spec: Spec, count: int, target: Target) -> list[Driver]:
    is_one_launch = spec.execution or spec.has_runtime_size
    if not spec.routine.driver or is_one_launch or _order(spec) < _LEAST_ORDER:
        return []
    return list(map(Driver, method_of(spec).variants(spec, count, target)))


def drivers_for(request: PlanRequest) -> list[Driver]:
    """The candidates for a batch that fills a GPU."""
    target = Target("cuda", request.architecture, estimate.PROCESSORS)
    return [] if request.embedded else _drivers(request.spec, _FULL_BATCH, target)


def driver_for(request: PlanRequest, count: int, target: Target) -> Driver | None:
    """None if one launch is better."""
    spec = request.spec
    if target.backend == "cpu" or not (drivers := _drivers(spec, count, target)):
        return None
    by_label = {driver.label: driver for driver in drivers}
    for label in saved.exact(request) if count > estimate.MAX_FEW else ():
        if label in by_label or is_contested(spec):
            return by_label.get(label)
    schedule = choose_for_batch(request, count).schedule.name
    is_faster = method_of(spec).is_faster(spec, count, schedule, request.by_rows[0])
    return drivers[0] if is_faster else None
