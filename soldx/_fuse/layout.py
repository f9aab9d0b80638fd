"""How an array of a fused call lies: what its kernel is compiled for, and what it is passed."""

import math
from typing import Any, NamedTuple

from .._call.arrays import Form, as_struct
from .._call.shapes import merged_batch
from .._plan.staging import ALIGNMENT
from .graph import Shape
from .placement import packed_strides


class Layout(NamedTuple):
    strides: Shape | None  # within a problem, in elements; None if they are run-time values
    # How to step from one problem to the next: a constant, or over this many run-time axes.
    step: int
    rank: int
    alignment: int  # bytes, of every problem's first element


def _fixed_strides(shape: Shape, strides: Shape, is_shared: bool) -> Shape | None:
    """Those of C order, or of that with the last two axes exchanged, if they describe the array."""
    options = [packed_strides(shape)]
    if len(shape) > 1 + is_shared:  # no stride may depend on a shared array's length
        options.append((*options[0][:-2], 1, shape[-2]))
    for option in options:
        if all(n <= 1 or a == b for n, a, b in zip(shape, strides, option, strict=True)):
            return option
    return options[0] if 0 in shape else None


def lay(form: Form, axes: int, batch: Shape, is_shared: bool = False) -> tuple[Layout, list[Any]]:
    """The layout of an array whose last `axes` axes are one problem, and its run-time values."""
    itemsize, first = form.dtype.itemsize, len(form.shape) - axes
    shape, inner = form.shape[first:], tuple(step // itemsize for step in form.strides[first:])
    strides, step, values = _fixed_strides(shape, inner, is_shared), math.prod(shape), []
    merged = merged_batch(form, axes, batch)
    if is_shared or (merged and not any(stride for _, stride in merged)):
        step, merged = 0, []
    elif merged == [(math.prod(batch), step * itemsize)]:
        merged = []
    if merged:
        extents, steps = zip(*merged, strict=True)
        values.append(as_struct(*extents, *(stride // itemsize for stride in steps)))
    if strides is None:
        values.append(as_struct(*inner))
    between = [stride for _, stride in merged] or [step * itemsize]
    alignment = math.gcd(ALIGNMENT, form.misalignment, *between)
    return Layout(strides, 0 if merged else step, len(merged), alignment), values
