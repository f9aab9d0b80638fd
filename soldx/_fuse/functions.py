"""NumPy's functions that make, arrange and choose, on traced values."""

import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from . import constants, indexing, operations, views
from .constants import supported
from .tracer import FUNCTIONS, Tracer, node_of, traced

Function = TypeVar("Function", bound=Callable[..., Any])


def implements(*originals: Any) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        signature = inspect.signature(function)

        def checked(*args: Any, **kwargs: Any) -> Any:
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                taken = ", ".join(signature.parameters)
                name = f"np.{originals[0].__name__}"
                raise TypeError(f"{name} of traced values takes only ({taken}): {error}.") from None
            return function(*args, **kwargs)

        FUNCTIONS.update(dict.fromkeys(originals, checked))
        return function

    return register


def axes_of(a: Tracer, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _shape(shape: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if np.ndim(shape) else [shape]))


def positions(a: Tracer, axis: int) -> Tracer:
    return Tracer(constants.positions(a.node.shape, axis % a.ndim))


# ---- What is known while tracing

implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: a.size if axis is None else a.shape[axis])
implements(np.iscomplexobj)(lambda x: x.dtype.kind == "c")
implements(np.isrealobj)(lambda x: x.dtype.kind != "c")
implements(np.copy)(lambda a: a)


@implements(np.result_type)
def result_type(*values: Any) -> Any:
    def stand_in(x: Tracer) -> Any:
        return x.dtype.type(0).item() if x.table.is_weak else x.dtype

    return np.result_type(*(stand_in(x) if isinstance(x, Tracer) else x for x in values))


# ---- New arrays


