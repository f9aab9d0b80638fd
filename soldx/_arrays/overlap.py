"""Whether arrays share memory. Only addresses are examined, so it works for device arrays too."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from .forms import HOST, Array, Form, span, view_at


def overlaps_itself(form: Form) -> bool:
    """True also for the odd strides that interleave without touching, which slicing never gives."""
    axes = list(zip(form.strides, form.shape, strict=True))[form.reach != "direct" :]
    covered = form.dtype.itemsize
    for step, extent in sorted((abs(step), extent) for step, extent in axes if extent > 1):
        if step < covered:
            return 0 not in form.shape
        covered += step * (extent - 1)
    return False


def pieces_of(array: Array) -> list[Array]:
    """Itself, or its separate arrays. There are none if only their addresses are known."""
    return [array] if array.form.reach == "direct" else list(array.backing.members or ())


def _tangles(pieces: Sequence[Array]) -> Iterator[NDArray[np.intp]]:
    """The indices of each group of two or more pieces whose spans are chained together."""
    spans = {form: span(form) for form in {piece.form for piece in pieces}}
    addresses = np.array([piece.address for piece in pieces], np.int64)
    starts, ends = addresses + np.array([spans[piece.form] for piece in pieces], np.int64).T
    order = np.argsort(starts)
    order = order[(starts < ends)[order]]
    gaps = np.flatnonzero(starts[order][1:] >= np.maximum.accumulate(ends[order])[:-1]) + 1
    bounds = np.array([0, *gaps.tolist(), len(order)])
    for group in np.flatnonzero(np.diff(bounds) > 1):
        yield order[bounds[group] : bounds[group + 1]]


def _runs(form: Form) -> tuple[list[tuple[int, int]], int]:
    """The (stride, extent) of the axes that step between unbroken runs, and the bytes of a run."""
    axes, run = [], form.dtype.itemsize
    for step, extent in sorted(zip(map(abs, form.strides), form.shape, strict=True)):
        if step == run:
            run *= extent
        elif step and extent > 1:
            axes.append((step, extent))
    return axes[::-1], run


def _footprints(pieces: Sequence[Array]) -> Iterator[NDArray[np.bool_]]:
    """Each piece's cells in a blank map of their memory. A cell is as large as layouts allow."""
    layouts = {form: (*span(form), *_runs(form)) for form in {piece.form for piece in pieces}}
    starts = [piece.address + layouts[piece.form][0] for piece in pieces]
    low, high = min(starts), max(piece.address + layouts[piece.form][1] for piece in pieces)
    sizes = [size for *_, axes, run in layouts.values() for size in (run, *dict(axes))]
    cell = math.gcd(*sizes, *(start - low for start in starts))
    cells = np.zeros((high - low) // cell, bool)
    for piece, start in zip(pieces, starts, strict=True):
        *_, axes, run = layouts[piece.form]
        shape = *(extent for _, extent in axes), run // cell
        strides = *(step // cell for step, _ in axes), 1
        yield np.ndarray(shape, bool, cells, (start - low) // cell, strides)


def _any_meet(pieces: Sequence[Array], drawn: range, tested: range) -> bool:
    """Whether a piece whose index is in `tested` meets an earlier one whose index is in `drawn`."""
    for group in _tangles(pieces):
        indices = sorted(group.tolist())
        if indices[0] not in drawn or indices[-1] not in tested:
            continue
        for index, cells in zip(indices, _footprints([pieces[i] for i in indices]), strict=True):
            if index in tested and cells.any():
                return True
            if index in drawn:
                cells[...] = True
    return False


def members_overlap(array: Array) -> bool:
    """Whether two problems of a `Pointers` share memory, or one overlaps itself."""
    pieces = pieces_of(array)
    if any(map(overlaps_itself, {piece.form for piece in pieces})):
        return True
    return len(pieces) > 1 and _any_meet(pieces, range(len(pieces)), range(len(pieces)))


def overlap(a: Array, b: Array) -> bool:
    if a.form.reach == b.form.reach == "direct":
        return np.shares_memory(*(view_at(x.address, x.form._replace(device=HOST)) for x in (a, b)))
    some, others = pieces_of(a), pieces_of(b)
    both = some + others
    return bool(some and others) and _any_meet(both, range(len(some)), range(len(some), len(both)))


def distances(a: Form, b: Form) -> tuple[float, float]:
    """The open range of a's address minus b's within which their spans meet."""
    if a.reach != "direct" or b.reach != "direct":
        return -math.inf, math.inf
    (a_low, a_high), (b_low, b_high) = span(a), span(b)
    return b_low - a_high, b_high - a_low
