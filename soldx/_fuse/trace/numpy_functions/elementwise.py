"""NumPy's elementwise functions that are not ufuncs with one result."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import operations
from ...ir.graph import INDEX
from ..tracer import Tracer, node_of, traced
from .choosing import where
from .creation import zeros_like
from .registry import as_array, converted, implements

implements(np.frexp)(lambda x, /: tuple(map(Tracer, operations.frexp(x.node))))
implements(np.divmod)(lambda x, y, /: (np.floor_divide(x, y), np.remainder(x, y)))


def _part(name: str, val: Tracer) -> Tracer:
    dtype = operations.real_dtype(val.dtype)
    return Tracer(operations.elementwise(name, dtype, val.node, is_weak=val.node.is_weak))


@implements(np.real)
def real(val: Any) -> Any:
    return _part("real", val) if val.dtype.kind == "c" else val


@implements(np.imag)
def imag(val: Any) -> Any:
    if val.dtype.kind == "c":
        return _part("imag", val)
    return traced(val.dtype.type(0).item()) if val.table.is_weak else zeros_like(val)


def by_parts(change: Callable[[Tracer], Any], z: Tracer) -> Tracer:
    parts = change(real(z)).node, change(imag(z)).node
    return Tracer(operations.elementwise("complex", z.dtype, *parts))


@implements(np.angle)
def angle(z: Tracer, deg: bool = False) -> Any:
    radians = np.arctan2(imag(z), real(z))
    return np.degrees(radians) if deg else radians


@implements(np.round, np.around)
def rounded(a: Tracer, decimals: int = 0, out: None = None) -> Any:
    decimals = operator.index(decimals)
    if a.dtype.kind == "c":
        return by_parts(lambda part: rounded(part, decimals), a)
    if a.dtype.kind in "iu" and decimals >= 0:
        return Tracer(a.node)
    if decimals == 0 or a.dtype.kind == "b":
        return np.rint(a)
    factor = 10.0 ** abs(decimals)
    result: Any = np.rint(a * factor) / factor if decimals > 0 else np.rint(a / factor) * factor
    if a.dtype.kind in "iu" and a.dtype.itemsize < 8:  # wraps round, which a GPU's cast would not
        result = converted(result, INDEX)
    return converted(result, a.dtype)


def _is_python_int(value: Any) -> bool:
    if isinstance(value, Tracer):
        return value.node.is_weak and value.dtype.kind == "i"
    return type(value) is int


@implements(np.clip)
def clip(
    a: Tracer,
    a_min: Any = None,
    a_max: Any = None,
    out: None = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    if (a_min is not None or a_max is not None) and (min is not None or max is not None):
        raise ValueError("np.clip takes a_min and a_max, or min and max, but not both.")
    limits = []
    for ufunc, bound in (
        (np.maximum, min if a_min is None else a_min),
        (np.minimum, max if a_max is None else a_max),
    ):
        is_void: Any = bound is None
        # A Python integer at or past the end of the type's range is no bound, and need not fit.
        if a.dtype.kind in "iu" and _is_python_int(bound):
            info = np.iinfo(a.dtype)
            is_void = bound <= info.min if ufunc is np.maximum else bound >= info.max
            bound = _zero_if(is_void, bound) if isinstance(bound, Tracer) else bound
        if is_void is not True:
            limits.append((ufunc, is_void, node_of(bound)))
    first, *bounds = operations.promoted([a.node, *(node for _, _, node in limits)])
    result: Any = Tracer(first)
    for (ufunc, is_void, _), bound in zip(limits, bounds, strict=True):
        limited = ufunc(result, Tracer(bound))
        result = limited if is_void is False else where(is_void, result, limited)
    return result


def _zero_if(condition: Tracer, number: Tracer) -> Tracer:
    """Of a Python integer, which it remains."""
    choices = condition.node, node_of(0), number.node
    return Tracer(operations.elementwise("where", number.dtype, *choices, is_weak=True))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = traced(a), traced(b)
    if b.dtype.kind not in "fc":
        b = b * 1.0
    close = (abs(a - b) <= traced(atol) + traced(rtol) * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return np.all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Tracer, a2: Tracer, equal_nan: bool = False) -> Any:
    if a1.shape != a2.shape:
        return False
    return np.all((a1 == a2) | ((a1 != a1) & (a2 != a2) if equal_nan else False))


def _is_infinity(sign: int, x: Tracer, out: None = None) -> Any:
    return np.isinf(x) & (x > 0 if sign > 0 else x < 0)


implements(np.isposinf)(functools.partial(_is_infinity, 1))
implements(np.isneginf)(functools.partial(_is_infinity, -1))


@implements(np.nan_to_num)
def nan_to_num(
    x: Tracer, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Tracer:
    def finite(part: Tracer) -> Tracer:
        largest, result = np.finfo(part.dtype).max, part
        for is_replaced, value in (
            (part == np.inf, largest if posinf is None else posinf),
            (part == -np.inf, -largest if neginf is None else neginf),
            (part != part, nan),
        ):
            if as_array(value).dtype.kind == "c":
                raise TypeError("np.nan_to_num replaces each part with a real number.")
            value = np.broadcast_to(converted(value, part.dtype), part.node.shape)
            result = where(is_replaced, value, result)
        return result

    if x.dtype.kind not in "fc":
        return Tracer(x.node) if copy else x
    result = by_parts(finite, x) if x.dtype.kind == "c" else finite(x)
    if copy or not x.ndim:
        return result
    x[...] = result
    return x
