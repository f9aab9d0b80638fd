"""Whether arrays share memory. Only addresses are examined, so it works for device arrays too."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .arrays import HOST, Array, Form, span, view_at
from .pointers import members_of


def overlaps_itself(form: Form) -> bool:
    """True also for the odd strides that interleave without touching, which slicing never gives."""
    axes = list(zip(form.strides, form.shape, strict=True))[form.reach != "direct" :]
    covered = form.dtype.itemsize
    for step, extent in sorted((abs(step), extent) for step, extent in axes if extent > 1):
        if step < covered:
            return 0 not in form.shape
        covered += step * (extent - 1)
    return False


def _pieces(array: Array) -> list[Array]:
    return [array] if array.form.reach == "direct" else members_of(array.value) or []


def _intervals(pieces: Sequence[Array], exact: bool) -> NDArray[np.int64]:
    """Byte ranges as rows of (start, end): one for each piece, or if `exact` for each element."""
    if not exact:
        spans = {form: span(form) for form in {piece.form for piece in pieces}}
        addresses = np.array([piece.address for piece in pieces], np.int64)
        return addresses[:, None] + np.array([spans[piece.form] for piece in pieces], np.int64)
    found = []
    for _, address, form in pieces:
        starts = np.array(address, np.int64)
        for extent, step in zip(form.shape, form.strides, strict=True):
            starts = np.add.outer(starts, np.arange(extent) * step)
        found.append(starts.reshape(-1, 1) + np.array([0, form.dtype.itemsize]))
    return np.concatenate(found)


def _any_two_meet(intervals: NDArray[np.int64]) -> bool:
    starts, ends = intervals[np.argsort(intervals[:, 0])].T
    return bool((starts[1:] < np.maximum.accumulate(ends)[:-1]).any())


def _meet(some: NDArray[np.int64], others: NDArray[np.int64]) -> bool:
    begun = np.searchsorted(np.sort(others[:, 0]), some[:, 1], "left")
    ended = np.searchsorted(np.sort(others[:, 1]), some[:, 0], "right")
    return bool((begun > ended).any())


def members_overlap(array: Array) -> bool:
    """Whether two problems of a `Pointers` share memory, or one overlaps itself."""
    pieces = _pieces(array)
    if any(map(overlaps_itself, {piece.form for piece in pieces})):
        return True
    return len(pieces) > 1 and all(
        _any_two_meet(_intervals(pieces, exact)) for exact in (False, True)
    )


def overlap(a: Array, b: Array) -> bool:
    if a.form.reach == b.form.reach == "direct":
        return np.shares_memory(*(view_at(x.address, x.form._replace(device=HOST)) for x in (a, b)))
    some, others = _pieces(a), _pieces(b)
    return bool(some and others) and all(
        _meet(_intervals(some, exact), _intervals(others, exact)) for exact in (False, True)
    )


def distances(a: Form, b: Form) -> tuple[float, float]:
    """The open range of a's address minus b's within which their spans meet."""
    if a.reach != "direct" or b.reach != "direct":
        return -math.inf, math.inf
    (a_low, a_high), (b_low, b_high) = span(a), span(b)
    return b_low - a_high, b_high - a_low
