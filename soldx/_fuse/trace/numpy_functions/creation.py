"""What is known of an array while tracing, and new arrays that are like it."""

import functools
import math
from typing import Any

import numpy as np

from ...ir import indexing
from ..tracer import Tracer, traced
from .registry import axes_of, converted, hollow, implements, shape_from

implements(np.shape)(lambda a: traced(a).shape)
implements(np.ndim)(lambda a: traced(a).ndim)
implements(np.isscalar)(lambda element: isinstance(element, Tracer) and not element.view)
implements(np.iscomplexobj)(lambda x: traced(x).dtype.kind == "c")
implements(np.isrealobj)(lambda x: traced(x).dtype.kind != "c")


def _of_shape(function: Any, arr: Tracer, *args: Any, **options: Any) -> Any:
    return function(hollow(arr.node.shape), *args, **options)


for _function in np.diag_indices_from, np.tril_indices_from, np.triu_indices_from:
    implements(_function)(functools.partial(_of_shape, _function))


@implements(np.size)
def size(a: Tracer, axis: Any = None) -> int:
    return math.prod(a.shape[at] for at in axes_of(a, axis))


@implements(np.result_type)
def result_type(*values: Any) -> Any:
    def stand_in(x: Tracer) -> Any:
        return x.dtype.type(0).item() if x.table.is_weak else x.dtype

    return np.result_type(*(stand_in(x) if isinstance(x, Tracer) else x for x in values))


@implements(np.copy)
def copy(a: Tracer, order: Any = "K", subok: bool = False) -> Tracer:
    return Tracer(a.node)


@implements(np.astype)
def astype(x: Tracer, dtype: Any, /, *, copy: bool = True, device: None = None) -> Tracer:
    return x.astype(dtype, copy=copy)


@implements(np.full_like)
def full_like(
    a: Tracer,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: None = None,
) -> Tracer:
    node = converted(fill_value, a.dtype if dtype is None else dtype).node
    node = indexing.fitted(node, a.node.shape if shape is None else hollow(shape_from(shape)).shape)
    if node.scope.depth < 0:
        node.is_typed_by_constants = dtype is None and a.table.is_typed_by_constants
    return Tracer(node)


def _filled_like(
    value: int,
    a: Tracer,
    dtype: Any = None,
    order: Any = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: None = None,
) -> Tracer:
    return full_like(a, value, dtype, shape=shape)


zeros_like = implements(np.zeros_like, np.empty_like)(functools.partial(_filled_like, 0))
implements(np.ones_like)(functools.partial(_filled_like, 1))
