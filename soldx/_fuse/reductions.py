"""NumPy's reductions, products and sorting, on traced values."""

import functools
import math
from typing import Any

import numpy as np

from . import operations
from .constants import supported
from .functions import (
    axes_of,
    diagonal,
    implements,
    moveaxis,
    positions,
    stack,
    take_along_axis,
    where,
)
from .graph import BOOL, DType
from .tracer import Tracer, traced


def _reduced(operation: str, a: Tracer, axis: Any, keepdims: bool, dtype: DType) -> Tracer:
    terms = operations.cast(a.node, supported(dtype))
    return Tracer(operations.reduce(operation, terms, axes_of(a, axis), keepdims))


def _inexact(a: Tracer) -> DType:
    return a.dtype if a.dtype.kind in "fc" else np.dtype(np.float64)


def _accumulated(
    operation: str, a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
) -> Tracer:
    return _reduced(operation, a, axis, keepdims, np.zeros(0, a.dtype).sum(dtype=dtype).dtype)


def _selected(operation: str, a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduced(operation, a, axis, keepdims, BOOL if operation in ("any", "all") else a.dtype)


total = implements(np.sum)(functools.partial(_accumulated, "sum"))
implements(np.prod)(functools.partial(_accumulated, "prod"))
implements(np.max, np.amax)(functools.partial(_selected, "max"))
implements(np.min, np.amin)(functools.partial(_selected, "min"))
for _name in "any", "all", "argmax", "argmin":
    implements(getattr(np, _name))(functools.partial(_selected, _name))


@implements(np.count_nonzero)
def count_nonzero(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    return total(a != 0, axis, keepdims=keepdims)


def _count(a: Tracer, axis: Any) -> int:
    return math.prod(a.shape[at] for at in axes_of(a, axis))


@implements(np.mean)
def mean(a: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    return total(a, axis, dtype or _inexact(a), keepdims=keepdims) / _count(a, axis)


@implements(np.var)
def var(a: Tracer, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Tracer:
    centred = a - mean(a, axis, keepdims=True)
    squares = total((centred * centred.conj()).real, axis, keepdims=keepdims)
    return squares / max(0, _count(a, axis) - ddof)


@implements(np.std)
def std(a: Tracer, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


@implements(np.trace)
def trace(a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    return total(diagonal(a, offset, axis1, axis2), -1)


@implements(np.linalg.vector_norm)
def vector_norm(x: Tracer, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = Tracer(operations.cast(x.node, _inexact(x)))
    if ord == 2:
        return _reduced("norm", x, axis, keepdims, x.dtype)
    sizes = abs(x)
    if ord in (np.inf, -np.inf):
        return _selected("max" if ord > 0 else "min", sizes, axis, keepdims=keepdims)
    if ord == 0:
        return total(sizes != 0, axis, sizes.dtype, keepdims=keepdims)
    return total(sizes**ord, axis, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.norm)
def norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = axes_of(x, axis)
    if ord is None or (len(axes) == 1 and not isinstance(ord, str)):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) == 2 and ord == "fro":
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) != 2 or ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(
            f"np.linalg.norm with ord={ord!r} over {len(axes)} axes cannot be traced. For the "
            "2-norm or the nuclear norm of a matrix, use soldx.linalg.svdvals."
        )
    sums = vector_norm(x, axis=axes[abs(ord) != 1], keepdims=True, ord=1)
    return _selected("max" if ord > 0 else "min", sums, axes, keepdims=keepdims)


# ---- Products

implements(np.matmul, np.linalg.matmul)(lambda a, b: traced(a) @ b)
implements(np.outer, np.linalg.outer)(lambda a, b: traced(a).reshape(-1, 1) * traced(b).flatten())
implements(np.vdot)(lambda a, b: traced(a).flatten().conj() @ traced(b).flatten())


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Tracer:
    a, b = (moveaxis(traced(x), axis, -1) for x in (x1, x2))
    product: Tracer = (a.conj()[..., None, :] @ b[..., None])[..., 0, 0]
    return product


@implements(np.dot)
def dot(a: Any, b: Any) -> Tracer:
    a, b = traced(a), traced(b)
    if max(a.ndim, b.ndim) > 2:
        raise TypeError("np.dot of more than two axes cannot be traced. Use @.")
    product: Tracer = a @ b if a.ndim and b.ndim else a * b
    return product


implements(np.inner)(lambda a, b: dot(a, traced(b).T))


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Tracer:
    a, b = (moveaxis(traced(x), axis, -1) for x in (a, b))
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ValueError(f"np.cross needs vectors of length 3, not {a.shape} and {b.shape}.")
    pairs = (1, 2), (2, 0), (0, 1)
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], axis)


# ---- These compare every pair of elements, which suits the short axes of one problem.


def _pairs(a: Tracer, axis: int | None) -> tuple[Tracer, Tracer, Tracer, Tracer]:
    """Elements i and j of each line on the last two axes, and i and j themselves."""
    lines = a.flatten() if axis is None else moveaxis(a, axis, -1)
    left, right = lines[..., :, None], lines[..., None, :]
    return left, right, positions(left, -2), positions(right, -1)


@implements(np.cumsum)
def cumsum(a: Tracer, axis: int | None = None) -> Tracer:
    _, terms, i, j = _pairs(a, axis)
    return moveaxis(total(where(j <= i, terms, a.dtype.type(0)), -1), -1, axis or 0)


@implements(np.argsort)
def argsort(a: Tracer, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    """It is stable, with NaN last."""
    own, other, i, j = _pairs(a, axis)
    is_tie = (other == own) | (other != other) & (own != own)
    is_before = where(is_tie, j < i, (other < own) | (own != own))
    ranks = total(is_before, -1, np.int32)
    return moveaxis(total(where(ranks[..., None, :] == i, j, 0), -1), -1, axis or 0)


@implements(np.sort)
def sort(a: Tracer, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    a = a.flatten() if axis is None else a
    return take_along_axis(a, argsort(a, axis or 0), axis or 0)
