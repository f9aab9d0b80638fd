"""Running sums and products, and sorting. They meet every pair of elements on an axis."""

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...ir import constants
from ..tracer import Tracer
from .choosing import picked, picked_along, where
from .reductions import product, total
from .registry import converted, implements, positions
from .shapes import moveaxis, ravel, reshape, size_along

# A longer running sum meets the pairs within each block, and holds one value for each block.
_MOST_IN_PAIRS, _BLOCK = 512, 64
_OF_ALL: dict[np.ufunc, Any] = {np.add: total, np.multiply: product}


def _pairs(a: Tracer, axis: int | None) -> tuple[Tracer, Tracer, Tracer, Tracer]:
    """Elements i and j of each line on the last two axes, and i and j themselves."""
    lines = moveaxis(ravel(a) if axis is None or not a.ndim else a, axis or 0, -1)
    left, right = lines[..., :, None], lines[..., None, :]
    return left, right, positions(left, -2), positions(right, -1)


def _running_by_blocks(ufunc: np.ufunc, a: Tracer) -> Any:
    """Along the first axis: each element's result within its block, and the blocks before that."""
    blocks, rest = len(a) // _BLOCK, a.shape[1:]
    totals = _OF_ALL[ufunc](reshape(a[: blocks * _BLOCK], (blocks, _BLOCK, *rest)), 1, a.dtype)
    at, back = Tracer(constants.positions((len(a),), 0)), np.arange(_BLOCK)

    def terms(table: Tracer, index: Tracer, valid: Tracer) -> Tracer:
        found = picked(table, index, valid)
        if ufunc is np.add:
            return found
        return where(valid[(..., *[None] * len(rest))], found, a.dtype.type(1))

    before = terms(_running(ufunc, totals, 0, a.dtype), at // _BLOCK - 1, at >= _BLOCK)
    within = terms(a, at[:, None] - back, at[:, None] % _BLOCK >= back)
    return ufunc(before, _OF_ALL[ufunc](within, 1, a.dtype))


def _running(
    ufunc: np.ufunc, a: Tracer, axis: int | None = None, dtype: Any = None, out: None = None
) -> Tracer:
    a = converted(a, np.zeros(0, a.dtype).sum().dtype if dtype is None else dtype)
    a, axis = ravel(a) if axis is None or not a.ndim else a, axis or 0
    if a.size and size_along(a, axis) > _MOST_IN_PAIRS:
        return Tracer(moveaxis(_running_by_blocks(ufunc, moveaxis(a, axis, 0)), 0, axis).node)
    _, terms, i, j = _pairs(a, axis)
    results = _OF_ALL[ufunc](where(j <= i, terms, a.dtype.type(ufunc.identity)), -1, a.dtype)
    return Tracer(moveaxis(results, -1, axis).node)


implements(np.cumsum)(functools.partial(_running, np.add))
implements(np.cumprod)(functools.partial(_running, np.multiply))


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
