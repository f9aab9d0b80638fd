"""Lays a problem's arrays out in one region, in which those that never coexist share space."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..._plan.model import Schedule, Setting, ceil_div, round_up
from ..._plan.staging import ALIGNMENT, lane_patch, padded
from ..ir.graph import DType, Shape
from .occupancy import Occupancy, Span, lowest_gap, parts
from .steps import Buffer, Program, Run, lifetimes

_USUAL_PATCH = 4, 8  # lanes along and across rows, as tensor cores read a factor
_BEYOND_ANY_DEVICE = 1 << 20  # bytes: more is only measured, for the refusal, and not laid out


class Choice(NamedTuple):
    """How a routine runs. Its schedule may be for fewer threads than the team has."""

    setting: Setting
    schedule: Schedule
    workspace: int  # elements
    discount: float = 1  # on its estimated work
    is_streamed: bool = False  # the schedule's `streamed` operand is


class Place(NamedTuple):
    offset: int  # bytes
    strides: Shape
    elements: int  # padding included

    def parts(self, dtype: DType) -> int:
        """A bit for each ALIGNMENT bytes of the region, set where it lies."""
        return parts(self.offset // ALIGNMENT, ceil_div(self.elements * dtype.itemsize, ALIGNMENT))


@dataclass(frozen=True)
class Placement:
    places: dict[Buffer, Place]  # by home
    bytes: int
    peak: list[Buffer]  # those that are live when the most is, the largest first


def packed_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _stored_shapes(
    homes: list[Buffer], choices: Mapping[Run, Choice], team: int, pad: bool
) -> dict[Buffer, Shape]:
    """With rows padded against bank conflicts, for the first routine that takes each."""
    patches: dict[Buffer, tuple[int, int]] = {}
    shapes = {home: home.shape for home in homes}
    for run, (setting, schedule, workspace, *_) in choices.items():
        shapes[run.work] = (workspace,)
        for argument, buffer in zip(setting.spec.arguments, run.operands, strict=True):
            patches.setdefault(buffer.home, lane_patch(setting, schedule, argument))
    for home in homes:
        if pad and len(home.shape) > 1 and home.dtype.itemsize >= 4:
            *leading, rows, cols = home.shape
            patch = patches.get(home, _USUAL_PATCH)
            ld, _ = padded(cols, rows, patch, max(team, patch[0] * patch[1]), home.dtype.itemsize)
            shapes[home] = (*leading, rows, ld)
    return shapes


def peak(spans: Mapping[Buffer, Span], sizes: Mapping[Buffer, int]) -> tuple[int, int]:
    """The most that is live at once, and the last step at which it is."""
    changes = sorted(
        (at, sign * sizes[home])
        for home, (first, last) in spans.items()
        for at, sign in ((first, 1), (last + 1, -1))
    )
    totals = itertools.accumulate(change for _, change in changes)
    return max(zip(totals, (at for at, _ in changes), strict=True), default=(0, 0))


def place(program: Program, choices: Mapping[Run, Choice], team: int, pad: bool) -> Placement:
    """The largest first, each at the lowest offset that is free for all its life."""
    spans = {
        home: span
        for home, span in lifetimes(program.steps).items()
        if home.kind == "array" and home not in program.streams
    }
    shapes = _stored_shapes(list(spans), choices, team, pad)
    sizes = {h: round_up(math.prod(shapes[h]) * h.dtype.itemsize, ALIGNMENT) for h in spans}
    total, when = peak(spans, sizes)
    is_hopeless = total > _BEYOND_ANY_DEVICE
    occupancy = Occupancy(max((last for _, last in spans.values()), default=0))
    places: dict[Buffer, Place] = {}
    for home in sorted(spans, key=lambda home: -sizes[home]):
        start, count = 0, sizes[home] // ALIGNMENT
        if not is_hopeless:
            start = lowest_gap(occupancy.during(spans[home]), count)
            occupancy.take(spans[home], parts(start, count))
        strides, elements = packed_strides(shapes[home]), math.prod(shapes[home])
        places[home] = Place(start * ALIGNMENT, strides, elements)
    live = [home for home in places if spans[home][0] <= when <= spans[home][1] and sizes[home]]
    return Placement(places, max([total, *(places[h].offset + sizes[h] for h in places)]), live)
