"""Subsets of a spectrum, by index or by value."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._call.bind import fetched
from .._fuse import real_dtype
from .recipes import Array, DType, Returned
from .routines import with_zero_columns
from .rules import Arrays, Gradients

Span = tuple[int, int] | None  # the first and last eigenvalue wanted, counting from 0


def span_of(name: str, indices: Any) -> tuple[int, int]:
    try:
        first, last = map(operator.index, indices)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be two integers, but it is {indices!r}.") from None
    return first, last


def interval_of(name: str, bounds: Any) -> tuple[float, float]:
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be two numbers, but it is {bounds!r}.") from None
    if not low < high:
        raise ValueError(f"{name} is (low, high] and needs low < high, but it is {bounds!r}.")
    return low, high


def selected_results(n: int, dtype: DType, vectors: bool, span: Span) -> tuple[Returned, ...]:
    first, last = span or (0, n - 1)
    if span and not 0 <= first <= last < n:
        raise ValueError(f"indices need 0 <= first <= last < {n}, but they are {span}.")
    w = Returned((last + 1 - first,), real_dtype(dtype))
    return (w, Returned((n, *w.shape), dtype)) if vectors else (w,)


def by_index(w: Array, v: Array, vectors: bool, span: Span) -> tuple[Array, ...]:
    results = (w, v) if vectors else (w,)
    return tuple(x[..., span[0] : span[1] + 1] for x in results) if span else results


def by_value(results: Sequence[Array], low: float, high: float) -> list[Array]:
    if results[0].ndim > 1 or (w := fetched(results[0])) is None:
        raise ValueError(
            "a selection by value has a length that depends on the data, so it cannot be batched "
            "or fused. Select by index, or use the stebz descriptor."
        )
    # NaN stays, as the mark of a failure.
    first, end = int(np.count_nonzero(w <= low)), len(w) - int(np.count_nonzero(w > high))
    return [x[..., first:end] for x in results]


def whole_spectrum(
    decompose: Callable[[], Arrays], results: Arrays, incoming: Gradients, span: Span
) -> tuple[Array, Array, Array | None, Array | None]:
    """(w, v, gw, gv) for every eigenvalue. `decompose` gives what the call did not return."""
    if span is None and len(results) == 2:
        return results[0], results[1], incoming[0], incoming[1]
    whole, gradients = list(decompose()), [*incoming, None][:2]
    if span is not None:
        first, end, n = span[0], span[1] + 1, whole[0].shape[-1]
        gradients = [None if g is None else _padded(g, first, n - end) for g in gradients]
        if len(results) == 2:  # the gradients are those of the returned vectors, with their phases
            pairs = zip(whole, results, strict=True)
            whole = [np.concatenate([x[..., :first], own, x[..., end:]], -1) for x, own in pairs]
    return whole[0], whole[1], gradients[0], gradients[1]


def _padded(g: Array, before: int, after: int) -> Array:
    return with_zero_columns(with_zero_columns(g[..., ::-1], before)[..., ::-1], after)
