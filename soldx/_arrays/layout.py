"""How an array lies: what a kernel is compiled for, and what it is passed."""

import math
from typing import NamedTuple

from .forms import Form, Reach, Shape, lies_by_rows

ALIGNMENT = 16  # bytes, of the widest access
_ADDRESS_BYTES = 8


class Layout(NamedTuple):
    """What a kernel knows of an array when it is compiled."""

    by_rows: bool = False  # of its last two axes
    rank: int = 0  # batch axes whose steps are run-time values; 0 if problems lie back to back
    alignment: int = ALIGNMENT  # of the first element, and of each run-time step
    compact: bool = True  # each problem is packed in itself
    reach: Reach = "direct"
    is_broadcast: bool = False  # every problem is the same memory


class Steps(NamedTuple):
    """The run-time values of a layout, in elements, or in words of a table of addresses."""

    within: tuple[int, ...]  # along each axis of a problem
    between: tuple[int, ...]  # the extent of each of `rank` axes, and then the step along each


def element_strides(shape: Shape, by_columns: bool = False) -> Shape:
    """Of a packed array. `by_columns` exchanges the order of the last two axes."""
    strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return (*strides[:-2], 1, shape[-2]) if by_columns else strides


def is_by_columns(shape: Shape, by_rows: bool) -> bool:
    """A single row or column lies both ways, and counts as lying in C order."""
    return not by_rows and len(shape) > 1 and min(shape[-2:]) > 1


def _merged_batch(form: Form, axes: int, batch: Shape) -> list[tuple[int, int]]:
    """Extents and byte strides of as few axes as can walk the batch."""
    own = list(zip(form.shape, form.strides, strict=True))[: len(form.shape) - axes]
    steps = [0] * (len(batch) - len(own)) + [step if extent > 1 else 0 for extent, step in own]
    merged: list[tuple[int, int]] = []
    for extent, step in zip(batch, steps, strict=True):
        if merged and merged[-1][1] == extent * step:
            merged[-1] = merged[-1][0] * extent, step
        elif extent > 1:
            merged.append((extent, step))
    return merged


def lay(form: Form, axes: int, batch: Shape, may_be_compact: bool = True) -> tuple[Layout, Steps]:
    """Of an array whose last `axes` axes are one problem."""
    itemsize, first, is_direct = form.dtype.itemsize, len(form.shape) - axes, form.reach == "direct"
    shape, within = form.shape[first:], tuple(step // itemsize for step in form.strides[first:])
    by_rows = axes > 1 and lies_by_rows(shape, within)
    packed = zip(shape, within, element_strides(shape, is_by_columns(shape, by_rows)), strict=True)
    compact = 0 in shape or all(extent == 1 or found == step for extent, found, step in packed)
    compact = compact and may_be_compact and form.reach != "records"
    merged = _merged_batch(form, axes, batch)
    is_back_to_back = merged in ([], [(math.prod(batch), math.prod(shape) * itemsize)])
    merged = [] if is_direct and compact and is_back_to_back else merged or [(1, 0)]
    extents, steps = [extent for extent, _ in merged], [step for _, step in merged]
    layout = Layout(
        by_rows,
        len(merged),
        math.gcd(ALIGNMENT, form.misalignment, *steps) if is_direct else itemsize,
        compact,
        form.reach,
        is_broadcast=is_direct and bool(merged) and not any(steps),
    )
    unit = itemsize if is_direct else _ADDRESS_BYTES
    return layout, Steps(within, (*extents, *(step // unit for step in steps)))
