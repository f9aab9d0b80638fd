"""NumPy's functions that repeat, pad, insert or leave out an array's elements."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...ir import constants
from ...ir.indexing import fitted
from ..tracer import MAKE_IT_TRACED, NotConcreteError, Tracer, assigned, holds_tracer
from .choosing import picked, take, where
from .joining import at_least, concatenate
from .registry import as_array, converted, implements, positions, shape_from
from .shapes import along, broadcast_to, flip, moveaxis, ravel, reshape, size_along

_STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


def _stretched(a: Tracer, before: list[int], after: list[int]) -> Tracer:
    """Each axis is repeated as a whole `before` times, and each element along it `after` times."""
    triples = list(zip(before, a.node.shape, after, strict=True))
    spaced = reshape(a, [n for _, extent, _ in triples for n in (1, extent, 1)])
    wide = broadcast_to(spaced, [n for triple in triples for n in triple])
    return reshape(wide, [i * j * k for i, j, k in triples])


@implements(np.tile)
def tile(A: Tracer, reps: Any) -> Tracer:
    a = at_least(len(counts := shape_from(reps)), A)
    return _stretched(a, [*[1] * (a.ndim - len(counts)), *counts], [1] * a.ndim)


def _with_axis(a: Tracer, axis: int | None) -> tuple[Tracer, int]:
    a = ravel(a) if axis is None else a
    return a, normalize_axis_index(axis or 0, a.ndim)


@implements(np.repeat)
def repeat(a: Tracer, repeats: Any, axis: int | None = None) -> Tracer:
    if holds_tracer(repeats):
        raise TypeError("traced repeats would give a shape that depends on the data.")
    a, axis = _with_axis(at_least(1, a), axis)
    sources = np.arange(a.shape[axis]).repeat(repeats)
    if np.size(repeats) > 1 or not sources.size:
        return take(a, sources, axis)
    counts = [sources.size // a.shape[axis] if at == axis else 1 for at in range(a.ndim)]
    return _stretched(a, [1] * a.ndim, counts)


@implements(np.append)
def append(arr: Tracer, values: Tracer, axis: int | None = None) -> Tracer:
    return concatenate([arr, values], axis)


@implements(np.delete)
def delete(arr: Tracer, obj: Any, axis: int | None = None) -> Tracer:
    arr, axis = _with_axis(arr, axis)
    return take(arr, np.delete(np.arange(arr.shape[axis]), obj), axis)


@implements(np.insert)
def insert(arr: Tracer, obj: Any, values: Any, axis: int | None = None) -> Tracer:
    arr, axis = _with_axis(arr, axis)
    new = at_least(arr.ndim, Tracer(assigned(values, arr.dtype)))
    places = np.arange(arr.shape[axis])[obj] if isinstance(obj, slice) else np.asarray(obj)
    new = new if places.ndim else moveaxis(new, 0, axis)
    marks = np.full(size_along(new, axis), -1) if places.size == 1 else -1
    sources = np.insert(np.arange(arr.shape[axis]), obj, marks)
    added = np.flatnonzero(sources < 0)
    if len(added) > 1 and places.size > 1:
        places = np.flatnonzero(places) if places.dtype == bool else places
        added[np.argsort(places + len(sources[sources >= 0]) * (places < 0), stable=True)] = +added
    sources[added] = arr.shape[axis] + np.arange(len(added))
    new = Tracer(fitted(new.node, tuple(_with_extent(arr, axis, len(added)))))
    return take(concatenate([arr, new], axis), sources, axis)


def _with_extent(a: Tracer, axis: int, extent: int) -> list[int]:
    return [extent if at == axis else n for at, n in enumerate(a.node.shape)]


def _in_pairs(values: Any, ndim: int) -> Any:
    """One for each end of each axis."""
    return np.broadcast_to(as_array(values) if holds_tracer(values) else values, (ndim, 2))


def _margin(a: Tracer, axis: int, width: int, mode: str, option: Any) -> Tracer:
    """What goes before the array."""
    if mode not in ("constant", "empty") and not a.shape[axis]:
        raise ValueError(f"an empty axis cannot be padded with mode={mode!r}.")
    if mode in _STATISTICS:
        part = along(a, axis, slice(option if option is None else round(option)))
        value = _STATISTICS[mode](part, axis, keepdims=True)
        value = np.rint(value) if a.dtype.kind in "iu" and value.dtype.kind == "f" else value
    elif mode == "linear_ramp":
        edge = along(a, axis, 0)
        value = np.linspace(option, edge, width, endpoint=False, dtype=a.dtype, axis=axis)
    else:
        value = Tracer(assigned(option, a.dtype))
    return broadcast_to(converted(value, a.dtype), _with_extent(a, axis, width))


@implements(np.pad)
def pad(array: Tracer, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Tracer:
    if callable(mode) or kwargs.get("reflect_type", "even") != "even":
        raise TypeError("np.pad with a function, or an odd reflection, cannot be traced.")
    np.pad([0], 0, mode, **{name: 1 for name in kwargs if name != "reflect_type"})  # checks them
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(at, array.ndim): n for at, n in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(at, 0), 2) for at in range(array.ndim)]
    widths = _in_pairs(pad_width, array.ndim)
    if widths.dtype.kind != "i" or (widths < 0).any():
        raise ValueError("the widths of np.pad must be integers that are not negative.")
    option = next(iter(kwargs.values()), None if mode in _STATISTICS else 0)
    for axis, (before, after) in enumerate(widths.tolist()):
        if mode in ("edge", "reflect", "symmetric", "wrap"):
            array = take(array, np.pad(np.arange(array.shape[axis]), (before, after), mode), axis)
        elif before or after:
            first, last = _in_pairs(option, array.ndim)[axis]
            tail = flip(_margin(flip(array, axis), axis, after, mode, last), axis)
            array = concatenate([_margin(array, axis, before, mode, first), array, tail], axis)
    return Tracer(array.node)


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if not isinstance(a, Tracer):
        raise NotConcreteError(f"a NumPy array cannot take a traced diagonal. {MAKE_IT_TRACED}")
    if a.ndim < 2 or (a.ndim > 2 and len({*a.shape}) > 1):
        raise ValueError(f"np.fill_diagonal needs a matrix or a cube, not shape {a.shape}.")
    values, row = ravel(Tracer(assigned(val, a.dtype))), positions(a, 0)
    place = row
    if wrap and a.ndim == 2:  # it starts again after a row that it leaves out
        place, row = row - row // (a.shape[1] + 1), row % (a.shape[1] + 1)
    is_on = Tracer(constants.scalar(values.size > 0, np.dtype(bool)))
    for axis in range(1, a.ndim):
        is_on = is_on & (positions(a, axis) == row)
    if values.size:
        place = place if values.size >= len(a) else place % values.size
        a[...] = where(is_on, values[0] if values.size == 1 else picked(values, place, is_on), a)


@implements(np.meshgrid)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Tracer, ...]:
    if not copy:
        raise TypeError("np.meshgrid with copy=False cannot be traced.")
    arrays = list(map(as_array, xi))
    empty = (np.empty(a.size, bool) for a in arrays)
    models = np.meshgrid(*empty, sparse=True, indexing=indexing)  # type: ignore[call-overload]
    grids = [reshape(a, model.shape) for a, model in zip(arrays, models, strict=True)]
    shape = np.broadcast_shapes(*(model.shape for model in models))
    return tuple((grid if sparse else broadcast_to(grid, shape)).copy() for grid in grids)


@implements(np.diagflat)
def diagflat(v: Tracer, k: int = 0) -> Any:
    return np.diag(ravel(v), operator.index(k))
