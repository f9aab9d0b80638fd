"""Running sums and sorting. They meet every pair of elements, which suits one problem's axes."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..tracer import Tracer
from .choosing import picked_along, where
from .reductions import total
from .registry import implements, positions
from .shapes import moveaxis, ravel


def _pairs(a: Tracer, axis: int | None) -> tuple[Tracer, Tracer, Tracer, Tracer]:
    """Elements i and j of each line on the last two axes, and i and j themselves."""
    lines = moveaxis(ravel(a) if axis is None or not a.ndim else a, axis or 0, -1)
    left, right = lines[..., :, None], lines[..., None, :]
    return left, right, positions(left, -2), positions(right, -1)


@implements(np.cumsum)
def cumsum(a: Tracer, axis: int | None = None, dtype: Any = None, out: None = None) -> Tracer:
    _, terms, i, j = _pairs(a, axis)
    sums = total(where(j <= i, terms, a.dtype.type(0)), -1, dtype)
    return Tracer(moveaxis(sums, -1, axis or 0).node)


@implements(np.argsort)
def argsort(
    a: Tracer, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: Any = None
) -> Tracer:
    """It is stable, with NaN last, which is right for every kind."""
    np.argsort([], kind=kind, stable=stable)  # checks them
    own, other, i, j = _pairs(a, axis)
    is_tie = (other == own) | (other != other) & (own != own)
    is_before = where(is_tie, j < i, (other < own) | (own != own))
    ranks = total(is_before, -1, np.int32)
    return Tracer(moveaxis(total(where(ranks[..., None, :] == i, j, 0), -1), -1, axis or 0).node)


@implements(np.sort)
def sort(
    a: Tracer, axis: int | None = -1, kind: Any = None, order: None = None, *, stable: Any = None
) -> Tracer:
    a = ravel(a) if axis is None else a
    axis = normalize_axis_index(axis or 0, a.ndim)
    return picked_along(a.node, argsort(a, axis, kind, stable=stable).node, axis, trusted=True)
