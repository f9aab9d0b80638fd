"""How much scratch a call may take, and how a batch that needs more goes in pieces."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays.forms import Form, Shape, packed_strides
from .launches import Address, Buffer, Launch, Place, Scratch, pack_scratch
from .model import ceil_div

LEAST_ROOM, MOST_ROOM = 256 << 20, 2 << 30  # bytes
_ROOM_PER_BYTE = 6
_ALIGNED_PROBLEMS = 4  # pieces of a multiple of this many are aligned alike, and share kernels

_Planner = Callable[[Sequence[Place], Shape], list[Launch]]


def scratch_place(name: str, shape: Shape, dtype: np.dtype[Any], device: int) -> Place:
    """In C order."""
    form = Form(shape, packed_strides(shape, dtype), dtype, device, 0)
    return Place(Scratch(name, math.prod(shape) * dtype.itemsize), form)


def room_for(places: Sequence[Place]) -> int:
    """Bytes of scratch for a call on these arrays."""
    largest = max(math.prod(form.shape) * form.dtype.itemsize for _, form, _ in places)
    return min(MOST_ROOM, max(LEAST_ROOM, _ROOM_PER_BYTE * largest))


def _piece(place: Place, axis: int, start: int, length: int) -> Place:
    """`axis` counts from the end."""
    shape, strides = list(place.form.shape), place.form.strides
    if -axis > len(shape) or shape[axis] == 1:  # it is broadcast
        return place
    shape[axis] = length
    return place.part(tuple(shape), strides, start * strides[axis])


def _is_own(argument: Any, given: Container[Buffer]) -> bool:
    """Whether it is an address in scratch, but not in that which holds a given array."""
    buffer = argument.buffer if isinstance(argument, Address) else None
    return isinstance(buffer, Scratch) and buffer not in given


def scratch_beside(places: Sequence[Place], launches: Sequence[Launch]) -> int:
    """The bytes that the launches take besides these arrays, which may themselves be scratch."""
    given = {place.buffer for place in places}
    own = (tuple(a for a in launch.arguments if _is_own(a, given)) for launch in launches)
    return pack_scratch([x._replace(arguments=a) for x, a in zip(launches, own, strict=True)])[1]


def _with_own_scratch(launch: Launch, owner: int, given: Container[Buffer]) -> Launch:
    """Under names of its own, a piece's buffers end with it, and the next reuses their memory."""

    def renamed(argument: Any) -> Any:
        if not _is_own(argument, given):
            return argument
        buffer = argument.buffer
        return argument._replace(buffer=replace(buffer, name=f"{owner}: {buffer.name}"))

    return launch._replace(arguments=tuple(map(renamed, launch.arguments)))


def in_pieces(
    plan: _Planner,
    places: Sequence[Place],
    axes: Sequence[int | None],
    batch: Shape,
    room: int,
    most_problems: float = math.inf,
) -> list[Launch]:
    """What `plan` gives, for pieces of the batch whose scratch fits `room`, or for single problems.

    `axes` counts the axes of one problem in each place, or is None where all problems share it.
    """
    launches = plan(places, batch)
    needed, count = scratch_beside(places, launches), math.prod(batch)
    if (needed <= room and count <= most_problems) or count == 1:
        return launches
    axis, extent = next((at, extent) for at, extent in enumerate(batch) if extent > 1)
    most = max(1, int(min(extent * room / needed, extent * most_problems / count)))
    unit = _ALIGNED_PROBLEMS if most >= 4 * _ALIGNED_PROBLEMS else 1
    step = ceil_div(extent, ceil_div(extent, most // unit * unit) * unit) * unit
    launches, given = [], {place.buffer for place in places}
    for start in range(0, extent, step):
        length = min(step, extent - start)
        parts = [
            place if own is None else _piece(place, axis - len(batch) - own, start, length)
            for place, own in zip(places, axes, strict=True)
        ]
        smaller = *batch[:axis], length, *batch[axis + 1 :]
        own_launches = in_pieces(plan, parts, axes, smaller, room, most_problems)
        launches += [_with_own_scratch(launch, start, given) for launch in own_launches]
    return launches
