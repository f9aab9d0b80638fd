"""Runs a driver on a call's arrays: in pieces if its scratch is large, and through copies of
arrays that are not `Matrices`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .._arrays.forms import Shape
from .._arrays.layout import lay
from .._plan.launches import Address, Launch, Place, Target
from .._plan.scratch import in_pieces, room_for, scratch_beside
from .._plan.skipping import flags_at
from .._spec import Argument, Spec
from .copies import AnyMatrices, copy
from .driver import Driver, Operands, method_of
from .kernels import only_for
from .matrices import Matrices, cpp_type, scratch

_MOST_OFFSET = 2**30  # within a matrix. Tiles reach a little past its end


class Ends(NamedTuple):
    """Where an operand is read from, and written to. For work in place, both are the same."""

    source: Place | None
    target: Place | None
    axes: int  # of one problem in both, which for a single column may be 1


def _viewed(argument: Argument, place: Place, axes: int, batch: Shape) -> Matrices | AnyMatrices:
    (layout, (within, between)), count = lay(place.form, axes, batch), math.prod(batch)
    rows, cols, dtype = argument.rows, argument.cols, argument.dtype
    steps = (*within, 0, 0)[:2]
    step, ld = steps[::-1] if layout.by_rows else steps
    is_contiguous = step == 1 or argument.line_length(layout.by_rows) == 1
    is_near = abs(ld) * argument.lines(layout.by_rows) < _MOST_OFFSET
    if layout.reach == "direct" and layout.rank <= 1 and is_contiguous and is_near:
        stride = between[1] if layout.rank else rows * cols
        return Matrices(
            place.buffer, place.offset, dtype, count, rows, cols, ld, stride, layout.by_rows
        )
    between = between or (count, rows * cols)
    by_rows, rank = str(layout.by_rows).lower(), len(between) // 2
    cpp = f"AnyMatrices<{cpp_type(dtype)}, {by_rows}, Reach::{layout.reach}, {rank}>"
    words = *steps, *between, rows, cols
    return AnyMatrices(cpp, Address(place.buffer, place.offset, words), count, rows, cols)


def _launches(
    spec: Spec,
    operands: Mapping[str, Ends],
    numbers: Sequence[Any],
    batch: Shape,
    driver: Driver,
    target: Target,
) -> Iterator[Launch]:
    read, written, results = {}, {}, []
    for argument in spec.arguments:
        name, (*ends, axes) = argument.name, operands[argument.name]
        source, result = (end and _viewed(argument, end, axes, batch) for end in ends)
        own = scratch(
            f"copy of {name}", argument.dtype, math.prod(batch), argument.rows, argument.cols
        )
        is_kept = argument.part != "whole"  # the other triangle is to reach a separate result
        if is_kept and source and result and source != result:
            yield copy(result, source)
            source = result
        if isinstance(source, AnyMatrices):
            yield copy(own, source)
        if source:
            read[name] = source if isinstance(source, Matrices) else own
        if result:
            written[name] = result if isinstance(result, Matrices) else own
        if isinstance(result, AnyMatrices) and argument.is_delivered:
            results.append(copy(result, own))
    yield from method_of(spec).launches(
        spec, Operands(read, written, numbers), driver.variant, target
    )
    yield from results


def driver_launches(
    spec: Spec,
    operands: Mapping[str, Ends],
    numbers: Sequence[Any],
    batch: Shape,
    driver: Driver,
    target: Target,
    wanted: Place | None = None,
) -> list[Launch]:
    """All pieces have one variant, so a problem's bits do not depend on its place."""
    axes = {place: ends.axes for ends in operands.values() for place in ends[:2] if place}
    axes |= {wanted: 0} if wanted else {}
    room, count = room_for([*axes]), math.prod(batch)

    def plan(places: Sequence[Place], piece: Shape) -> list[Launch]:
        moved: dict[Place | None, Place] = dict(zip(axes, places, strict=True))
        own = {n: Ends(moved.get(s), moved.get(t), a) for n, (s, t, a) in operands.items()}
        launches = _launches(spec, own, numbers, piece, driver, target)
        if not wanted:
            return list(launches)
        flags = flags_at(moved[wanted], piece)
        return [only_for(launch, flags, math.prod(piece)) for launch in launches]

    whole = plan([*axes], batch)
    if (needed := scratch_beside([*axes], whole)) <= room:
        return whole
    most = max(1, count * room // needed)
    variants = method_of(spec).variants
    if driver.variant == variants(spec, count, target)[0]:  # else it was tuned, or forced
        driver = Driver(variants(spec, most, target)[0])
    return in_pieces(plan, [*axes], [*axes.values()], batch, room, most)
