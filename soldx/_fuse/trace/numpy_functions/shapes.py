"""NumPy's functions that show an array's elements, or some of them, in another shape."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...ir import views
from ..tracer import Tracer
from .registry import as_array, axes_of, hollow, if_present, implements, shape_from


@implements(np.reshape)
def reshape(a: Tracer, shape: Any, order: Any = "C", *, copy: None = None) -> Tracer:
    if order == "F":
        return transpose(reshape(transpose(a), shape_from(shape)[::-1]))
    if order not in ("C", None):
        raise ValueError(
            f"order={order!r} cannot be traced, since a traced value has no order in memory. "
            "Use 'C' or 'F'."
        )
    return Tracer(views.reshape(a.node, hollow(a.node.shape).reshape(shape_from(shape)).shape))


@implements(np.ravel)
def ravel(a: Tracer, order: Any = "C") -> Tracer:
    return reshape(a, -1, order)


@implements(np.expand_dims)
def expand_dims(a: Tracer, axis: Any) -> Tracer:
    return reshape(a, np.expand_dims(hollow(a.node.shape), axis).shape)


@implements(np.squeeze)
def squeeze(a: Tracer, axis: Any = None) -> Tracer:
    return reshape(a, hollow(a.node.shape).squeeze(axis).shape)


@implements(np.transpose)
def transpose(a: Tracer, axes: Any = None) -> Tracer:
    if len(order := axes_of(a, axes)) != a.ndim:
        raise ValueError(f"axes {axes} do not match shape {a.node.shape}.")
    return Tracer(views.transpose(a.node, order[::-1] if axes is None else order))


@implements(np.swapaxes)
def swapaxes(a: Tracer, axis1: int, axis2: int) -> Tracer:
    order, (i, j) = list(range(a.ndim)), normalize_axis_tuple((axis1, axis2), a.ndim, None, True)
    order[i], order[j] = j, i
    return transpose(a, order)


implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: swapaxes(x, -1, -2))


@implements(np.moveaxis)
def moveaxis(a: Tracer, source: Any, destination: Any) -> Tracer:
    source, destination = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    if len(source) != len(destination):
        raise ValueError("source and destination must name the same number of axes.")
    places = dict(zip(destination, source, strict=True))
    others = (axis for axis in range(a.ndim) if axis not in source)
    return transpose(a, [places[at] if at in places else next(others) for at in range(a.ndim)])


@implements(np.broadcast_to)
def broadcast_to(array: Tracer, shape: Any, subok: bool = False) -> Tracer:
    return Tracer(views.broadcast(array.node, hollow(shape_from(shape)).shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tracer, ...]:
    arrays = list(map(as_array, args))
    shape = views.common_shape(*(array.node for array in arrays))
    return tuple(broadcast_to(array, shape) for array in arrays)


@implements(np.flip)
def flip(m: Tracer, axis: Any = None) -> Tracer:
    axes = axes_of(m, axis)
    return m[tuple(slice(None, None, -1 if at in axes else 1) for at in range(m.ndim))]


implements(np.flipud)(lambda m: flip(as_array(m), 0))
implements(np.fliplr)(lambda m: flip(as_array(m), 1))


@implements(np.rot90)
def rot90(m: Tracer, k: int = 1, axes: Any = (0, 1)) -> Tracer:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = swapaxes(flip(m, second), first, second)
    return Tracer(m.node)


def along(a: Tracer, axis: int, item: Any) -> Tracer:
    """Indexes one axis."""
    return a[(*[slice(None)] * normalize_axis_index(axis, a.ndim), item)]


@implements(np.split)
def split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    runs = np.split(np.arange(size_along(ary, axis)), indices_or_sections)
    return [along(ary, axis, slice(run[0], run[-1] + 1) if len(run) else slice(0)) for run in runs]


def _split_along(axis: int, ary: Tracer, indices_or_sections: Any) -> list[Tracer]:
    if ary.ndim < (1 if axis == 1 else 2):
        raise ValueError(f"an array of shape {ary.shape} cannot be split in this direction.")
    return split(ary, indices_or_sections, min(axis, ary.ndim - 1))


implements(np.vsplit)(functools.partial(_split_along, 0))
implements(np.hsplit)(functools.partial(_split_along, 1))


@implements(np.array_split)
def array_split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    if np.ndim(indices_or_sections):
        return split(ary, indices_or_sections, axis)
    runs = np.array_split(hollow(size_along(ary, axis)), indices_or_sections)
    return split(ary, np.cumsum([len(run) for run in runs])[:-1], axis)


@implements(*if_present("unstack"))
def unstack(x: Tracer, /, *, axis: int = 0) -> tuple[Tracer, ...]:
    return tuple(moveaxis(x, axis, 0))


def _with_more_axes(function: Any, *arys: Any) -> Any:
    arrays = [reshape(a, function(hollow(a.node.shape)).shape) for a in map(as_array, arys)]
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


for _function in np.atleast_1d, np.atleast_2d, np.atleast_3d:
    implements(_function)(functools.partial(_with_more_axes, _function))


def size_along(a: Tracer, axis: int) -> int:
    return a.shape[normalize_axis_index(axis, a.ndim)]


@implements(np.diagonal)
def diagonal(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    node, offset = moveaxis(a, (axis1, axis2), (-2, -1)).node, operator.index(offset)
    *leading, rows, cols = node.shape
    top, left, last = max(0, -offset), max(0, offset), len(leading)
    coordinates = [*map(views.along, range(last)), views.along(last, top), views.along(last, left)]
    return Tracer(views.remap(node, (*leading, max(0, min(rows - top, cols - left))), coordinates))


@implements(np.linalg.diagonal)
def diagonal_of_matrices(x: Tracer, /, *, offset: int = 0) -> Tracer:
    return diagonal(x, offset, -2, -1)
