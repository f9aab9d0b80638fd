"""Lays operands out in shared memory."""

import functools
from collections import Counter
from collections.abc import Sequence

from .._architectures import WARP
from .._spec import Argument
from .model import PlanRequest, Schedule, Stage, WorkArea, round_up

ALIGNMENT = 16  # bytes; also the widest copy
BANK_BYTES = 128  # what shared memory serves at once


def lane_patch(request: PlanRequest, schedule: Schedule, argument: Argument) -> tuple[int, int]:
    """How many lanes of a team lie along a line of the argument, and how many across lines."""
    index, lanes = request.spec.arguments.index(argument), min(schedule.team, WARP)
    if index >= len(schedule.patches):
        return lanes, 1
    rows, cols = schedule.patches[index]
    return (cols, rows) if request.seen_by_rows(argument) else (rows, cols)


@functools.cache
def conflicts(patch: tuple[int, int], team: int, ld: int, stride: int, itemsize: int) -> float:
    """How many times longer than necessary one access by a warp takes."""
    along, across = patch
    addresses = {
        member * stride + line * ld + at
        for member in range(max(1, WARP // team))
        for line in range(across)
        for at in range(along)
    }
    banks = BANK_BYTES // itemsize
    return max(Counter(a % banks for a in addresses).values()) / max(1, len(addresses) / banks)


@functools.cache
def padded(
    length: int, lines: int, patch: tuple[int, int], team: int, itemsize: int
) -> tuple[int, int]:
    """The leading dimension and stride with the fewest bank conflicts that keep copies wide."""
    if length * lines == 0:
        return length, 0
    wide = ALIGNMENT // itemsize
    patch = min(patch[0], length), min(patch[1], lines)
    pads = range(0, BANK_BYTES // itemsize, wide)
    lds = [length + pad for pad in pads[:3]] if length % wide == 0 and lines > 1 else [length]
    options = [
        (ld, ld * lines + pad)
        for ld in lds
        for pad in (pads if ld * lines % wide == 0 and team < WARP else [0])
    ]
    # Two-way conflicts hide behind global memory, and are not worth any padding.
    return min(options, key=lambda o: (max(2, conflicts(patch, team, *o, itemsize)), o[1]))


@functools.cache
def crossed(length: int, lines: int, team: int, itemsize: int) -> tuple[int, int]:
    """The same for a schedule that `is_crossed`, which is worth narrow copies."""
    lanes = min(team, WARP)
    ld = length | (team > 1 and lines > 1)
    patches = (min(lanes, length), 1), (1, min(lanes, lines))
    strides = range(ld * lines, ld * lines + (BANK_BYTES // itemsize if team < WARP else 1))
    return ld, min(strides, key=lambda s: sum(conflicts(p, team, ld, s, itemsize) for p in patches))


def lay_out(
    request: PlanRequest, schedule: Schedule, arguments: Sequence[Argument], problems: int
) -> tuple[Stage, ...]:
    """Place `arguments` one after another: as `execute` is handed them, or else as suits best."""
    stages, offset = [], 0
    for argument in arguments:
        by_rows, itemsize = request.lies_by_rows(argument), argument.dtype.itemsize
        length, lines = argument.line_length(by_rows), argument.lines(by_rows)
        if request.embedded:
            slot = request.spec.slot_of(argument)
            ld = slot.ld if slot else length
            stride = ld * lines
        elif schedule.is_crossed and argument.is_matrix:
            ld, stride = crossed(length, lines, schedule.team, itemsize)
        else:
            patch = lane_patch(request, schedule, argument)
            ld, stride = padded(length, lines, patch, schedule.team, itemsize)
        size = round_up(stride * problems * itemsize, ALIGNMENT)
        stages.append(Stage(argument.name, offset, size, ld, stride))
        offset += size
    return tuple(stages)


def shared_scratch(request: PlanRequest, schedule: Schedule, problems: int) -> WorkArea:
    spec = request.spec
    elements = schedule.workspace_for(spec).elements(spec.dtype)
    return WorkArea(elements, round_up(elements * problems * spec.dtype.itemsize, ALIGNMENT))
