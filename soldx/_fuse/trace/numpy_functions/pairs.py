"""Running sums and sorting. They meet every pair of elements, which suits one problem's axes."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...ir import constants, indexing
from ..tracer import Tracer
from .choosing import picked_along, where
from .reductions import total
from .registry import converted, implements, positions
from .shapes import moveaxis, ravel, reshape, size_along

# A longer running sum meets the pairs within each block, and holds one value for each block.
_MOST_IN_PAIRS, _BLOCK = 512, 64


def _pairs(a: Tracer, axis: int | None) -> tuple[Tracer, Tracer, Tracer, Tracer]:
    """Elements i and j of each line on the last two axes, and i and j themselves."""
    lines = moveaxis(ravel(a) if axis is None or not a.ndim else a, axis or 0, -1)
    left, right = lines[..., :, None], lines[..., None, :]
    return left, right, positions(left, -2), positions(right, -1)


def _running_sums_by_blocks(a: Tracer) -> Any:
    """Along the first axis: each element's sum within its block, plus the blocks before that."""
    blocks, rest = len(a) // _BLOCK, a.shape[1:]
    totals = total(reshape(a[: blocks * _BLOCK], (blocks, _BLOCK, *rest)), 1, a.dtype)
    at, back = Tracer(constants.positions((len(a),), 0)), np.arange(_BLOCK)

    def picked(table: Tracer, index: Tracer, valid: Tracer) -> Tracer:
        return Tracer(indexing.gather(table.node, [index.node], valid.node, trusted=True))

    before = picked(cumsum(totals, 0, a.dtype), at // _BLOCK - 1, at >= _BLOCK)
    within = picked(a, at[:, None] - back, at[:, None] % _BLOCK >= back)
    return before + total(within, 1, a.dtype)


@implements(np.cumsum)
def cumsum(a: Tracer, axis: int | None = None, dtype: Any = None, out: None = None) -> Tracer:
    a = converted(a, np.zeros(0, a.dtype).sum().dtype if dtype is None else dtype)
    a, axis = ravel(a) if axis is None or not a.ndim else a, axis or 0
    if a.size and size_along(a, axis) > _MOST_IN_PAIRS:
        return Tracer(moveaxis(_running_sums_by_blocks(moveaxis(a, axis, 0)), 0, axis).node)
    _, terms, i, j = _pairs(a, axis)
    sums = total(where(j <= i, terms, a.dtype.type(0)), -1, a.dtype)
    return Tracer(moveaxis(sums, -1, axis).node)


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
