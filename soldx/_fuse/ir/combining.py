"""Joins values to the part of a node that an index picks, by a product or an extreme."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import indexing, operations, views
from .constants import positions, scalar
from .graph import BOOL, Node
from .operations import apply, where

_REDUCTIONS = {"multiply": ("prod", "all"), "maximum": ("max", "any"), "minimum": ("min", "all")}
_MOST_PAIRS = 4096  # of an element and a value, which all meet unless there are more


def combined(ufunc: np.ufunc, node: Node, key: Sequence[Any], values: Node) -> Node:
    """As `ufunc.at` leaves a copy of the node: an index that repeats takes each of its values."""
    values = indexing.storable(values, node.dtype)
    nodes = [item for item in key if isinstance(item, Node)]
    if len(key) == 1 and nodes and (mask := nodes[0]).dtype == BOOL:
        placed = indexing.updated(node, key, values, add=False)
        picked = views.reshape(mask, (*mask.shape, *[1] * (node.ndim - mask.ndim)))
        return where(picked, apply(ufunc, node, placed), node)
    places = positions((node.size,), 0)
    targets = indexing.index(views.reshape(places, node.shape), key)
    values = indexing.fitted(values, targets.shape)
    changed = apply(ufunc, indexing.index(node, key), values)  # which refuses unordered values
    may_repeat = any(np.ndim(item) for item in key if not indexing.is_spacer(item))
    if not may_repeat or targets.size < 2:
        return indexing.updated(node, key, changed, add=False)
    flat, targets, values = (views.reshape(each, (each.size,)) for each in (node, targets, values))
    if node.size * targets.size > _MOST_PAIRS:
        flat = indexing.scatter(flat, [targets], values, operation=ufunc.__name__)
        return views.reshape(flat, node.shape)
    column = views.reshape(flat, (node.size, 1))
    hits = apply(np.equal, views.reshape(places, column.shape), targets)
    terms = where(hits, values, scalar(_neutral(ufunc, node), node.dtype))
    reduction = _REDUCTIONS[ufunc.__name__][node.dtype == BOOL]
    return views.reshape(apply(ufunc, flat, operations.reduce(reduction, terms, [1])), node.shape)


def _neutral(ufunc: np.ufunc, node: Node) -> Any:
    if ufunc is np.multiply:
        return 1
    ends: tuple[Any, Any] = (False, True) if node.dtype == BOOL else (-np.inf, np.inf)
    if node.dtype.kind in "iu":
        ends = np.iinfo(node.dtype).min, np.iinfo(node.dtype).max
    return ends[ufunc is np.minimum]
