"""NumPy's functions of polynomials, and of samples along a line."""

import itertools
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...ir import constants
from ...ir.graph import INDEX
from ..tracer import Tracer, traced
from .choosing import picked, take, where
from .creation import full_like
from .elementwise import by_parts, imag, real
from .joining import at_least, concatenate, diff, stack
from .pairs import argsort
from .reductions import total
from .registry import as_array, axes_of, converted, implements
from .shapes import along, moveaxis, reshape

_FLOAT = np.dtype(np.float64)


@implements(np.polyval)
def polyval(p: Any, x: Tracer) -> Any:
    result = full_like(x, 0)
    for coefficient in as_array(np.asarray(p) if isinstance(p, np.poly1d) else p):
        result = result * x + coefficient
    return result


@implements(np.polyder)
def polyder(p: Tracer, m: int = 1) -> Tracer:
    if operator.index(m) < 0:
        raise ValueError(f"the order of a derivative must not be negative, but it is {m}.")
    for _ in range(m):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.vander)
def vander(x: Tracer, N: int | None = None, increasing: bool = False) -> Tracer:
    if x.ndim != 1 or (count := len(x) if N is None else operator.index(N)) < 0:
        raise ValueError("np.vander needs a vector, and a number of columns that is not negative.")
    x = converted(x, np.promote_types(x.dtype, int))
    powers = [full_like(x, 1), x]
    while len(powers) < count:
        powers.append(powers[-1] * x)
    table = stack(powers, 1)[:, :count]
    return table if increasing else table[:, ::-1]


def _indices(count: int) -> Tracer:
    return Tracer(constants.positions((count,), 0))


def _convolved(a: Tracer, v: Tracer, mode: Any, leans_right: bool = False) -> Any:
    """Where the middle of the whole cannot be taken evenly, it `leans_right` or else left."""
    if (a.ndim, v.ndim) != (1, 1) or not a.size or not v.size:
        raise ValueError(f"this needs vectors that are not empty, not {a.shape} and {v.shape}.")
    a, v = (a, v) if len(a) >= len(v) else (v, a)
    count = len(np.convolve(np.zeros(len(a), bool), np.zeros(len(v), bool), mode))
    start = (len(a) + len(v) - 1 - count + leans_right) // 2
    at = _indices(count)[:, None] + start - _indices(len(v))
    is_inside = (at >= 0) & (at < len(a))
    terms = picked(a, at, is_inside) * where(is_inside, v, v.dtype.type(0))
    return total(terms, 1, terms.dtype)


@implements(np.convolve)
def convolve(a: Tracer, v: Tracer, mode: Any = "full") -> Any:
    return _convolved(at_least(1, a), at_least(1, v), mode)


@implements(np.correlate)
def correlate(a: Tracer, v: Tracer, mode: Any = "valid") -> Any:
    return _convolved(a, v.conj()[::-1], mode, a.size < v.size)


@implements(np.searchsorted)
def searchsorted(a: Tracer, v: Tracer, side: Any = "left", sorter: Any = None) -> Any:
    """By bisection, with NaN last."""
    np.searchsorted([], 0, side)  # checks it
    if a.ndim != 1 or (sorter is not None and np.shape(sorter) != a.shape):
        raise ValueError("np.searchsorted needs a vector, and a sorter of its length.")
    a = a if sorter is None else take(a, sorter)
    dtype = np.promote_types(a.dtype, v.dtype)
    v, count = converted(v, dtype), full_like(v, 0, INDEX)
    for bit in reversed(range(len(a).bit_length())):
        is_inside = (tried := count + 2**bit) <= len(a)
        last = converted(picked(a, tried - 1, is_inside), dtype)
        if side == "left":
            is_before = (last < v) | (v != v) & (last == last)
        else:
            is_before = (last <= v) | (v != v)
        count = where(is_inside & is_before, tried, count)
    return count


def _between(x: Tracer, xp: Tracer, fp: Tracer, below: Tracer) -> Any:
    """On the line through the two samples round x, from sample `below`, the last not past it."""
    if len(xp) == 1:
        return full_like(x, fp[0])
    first: Any = np.clip(below, 0, len(xp) - 2)
    (x0, x1, near), (f0, f1, value) = (
        [picked(table, at) for at in (first, first + 1, np.maximum(below, 0))] for table in (xp, fp)
    )
    slope = (f1 - f0) / (x1 - x0)
    # Each way is for where the one before it meets an infinity.
    ways = slope * (x - near) + value, where(x == near, value, slope * (x - x1) + f1)
    result = where(np.isnan(ways[0]), ways[1], ways[0])
    return where(np.isnan(result) & (f0 == f1) & (x == x), f0, result)


