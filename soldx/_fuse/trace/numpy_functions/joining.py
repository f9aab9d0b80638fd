"""NumPy's functions that join arrays, or the pieces of one."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ...ir import operations
from ...ir.graph import BOOL
from ..tracer import Tracer, as_tuple, holds_tracer, traced
from .registry import as_array, converted, hollow, implements, shape_from
from .shapes import (
    along,
    broadcast_to,
    expand_dims,
    moveaxis,
    ravel,
    reshape,
    size_along,
    transpose,
)


def _of_one_type(arrays: Sequence[Any], dtype: Any, casting: Any) -> list[Tracer]:
    parts = list(map(traced, arrays))
    if dtype is None:
        joined = list(map(Tracer, operations.promoted([part.node for part in parts])))
    else:
        joined = [converted(part, dtype) for part in parts]
    for old, new in zip(parts, joined, strict=True):
        is_adaptable = old.node.is_weak and np.result_type(old, new.dtype) == new.dtype
        if not is_adaptable and not np.can_cast(old.dtype, new.dtype, casting):
            raise TypeError(f"cannot cast {old.dtype} to {new.dtype} with casting={casting!r}.")
    return joined


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[Any],
    /,
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tracer:
    parts = _of_one_type(arrays, dtype, casting)
    nodes = [(ravel(part) if axis is None else part).node for part in parts]
    return Tracer(operations.concatenate(nodes, normalize_axis_index(axis or 0, nodes[0].ndim)))


@implements(np.stack)
def stack(
    arrays: Sequence[Any],
    axis: int = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Tracer:
    parts = _of_one_type(list(map(as_array, arrays)), dtype, casting)
    if len(shapes := {part.node.shape for part in parts}) > 1:
        raise ValueError(f"np.stack needs equal shapes, but got {sorted(shapes)}.")
    return concatenate([expand_dims(part, operator.index(axis)) for part in parts], axis)


def at_least(ndim: int, a: Any) -> Tracer:
    array = as_array(a)
    return expand_dims(array, tuple(range(ndim - array.ndim)))


@implements(np.vstack)
def vstack(tup: Sequence[Any], *, dtype: Any = None, casting: Any = "same_kind") -> Tracer:
    return concatenate([at_least(2, a) for a in tup], dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Sequence[Any], *, dtype: Any = None, casting: Any = "same_kind") -> Tracer:
    arrays = [at_least(1, a) for a in tup]
    return concatenate(arrays, min(1, arrays[0].ndim - 1), dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Sequence[Any]) -> Tracer:
    return concatenate([np.atleast_3d(as_array(a)) for a in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Tracer:
    arrays = map(as_array, tup)
    return concatenate([a if a.ndim > 1 else transpose(at_least(2, a)) for a in arrays], 1)


class Joiner:
    """Stands in for np.r_ or np.c_."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __getitem__(self, key: Any) -> Any:
        if not holds_tracer(key):
            return self._original[key]
        if any(isinstance(item, str) for item in as_tuple(key)):
            raise TypeError("a directive of np.r_ or np.c_ cannot be traced. Use np.concatenate.")
        items = [np.r_[item] if isinstance(item, slice) else item for item in as_tuple(key)]
        parts = _of_one_type(items, None, "same_kind")
        if self._original is np.c_:
            columns = [a if a.ndim > 1 else transpose(at_least(2, a)) for a in parts]
            return Tracer(concatenate(columns, -1).node)
        return Tracer(concatenate([at_least(1, part) for part in parts]).node)


@implements(np.block)
def block(arrays: Any) -> Tracer:
    def outline(part: Any) -> Any:
        if isinstance(part, list | tuple):
            return type(part)(map(outline, part))
        return hollow(traced(part).node.shape)

    ndim = np.block(outline(arrays)).ndim

    def depth(part: Any) -> int:
        return 1 + depth(part[0]) if isinstance(part, list) else 0

    def joined(part: Any) -> Tracer:
        if not isinstance(part, list):
            return at_least(ndim, part)
        return concatenate(list(map(joined, part)), -depth(part))

    return Tracer(joined(arrays).node)


@implements(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Tracer, *args: Any, **kwargs: Any) -> Tracer:
    """It is unrolled. The first line's result gives the type, as in NumPy."""
    axis = normalize_axis_index(axis, arr.ndim)
    lines = arr.transpose([*(at for at in range(arr.ndim) if at != axis), axis])  # a view
    if 0 in (others := lines.shape[:-1]):
        raise ValueError("np.apply_along_axis has no line to apply the function to.")
    results = [as_array(func1d(lines[at], *args, **kwargs)).copy() for at in np.ndindex(others)]
    whole = stack(results, dtype=results[0].dtype, casting="unsafe")
    own = np.arange(results[0].ndim)
    return moveaxis(reshape(whole, (*others, *results[0].shape)), own + len(others), own + axis)


@implements(np.roll)
def roll(a: Tracer, shift: Any, axis: Any = None) -> Tracer:
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.node.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    for steps, at in np.broadcast(shape_from(shift), axes):
        cut = -int(steps) % max(1, size_along(a, at))
        a = concatenate([along(a, at, slice(cut, None)), along(a, at, slice(cut))], at)
    return Tracer(a.node)


@implements(np.diff)
def diff(a: Tracer, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tracer:
    if operator.index(n) < 0:
        raise ValueError(f"the order of a difference must not be negative, but it is {n}.")
    if n == 0:
        return a
    axis = normalize_axis_index(axis, a.ndim)
    edge = [1 if at == axis else extent for at, extent in enumerate(a.node.shape)]
    parts = (as_array(part) for part in (prepend, a, append) if part is not None)
    a = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    difference = operator.ne if a.dtype == BOOL else operator.sub
    for _ in range(min(n, size_along(a, axis))):
        a = difference(along(a, axis, slice(1, None)), along(a, axis, slice(-1)))
    return a
