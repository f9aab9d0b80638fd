"""Lays a problem's arrays out on chip, or in a pool in global memory. Those that never coexist
share space."""

import bisect
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..._plan.launches import SCRATCH_ALIGNMENT
from ..._plan.model import PlanRequest, Schedule, ceil_div, round_up
from ..._plan.staging import ALIGNMENT, lane_patch, padded
from ..ir.graph import Shape
from .occupancy import Occupancy, Span, lowest_gap, parts
from .steps import Buffer, Program, Run, lifetimes

_USUAL_PATCH = 4, 8  # lanes along and across rows, as tensor cores read a factor
_MAX_PARTS = 1 << 16  # that are live at once: a larger region has larger parts


class Choice(NamedTuple):
    """How a routine runs. Its schedule may be for fewer threads than the team has."""

    request: PlanRequest
    schedule: Schedule
    workspace: int  # elements
    discount: float = 1  # on its estimated work
    is_streamed: bool = False  # the schedule's `streamed` operand is
    needs_whole_team: bool = False  # its discount holds only if no member is idle


class Place(NamedTuple):
    offset: int  # bytes
    bytes: int
    strides: Shape
    elements: int  # padding included
    parts: int  # two places have a bit in common if they overlap
    is_pooled: bool = False


@dataclass(frozen=True)
class Placement:
    places: dict[Buffer, Place]  # by home
    bytes: int  # on chip
    pool_bytes: int = 0


def packed_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _bytes(home: Buffer, shape: Shape) -> int:
    return round_up(math.prod(shape) * home.dtype.itemsize, ALIGNMENT)


def _stored_shapes(
    homes: list[Buffer], choices: Mapping[Run, Choice], team: int, pad: bool
) -> dict[Buffer, Shape]:
    """With rows padded against bank conflicts, for the first routine that takes each."""
    patches: dict[Buffer, tuple[int, int]] = {}
    crossed: set[Buffer] = set()
    shapes = {home: home.shape for home in homes}
    for run, (request, schedule, workspace, *_) in choices.items():
        shapes[run.work] = (workspace,)
        for argument, buffer in zip(request.spec.arguments, run.operands, strict=True):
            patches.setdefault(buffer.home, lane_patch(request, schedule, argument))
            if schedule.is_crossed and schedule.team > 1:
                crossed.add(buffer.home)
    for home in homes:
        if pad and len(home.shape) > 1 and home.dtype.itemsize >= 4:
            *leading, rows, cols = home.shape
            patch = patches.get(home, _USUAL_PATCH)
            ld, _ = padded(cols, rows, patch, max(team, patch[0] * patch[1]), home.dtype.itemsize)
            shapes[home] = (*leading, rows, cols | 1 if home in crossed else ld)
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


def _laid_out(spans: Mapping[Buffer, Span], shapes: Mapping[Buffer, Shape]) -> dict[Buffer, Place]:
    """The largest first, each at the lowest offset that is free for all its life."""
    sizes = {home: _bytes(home, shapes[home]) for home in spans}
    unit = ALIGNMENT * max(1, ceil_div(peak(spans, sizes)[0], ALIGNMENT * _MAX_PARTS))
    occupancy = Occupancy(max((last for _, last in spans.values()), default=0))
    places = {}
    for home in sorted(spans, key=lambda home: -sizes[home]):
        count, shape = ceil_div(sizes[home], unit), shapes[home]
        start = lowest_gap(occupancy.during(spans[home]), count)
        occupancy.take(spans[home], own := parts(start, count))
        places[home] = Place(
            start * unit, sizes[home], packed_strides(shape), math.prod(shape), own
        )
    return places


def _end(places: Mapping[Buffer, Place]) -> int:
    return max((place.offset + place.bytes for place in places.values()), default=0)


def _spans(program: Program) -> dict[Buffer, Span]:
    return {
        home: span
        for home, span in lifetimes(program.steps).items()
        if home.kind == "array" and home not in program.streams
    }


def place(program: Program, choices: Mapping[Run, Choice], team: int, pad: bool) -> Placement:
    """All on chip, however much that takes."""
    spans = _spans(program)
    places = _laid_out(spans, _stored_shapes(list(spans), choices, team, pad))
    return Placement(places, _end(places))


def place_with_pool(
    program: Program, choices: Mapping[Run, Choice], team: int, room: int
) -> Placement:
    """The smallest on chip, as far as `room` bytes go, and the others in the pool."""
    spans = _spans(program)
    padded, packed = (_stored_shapes(list(spans), choices, team, pad) for pad in (team > 1, False))

    def on_chip(limit: int) -> dict[Buffer, Place]:
        return _laid_out({h: s for h, s in spans.items() if _bytes(h, packed[h]) <= limit}, padded)

    limits = sorted({0, *(_bytes(home, packed[home]) for home in spans)})
    near = on_chip(limits[bisect.bisect(limits, room, 1, key=lambda n: _end(on_chip(n))) - 1])
    far = _laid_out({home: span for home, span in spans.items() if home not in near}, packed)
    shift = max((place.parts.bit_length() for place in near.values()), default=0)
    far = {home: p._replace(parts=p.parts << shift, is_pooled=True) for home, p in far.items()}
    return Placement(near | far, _end(near), round_up(_end(far), SCRATCH_ALIGNMENT))