@implements(np.interp)
def interp(
    x: Tracer, xp: Tracer, fp: Tracer, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size or "c" in (x.dtype.kind, xp.dtype.kind):
        raise ValueError("np.interp needs real points, and two vectors of one length, not empty.")
    x, xp = converted(x, _FLOAT), converted(xp, _FLOAT)
    fp = converted(fp, np.promote_types(fp.dtype, _FLOAT))
    if period is not None:
        if not isinstance(period, Tracer) and period == 0:
            raise ValueError("the period must not be 0.")
        x, xp, left, right = x % abs(period), xp % abs(period), None, None
        xp, fp = (picked(table, argsort(xp)) for table in (xp, fp))
        xp = concatenate([xp[-1:] - abs(period), xp, xp[:1] + abs(period)])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    below = searchsorted(xp, x, "right") - 1
    parts = iter((real(fp), imag(fp)))
    if fp.dtype.kind == "c":
        result = by_parts(lambda _: _between(x, xp, next(parts), below), full_like(x, 0, fp.dtype))
    else:
        result = _between(x, xp, fp, below)
    for is_outside, given, end in (x < xp[0], left, 0), (x > xp[-1], right, -1):
        if given is not None and not np.can_cast(as_array(given).dtype, fp.dtype):
            raise TypeError(f"left and right must be of the samples' type, {fp.dtype}.")
        result = where(is_outside, fp[end] if given is None else converted(given, fp.dtype), result)
    return result


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: None = None,
) -> Any:
    if (num := operator.index(num)) < 0:
        raise ValueError(f"the number of samples must not be negative, but it is {num}.")
    working = np.result_type(traced(start), traced(stop), 1.0)
    start, stop = converted(start, working), converted(stop, working)
    intervals, span = num - bool(endpoint), stop - start
    step = span / intervals if intervals > 0 else span
    counts = reshape(converted(_indices(num), working), (num, *[1] * span.ndim))
    samples = counts * step + start
    if endpoint and num > 1:
        samples[-1] = stop
    if dtype is not None:
        samples = (np.floor(samples) if np.dtype(dtype).kind in "iu" else samples).astype(dtype)
    samples = Tracer(moveaxis(samples, 0, axis).node)
    return (samples, step if intervals > 0 else np.nan) if retstep else samples


@implements(np.trapezoid)
def trapezoid(y: Tracer, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    if x is not None and (x := as_array(x)).ndim == 1:
        dx = diff(x)[(..., *[None] * (y.ndim - 1 - normalize_axis_index(axis, y.ndim)))]
    elif x is not None:
        dx = diff(x, axis=axis)
    sums = along(y, axis, slice(1, None)) + along(y, axis, slice(-1))
    return total(dx * sums / 2.0, axis)


def _slopes(f: Tracer, step: Any, edge_order: int) -> Tracer:
    """Along the first axis, for even steps."""
    if len(f) <= edge_order:
        raise ValueError(f"np.gradient needs more than {edge_order} samples along each axis.")
    first, last = f[1] - f[0], f[-1] - f[-2]
    if edge_order == 2:
        first, last = -1.5 * f[0] + 2 * f[1] - 0.5 * f[2], 0.5 * f[-3] - 2 * f[-2] + 1.5 * f[-1]
    return converted(concatenate([first[None], (f[2:] - f[:-2]) / 2, last[None]]) / step, f.dtype)


@implements(np.gradient)
def gradient(f: Tracer, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes = axes_of(f, axis)
    if any(map(np.ndim, varargs)) or len(varargs) not in (0, 1, len(axes)):
        raise TypeError("np.gradient is traced with one even step, or with one for each axis.")
    if edge_order not in (1, 2) or f.dtype.kind == "b":
        raise ValueError("np.gradient needs numbers, and an edge_order of 1 or 2.")
    f = f if f.dtype.kind in "fc" else converted(f, _FLOAT)
    pairs = zip(axes, itertools.cycle(varargs or [1.0]))
    found = [moveaxis(_slopes(moveaxis(f, at, 0), step, edge_order), 0, at) for at, step in pairs]
    return found[0] if len(found) == 1 else tuple(found)
