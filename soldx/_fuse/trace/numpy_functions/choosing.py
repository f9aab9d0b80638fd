"""NumPy's functions that choose elements by a condition, by index or by their place."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...ir import constants, indexing, operations
from ...ir.graph import BOOL, INDEX, Node
from ..tracer import Tracer, holds_tracer, node_of
from .creation import zeros_like
from .registry import as_array, converted, implements, positions
from .shapes import along, broadcast_to, diagonal, ravel, size_along


@implements(np.where)
def where(condition: Any, x: Any = None, y: Any = None, /) -> Tracer:
    if x is None or y is None:
        raise TypeError(
            "np.where with a condition alone would give a shape that depends on the data. "
            "Use np.where(condition, x, y), which keeps the shape."
        )
    return Tracer(operations.where(node_of(condition), node_of(x), node_of(y)))


@implements(np.take)
def take(
    a: Tracer, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Tracer:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    a, axis = ravel(a) if axis is None or not a.ndim else a, axis or 0
    index = as_array(indices) if holds_tracer(indices) else np.asarray(indices)
    if index.dtype.kind in "biu" or not index.size:  # here True is 1, and not a mask
        index = index.astype(INDEX, copy=False)
    if mode != "raise" and index.size:
        if not (length := size_along(a, axis)):
            raise IndexError("there is nothing to take from an empty axis.")
        index = index % length if mode == "wrap" else np.clip(index, 0, length - 1)
    return Tracer(along(a, axis, index).node)


def picked(table: Tracer, index: Any, valid: Any = True) -> Tracer:
    """table[index] where `valid`, for an index that is known to be in range there, and else 0."""
    return Tracer(indexing.gather(table.node, [node_of(index)], node_of(valid), trusted=True))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tracer:
    conditions = list(map(as_array, condlist))
    if not conditions or len(conditions) != len(choicelist):
        raise ValueError("np.select needs as many choices as conditions, and at least one.")
    if any(condition.dtype != BOOL for condition in conditions):
        raise TypeError("the conditions of np.select must be of bool.")
    *choices, result = map(Tracer, operations.promoted(list(map(node_of, [*choicelist, default]))))
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return result


def picked_along(table: Node, index: Node, axis: int, trusted: bool = False) -> Tracer:
    coordinates = [
        constants.positions(tuple(n if at == own else 1 for at in range(table.ndim)), own)
        for own, n in enumerate(table.shape)
    ]
    coordinates[axis] = index
    return Tracer(indexing.gather(table, coordinates, trusted=trusted))


@implements(np.take_along_axis)
def take_along_axis(arr: Tracer, indices: Any, axis: int | None = -1) -> Tracer:
    arr = ravel(arr) if axis is None else arr
    axis, index = normalize_axis_index(axis or 0, arr.ndim), indexing.as_index(node_of(indices))
    if arr.ndim != index.ndim:
        raise ValueError("the indices and the array must have the same number of axes.")
    if holds_tracer(indices):
        return picked_along(arr.node, index, axis)
    counted_forwards = np.arange(size_along(arr, axis))[np.asarray(indices)]
    return picked_along(arr.node, node_of(counted_forwards), axis, trusted=True)


@implements(np.diag)
def diag(v: Tracer, k: int = 0) -> Tracer:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"np.diag needs a vector or a matrix, not shape {v.node.shape}.")
    square = zeros_like(v, shape=(len(v) + abs(k := operator.index(k)),) * 2)
    rows, cols = positions(square, 0), positions(square, 1)
    at = (rows if k >= 0 else cols).node
    return Tracer(indexing.gather(v.node, [at], (cols - rows == k).node, trusted=True))


def _triangle(keeps: Callable[[Any, Any], Any], m: Tracer, k: Any = 0) -> Tracer:
    if as_array(k).ndim or as_array(k).dtype.kind not in "biu":
        raise TypeError(f"the diagonal k must be an integer, not {k!r}.")
    m = m if m.ndim > 1 else broadcast_to(m, (len(m), len(m)))
    return where(keeps(positions(m, -1) - positions(m, -2), k), m, m.dtype.type(0))


implements(np.tril)(functools.partial(_triangle, operator.le))
implements(np.triu)(functools.partial(_triangle, operator.ge))


def masked(a: Tracer, mask: Any, other: Any) -> Tracer:
    """For a function's `where=`: `other` takes the place of the elements that it leaves out."""
    if mask is True:
        return a
    if (mask := as_array(mask)).dtype != BOOL:
        raise TypeError(f"where must be of bool, not {mask.dtype}.")
    return where(broadcast_to(mask, a.node.shape), a, converted(other, a.dtype))
