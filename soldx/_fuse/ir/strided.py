"""Reads and replaces the elements of a node that an offset and strides pick, in C order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import indexing, operations, views
from .constants import constant
from .graph import Coordinate, Node, Shape


class Place(NamedTuple):
    shape: Shape  # not empty
    offset: int
    strides: tuple[int, ...]  # in elements


def is_in_c_order(array: np.ndarray[Any, Any]) -> bool:
    """Whether its strides fall from axis to axis, so that NumPy's results from it are packed."""
    sizes = [abs(stride) for stride, n in zip(array.strides, array.shape, strict=True) if n > 1]
    return 0 not in sizes and sizes == sorted(sizes, reverse=True)


def is_packed_part(array: np.ndarray[Any, Any], key: Sequence[Any]) -> bool:
    """Whether a basic index picks a packed part of it, whatever the values of its nodes."""
    return bool(array[tuple(0 if isinstance(i, Node) else i for i in key)].flags.c_contiguous)


def _coordinates(shape: Shape, place: Place) -> list[Coordinate] | None:
    """The place in an array of this shape, unless some step along it passes the end of an axis."""
    if not shape:
        return []
    moves = {
        axis: np.unravel_index(place.offset + stride, shape)
        for axis, stride in enumerate(place.strides)
        if place.shape[axis] > 1
    }
    coordinates = []
    for at, start in enumerate(map(int, np.unravel_index(place.offset, shape))):
        steps = tuple((axis, int(to[at]) - start) for axis, to in moves.items() if to[at] != start)
        spans = [step * (place.shape[axis] - 1) for axis, step in steps]
        least, most = (start + sum(end(0, span) for span in spans) for end in (min, max))
        if least < 0 or most >= shape[at]:
            return None
        coordinates.append((start, steps))
    return coordinates


def _flat(node: Node) -> Node:
    return views.reshape(node, (node.size,))


def read(whole: Node, place: Place) -> Node:
    if (coordinates := _coordinates(whole.shape, place)) is None:
        return read(_flat(whole), place)
    return views.remap(whole, place.shape, coordinates)


def _through_slices(whole: Node, place: Place, values: Node) -> Node | None:
    """If the place is a slice of the whole, with its axes in any order."""
    if (coordinates := _coordinates(whole.shape, place)) is None:
        return None
    axes = [axis for _, steps in coordinates for axis, _ in steps]
    if len(set(axes)) < len(axes) or any(len(steps) > 1 for _, steps in coordinates):
        return None
    key: list[int | slice] = []
    for start, steps in coordinates:
        key.append(start)
        for axis, step in steps:
            stop = start + step * place.shape[axis]
            key[-1] = slice(start, stop if stop >= 0 else None, step)
    values = views.reshape(views.moved(values, axes, 0), tuple(place.shape[at] for at in axes))
    return indexing.updated(whole, key, values, add=False)


def _through_table(flat: Node, place: Place, values: Node) -> Node:
    targets = place.offset + np.tensordot(place.strides, np.indices(place.shape), 1).ravel()
    if (np.diff(targets) == 1).all():
        return indexing.updated(flat, [slice(targets[0], targets[-1] + 1)], _flat(values), False)
    sources = np.full(flat.size, -1)
    sources[targets] = np.arange(values.size)
    picked = constant(sources >= 0)
    placed = indexing.gather(_flat(values), [constant(sources)], picked, trusted=True)
    return operations.where(picked, placed, flat)


def written(whole: Node, place: Place, values: Node) -> Node:
    """The whole with `values`, of the place's shape, put there. No element is picked twice."""
    if changed := _through_slices(whole, place, values):
        return changed
    flat = _flat(whole)
    changed = _through_slices(flat, place, values) or _through_table(flat, place, values)
    return views.reshape(changed, whole.shape)
