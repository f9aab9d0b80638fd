"""NumPy's statistics that weigh, order or leave out their samples."""

import functools
import math
from typing import Any

import numpy as np

from ...ir import failures
from ..tracer import FUNCTIONS, Tracer, holds_tracer
from .choosing import take, where
from .elementwise import by_parts, real
from .joining import at_least, concatenate
from .pairs import sort
from .reductions import greatest, least, mean, total
from .registry import as_array, axes_of, converted, hollow, implements
from .shapes import broadcast_to, diagonal, moveaxis, reshape, transpose


def _is_counted(a: Tracer, mask: Any) -> Any:
    return mask if a.dtype.kind not in "fc" else broadcast_to(as_array(mask), a.shape) & (a == a)


@implements(np.nanmean)
def nanmean(
    a: Tracer,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tracer:
    return mean(a, axis, dtype, None, keepdims, where=_is_counted(a, where))


def _spread_of_numbers(
    function: Any,
    a: Tracer,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    counted, options = _is_counted(a, where), {"mean": mean, "correction": correction}
    found = FUNCTIONS[function](a, axis, dtype, None, ddof, keepdims, where=counted, **options)
    if a.dtype.kind not in "fc":
        return found
    lost = ddof if correction is None else correction
    return np.where(total(counted, axis, keepdims=keepdims) > lost, found, math.nan)


implements(np.nanvar)(functools.partial(_spread_of_numbers, np.var))
implements(np.nanstd)(functools.partial(_spread_of_numbers, np.std))


def _replacing_nan(function: Any, neutral: int, a: Tracer, *args: Any, **options: Any) -> Any:
    return function(where(a == a, a, a.dtype.type(neutral)), *args, **options)


implements(np.nansum)(functools.partial(_replacing_nan, np.sum, 0))
implements(np.nanprod)(functools.partial(_replacing_nan, np.prod, 1))


def _extreme_number(
    sign: int, a: Tracer, axis: Any = None, out: None = None, keepdims: bool = False
) -> Any:
    extreme = greatest if sign > 0 else least
    if a.dtype.kind != "f":
        return extreme(a, axis, keepdims=keepdims)
    found = extreme(where(a == a, a, -sign * math.inf), axis, keepdims=keepdims)
    return where(np.any(a == a, axis, keepdims=keepdims), found, math.nan)


implements(np.nanmax)(functools.partial(_extreme_number, 1))
implements(np.nanmin)(functools.partial(_extreme_number, -1))


@implements(np.ptp)
def ptp(a: Tracer, axis: Any = None, out: None = None, keepdims: bool = False) -> Any:
    return greatest(a, axis, keepdims=keepdims) - least(a, axis, keepdims=keepdims)


def _in_order(a: Tracer, axes: tuple[int, ...]) -> Tracer:
    """With the elements along these axes sorted on one last axis."""
    kept = a.ndim - len(axes)
    lines = moveaxis(a, axes, range(kept, a.ndim))
    return sort(reshape(lines, (*lines.shape[:kept], math.prod(lines.shape[kept:]))))


def _quantile(
    whole: int,
    a: Tracer,
    q: Any,
    axis: Any = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Tracer:
    if method != "linear" or holds_tracer(q) or a.dtype.kind not in "iuf" or not a.size:
        raise TypeError(
            "quantiles are traced of real numbers, for a constant q and method='linear'."
        )
    dtype = (np.quantile if whole == 1 else np.percentile)(np.zeros(2, a.dtype), q).dtype
    ordered = moveaxis(converted(_in_order(a, axes := axes_of(a, axis)), dtype), -1, 0)
    place = np.asarray(q, float) / whole * (len(ordered) - 1)
    below = place.astype(int)
    low, high = (take(ordered, at, 0) for at in (below, np.minimum(below + 1, len(ordered) - 1)))
    part = (place - below).astype(dtype)[(..., *[None] * (ordered.ndim - 1))]
    found = where(part < 0.5, low + (high - low) * part, high - (high - low) * (1 - part))
    found = low if whole == 1 and np.asarray(q).dtype.kind in "biu" else found  # exactly an end
    found = where(np.isnan(ordered[-1]), ordered[-1], found)
    return reshape(found, (*place.shape, *hollow(a.node.shape).any(axes, keepdims=keepdims).shape))


implements(np.quantile)(functools.partial(_quantile, 1))
implements(np.percentile)(functools.partial(_quantile, 100))


@implements(np.median)
def median(
    a: Tracer,
    axis: Any = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tracer:
    count = (ordered := _in_order(a, axes := axes_of(a, axis))).shape[-1]
    middle = mean(ordered[..., max(0, count - 1) // 2 : count // 2 + 1], -1)
    if count and a.dtype.kind == "f":
        middle = where(np.isnan(ordered[..., -1]), ordered[..., -1], middle)
    return reshape(middle, hollow(a.node.shape).any(axes, keepdims=keepdims).shape)


def _fail_if_zero(weight: Tracer) -> None:
    failures.fail_if((weight == 0).node, ZeroDivisionError, "the weights sum to zero")


@implements(np.average)
def average(
    a: Tracer,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    axes = axes_of(a, axis)
    if weights is None:
        result = mean(a, axes, keepdims=keepdims)
        weight = converted(a.size / result.size, result.dtype)
    else:
        if (weights := as_array(weights)).shape != a.shape:
            if axis is None or weights.shape != tuple(a.shape[at] for at in axes):
                raise ValueError("the weights must have the array's shape, or that of its `axis`.")
            spaced = [n if at in axes else 1 for at, n in enumerate(a.node.shape)]
            weights = reshape(transpose(weights, np.argsort(axes)), spaced)
        dtype = np.result_type(a.dtype, weights.dtype, *["f8"] * (a.dtype.kind in "biu"))
        _fail_if_zero(weight := total(weights, axes, dtype, keepdims=keepdims))
        terms = converted(a, dtype) * converted(weights, dtype)
        result = total(terms, axes, keepdims=keepdims) / weight
    if not returned:
        return result
    return Tracer(result.node), Tracer(broadcast_to(weight, result.node.shape).node)


def _weights(given: Any, count: int, are_whole: bool) -> Tracer:
    if (weights := converted(given, float)).shape != (count,):
        raise ValueError(f"np.cov needs {count} weights, not shape {weights.shape}.")
    failures.fail_if((weights < 0).node, ValueError, "a weight is negative")
    if are_whole:
        failures.fail_if((weights != np.rint(weights)).node, TypeError, "a frequency is not whole")
    return weights


@implements(np.cov)
def cov(
    m: Tracer,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    parts = [m] if y is None else [m, as_array(y)]
    if any(part.ndim > 2 for part in parts) or (ddof is not None and ddof != int(ddof)):
        raise ValueError("np.cov takes arrays with at most two axes, and a whole ddof.")
    dtype = np.result_type(*(part.dtype for part in parts), "f8") if dtype is None else dtype
    rows = [at_least(2, converted(part, dtype)) for part in parts]
    rows[0] = rows[0] if rowvar or m.ndim == 1 else rows[0].T
    rows[1:] = [part if rowvar or len(part) == 1 else part.T for part in rows[1:]]
    if not len(rows[0]):
        return as_array(np.empty((0, 0)))
    x, lost = concatenate(rows), int(not bias) if ddof is None else int(ddof)
    count: Any = x.shape[1]
    weights: Any = None if fweights is None else _weights(fweights, count, are_whole=True)
    if aweights is not None:
        aweights = _weights(aweights, count, are_whole=False)
        weights = aweights if weights is None else weights * aweights
    x -= average(x, 1, weights)[:, None]
    if weights is None:
        weighted, freedom = x, np.float64(count - lost)
    else:
        weighted, count = x * weights, total(weights)
        share = 1 if aweights is None or not lost else total(weights * aweights) / count
        freedom = count - lost * share
    product = x @ weighted.T.conj()
    with np.errstate(divide="ignore"):
        return np.squeeze(product * converted(1 / np.maximum(freedom, 0), real(product).dtype))


@implements(np.corrcoef)
def corrcoef(x: Tracer, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    if not (c := cov(x, y, rowvar, dtype=dtype)).ndim:
        return c / c
    spread = np.sqrt(real(diagonal(c)))
    c = c / spread[:, None] / spread

    def bounded(part: Tracer) -> Tracer:
        return where(abs(part) > 1, np.sign(part), part)

    return by_parts(bounded, c) if c.dtype.kind == "c" else bounded(c)