@implements(np.full_like)
def full_like(a: Tracer, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tracer:
    node = operations.cast(node_of(fill_value), supported(dtype or a.dtype))
    node = views.broadcast(node, a.node.shape if shape is None else _shape(shape))
    if node.scope.depth < 0:
        node.is_typed_by_constants = dtype is None and a.table.is_typed_by_constants
    return Tracer(node)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Tracer, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(a: Tracer, dtype: Any = None, *, shape: Any = None) -> Tracer:
    return full_like(a, 1, dtype, shape=shape)


implements(np.astype)(lambda x, dtype, copy=True: x.astype(dtype))


# ---- Shapes


@implements(np.reshape)
def reshape(a: Tracer, shape: Any) -> Tracer:
    shape = _shape(shape)
    known = math.prod(extent for extent in shape if extent != -1)
    if shape.count(-1) == 1 and known > 0 and a.size % known == 0:
        shape = tuple(a.size // known if extent == -1 else extent for extent in shape)
    if any(extent < 0 for extent in shape):
        raise ValueError(f"cannot reshape {a.node.shape} into {shape}.")
    return Tracer(views.reshape(a.node, shape))


implements(np.ravel)(lambda a: reshape(a, a.size))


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


implements(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x: x.mT)


@implements(np.moveaxis)
def moveaxis(a: Tracer, source: Any, destination: Any) -> Tracer:
    places = dict(zip(axes_of(a, destination), axes_of(a, source), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in places.values())
    return transpose(a, [places[at] if at in places else next(others) for at in range(a.ndim)])


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Tracer:
    ndim = (a := traced(a)).ndim + np.size(axis)
    new = normalize_axis_tuple(axis, ndim)
    result: Tracer = a[tuple(None if at in new else slice(None) for at in range(ndim))]
    return result


@implements(np.squeeze)
def squeeze(a: Tracer, axis: Any = None) -> Tracer:
    gone = [at for at in axes_of(a, axis) if axis is not None or a.shape[at] == 1]
    return reshape(a, [extent for at, extent in enumerate(a.shape) if at not in gone])


implements(np.broadcast_to)(lambda a, shape: Tracer(views.broadcast(a.node, _shape(shape))))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Tracer, ...]:
    nodes = list(map(node_of, args))
    return tuple(Tracer(views.broadcast(node, views.common_shape(*nodes))) for node in nodes)


@implements(np.flip)
def flip(m: Tracer, axis: Any = None) -> Tracer:
    return m[tuple(slice(None, None, -1 if at in axes_of(m, axis) else 1) for at in range(m.ndim))]


def _cut(a: Tracer, axis: int, start: int | None, stop: int | None) -> Tracer:
    return a[(*[slice(None)] * normalize_axis_index(axis, a.ndim), slice(start, stop))]


@implements(np.roll)
def roll(a: Tracer, shift: int, axis: int | None = None) -> Tracer:
    if axis is None:
        return reshape(roll(a.flatten(), shift, 0), a.shape)
    at = -operator.index(shift) % max(1, a.shape[axis])
    return concatenate([_cut(a, axis, at, None), _cut(a, axis, None, at)], axis)


@implements(np.split)
def split(ary: Tracer, indices_or_sections: Any, axis: int = 0) -> list[Tracer]:
    lengths = map(len, np.split(np.empty(ary.shape[axis]), indices_or_sections))
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [_cut(ary, axis, start, stop) for start, stop in bounds]


implements(np.diff)(lambda a, *, axis=-1: _cut(a, axis, 1, None) - _cut(a, axis, None, -1))


# ---- Joining


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Tracer:
    nodes = [(traced(a).flatten() if axis is None else traced(a)).node for a in arrays]
    return Tracer(operations.concatenate(nodes, normalize_axis_index(axis or 0, nodes[0].ndim)))


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0) -> Tracer:
    """Python numbers promote weakly, so that a literal 0 does not widen its neighbours."""
    nodes = operations.promoted(list(map(node_of, arrays)))
    if len(shapes := {node.shape for node in nodes}) > 1:
        raise ValueError(f"np.stack needs equal shapes, but got {sorted(shapes)}.")
    return concatenate([expand_dims(Tracer(node), axis) for node in nodes], axis)


def _at_least(ndim: int, a: Any) -> Tracer:
    return expand_dims(a, range(max(0, ndim - traced(a).ndim)))


implements(np.vstack)(lambda tup: concatenate([_at_least(2, a) for a in tup]))


@implements(np.hstack)
def hstack(tup: Sequence[Any]) -> Tracer:
    arrays = [_at_least(1, a) for a in tup]
    return concatenate(arrays, min(1, arrays[0].ndim - 1))


@implements(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Tracer:
    return concatenate([a if np.ndim(a) > 1 else _at_least(2, a).T for a in tup], 1)


@implements(np.block)
def block(arrays: Any) -> Tracer:
    def depth(part: Any) -> int:
        return 1 + depth(part[0]) if isinstance(part, list) else 0

    def ndim(part: Any) -> int:
        return max(map(ndim, part)) if isinstance(part, list) else np.ndim(part)

    def joined(part: Any) -> Tracer:
        if not isinstance(part, list):
            return _at_least(max(depth(arrays), ndim(arrays)), part)
        return concatenate(list(map(joined, part)), -depth(part))

    return joined(arrays)


# ---- Diagonals and triangles


@implements(np.diagonal)
def diagonal(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    node = moveaxis(a, (axis1, axis2), (-2, -1)).node
    *leading, rows, cols = node.shape
    top, left, last = max(0, -offset), max(0, offset), len(leading)
    coordinates = [*map(views.along, range(last)), views.along(last, top), views.along(last, left)]
    return Tracer(views.remap(node, (*leading, max(0, min(rows - top, cols - left))), coordinates))


@implements(np.diag)
def diag(v: Tracer, k: int = 0) -> Any:
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"np.diag needs a vector or a matrix, not shape {v.node.shape}.")
    square = zeros_like(v, shape=(len(v) + abs(k),) * 2)
    rows, cols = positions(square, 0), positions(square, 1)
    at = (rows if k >= 0 else cols).node
    return Tracer(indexing.gather(v.node, [at], (cols - rows == k).node, trusted=True))


def _triangle(keeps: Callable[[Any, Any], Any], m: Tracer, k: int = 0) -> Any:
    m = m if m.ndim > 1 else np.broadcast_to(m, (len(m), len(m)))  # type: ignore[assignment]
    return where(keeps(positions(m, -1) - positions(m, -2), k), m, m.dtype.type(0))


implements(np.tril)(functools.partial(_triangle, operator.le))
implements(np.triu)(functools.partial(_triangle, operator.ge))


# ---- Choosing


@implements(np.where)
def where(condition: Any, x: Any, y: Any) -> Tracer:
    return Tracer(operations.where(node_of(condition), node_of(x), node_of(y)))


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None) -> Tracer:
    a = traced(a).flatten() if axis is None else traced(a)
    result: Tracer = a[(*[slice(None)] * normalize_axis_index(axis or 0, a.ndim), indices)]
    return result


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Tracer:
    table, index = node_of(arr), indexing.as_index(node_of(indices))
    if table.ndim != index.ndim:
        raise ValueError("the indices and the array must have the same number of axes.")
    axis = normalize_axis_index(axis, table.ndim)
    coordinates = [
        constants.positions(tuple(n if at == own else 1 for at in range(table.ndim)), own)
        for own, n in enumerate(table.shape)
    ]
    coordinates[axis] = index
    return Tracer(indexing.gather(table, coordinates))


@implements(np.clip)
def clip(a: Any, min: Any = None, max: Any = None) -> Any:
    a = traced(a) if min is None else np.maximum(traced(a), min)
    return a if max is None else np.minimum(a, max)


# ---- Elementwise functions that are not ufuncs


def _part(name: str, val: Tracer) -> Tracer:
    return Tracer(operations.elementwise(name, operations.real_dtype(val.dtype), val.node))


implements(np.real)(lambda val: _part("real", val) if val.dtype.kind == "c" else val)
implements(np.imag)(lambda val: _part("imag", val) if val.dtype.kind == "c" else zeros_like(val))
implements(np.angle)(lambda z: np.arctan2(z.imag, z.real))
implements(np.frexp)(lambda x: tuple(map(Tracer, operations.frexp(x.node))))
implements(np.divmod)(lambda x, y: divmod(traced(x), y))
implements(np.round, np.around)(lambda a: a if a.dtype.kind in "biu" else np.rint(a))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)


@implements(np.nan_to_num)
def nan_to_num(x: Tracer, *, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Tracer:
    if x.dtype.kind == "c":
        raise TypeError("np.nan_to_num of complex numbers cannot be traced. Use np.where.")
    if x.dtype.kind != "f":
        return x
    largest = float(np.finfo(x.dtype).max)
    x = where(x == np.inf, largest if posinf is None else posinf, x)
    x = where(x == -np.inf, -largest if neginf is None else neginf, x)
    return where(x != x, nan, x)
