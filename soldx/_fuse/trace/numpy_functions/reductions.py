"""NumPy's reductions, statistics and norms."""

import functools
import operator
from typing import Any

import numpy as np

from ...ir import operations
from ...ir.graph import BOOL, INDEX, DType
from ..tracer import LINALG, Tracer
from .choosing import masked
from .creation import full_like, size
from .elementwise import imag, real
from .registry import as_array, axes_of, converted, implements
from .shapes import broadcast_to, diagonal, expand_dims, moveaxis

_ON_BOOL = {"sum": "any", "prod": "all"}
_UFUNCS: dict[str, Any] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def _reduced(operation: str, terms: Tracer, axis: Any, keepdims: bool) -> Tracer:
    axes = () if not terms.ndim and axis in (0, -1) else axes_of(terms, axis)
    operation = _ON_BOOL.get(operation, operation) if terms.dtype == BOOL else operation
    return Tracer(operations.reduce(operation, terms.node, axes, bool(keepdims)))


def _starting_from(initial: Any, operation: str, result: Tracer) -> Any:
    if (start := as_array(initial)).ndim:
        raise ValueError("initial must be a scalar.")
    if not isinstance(initial, Tracer):
        initial = np.array(initial, result.dtype)  # which refuses what does not fit
    elif start.dtype.kind in "fc" and not np.can_cast(start.dtype, result.dtype, "same_kind"):
        raise TypeError(f"initial is {start.dtype}, which does not fit in {result.dtype}.")
    return _UFUNCS[operation](converted(initial, result.dtype), result)


def _accumulated(
    operation: str,
    a: Tracer,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    terms = converted(a, np.zeros(0, a.dtype).sum().dtype if dtype is None else dtype)
    result = _reduced(operation, masked(terms, where, _UFUNCS[operation].identity), axis, keepdims)
    return result if initial is None else _starting_from(initial, operation, result)


def _extreme(
    operation: str,
    a: Tracer,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if initial is None:
        if where is not True:
            raise ValueError(f"np.{operation} with where= needs initial= too.")
        return _reduced(operation, a, axis, keepdims)
    # An empty array has no extreme, but its sum has the right shape.
    result = _reduced(operation if a.size else "sum", masked(a, where, initial), axis, keepdims)
    return _starting_from(initial, operation, result if a.size else full_like(result, initial))


def _truth(
    operation: str,
    a: Tracer,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tracer:
    terms = masked(converted(a, BOOL), where, operation == "all")
    return _reduced(operation, terms, axis, keepdims)


def _place(
    operation: str, a: Tracer, axis: Any = None, out: None = None, *, keepdims: bool = False
) -> Tracer:
    return _reduced(operation, a, axis if axis is None else operator.index(axis), keepdims)


total = implements(np.sum)(functools.partial(_accumulated, "sum"))
product = implements(np.prod)(functools.partial(_accumulated, "prod"))
greatest = implements(np.max, np.amax)(functools.partial(_extreme, "max"))
least = implements(np.min, np.amin)(functools.partial(_extreme, "min"))
implements(np.any)(functools.partial(_truth, "any"))
implements(np.all)(functools.partial(_truth, "all"))
implements(np.argmax)(functools.partial(_place, "argmax"))
implements(np.argmin)(functools.partial(_place, "argmin"))


@implements(np.count_nonzero)
def count_nonzero(a: Tracer, axis: Any = None, *, keepdims: bool = False) -> Any:
    return total(converted(a, BOOL), axis, INDEX, keepdims=keepdims)


@implements(np.trace)
def trace(
    a: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Any:
    return total(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.linalg.trace)
def trace_of_matrices(x: Tracer, /, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


# ---- Statistics


def _inexact(a: Tracer) -> DType:
    return a.dtype if a.dtype.kind in "fc" else np.dtype(np.float64)


def _count(a: Tracer, axis: Any, keepdims: bool, where: Any) -> Any:
    if where is True:
        return size(a, axis)
    return count_nonzero(broadcast_to(as_array(where), a.node.shape), axis, keepdims=keepdims)


def _quotient(sums: Tracer, count: Any) -> Tracer:
    """In the type of the sums."""
    return converted(sums / converted(count, operations.real_dtype(_inexact(sums))), sums.dtype)


@implements(np.mean)
def mean(
    a: Tracer,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tracer:
    sums = total(a, axis, _inexact(a) if dtype is None else dtype, None, keepdims, where=where)
    return _quotient(sums, _count(a, axis, keepdims, where))


_mean = mean  # which a keyword hides in what follows


def _spread(
    is_root: bool,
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
    if correction is not None and (isinstance(ddof, Tracer) or ddof != 0):
        raise ValueError("give ddof or correction, but not both.")
    if dtype is not None and np.dtype(dtype).kind not in "fc":
        raise TypeError(f"a variance in {np.dtype(dtype)} cannot be traced. Give a floating dtype.")
    centred = a - (_mean(a, axis, dtype, None, True, where=where) if mean is None else mean)
    squares = np.square(real(centred))
    if centred.dtype.kind == "c":
        squares = squares + np.square(imag(centred))
    dtype = _inexact(a) if dtype is None and a.dtype.kind not in "fc" else dtype
    sums = total(squares, axis, dtype, None, keepdims, where=where)
    count, lost = _count(a, axis, keepdims, where), ddof if correction is None else correction
    variance = _quotient(sums, np.maximum(np.subtract(count, lost * 1.0), 0))
    return np.sqrt(variance) if is_root else variance


implements(np.var)(functools.partial(_spread, False))
implements(np.std)(functools.partial(_spread, True))


# ---- Norms


@implements(np.linalg.vector_norm)
def vector_norm(x: Tracer, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if isinstance(ord, str):
        raise ValueError(f"ord={ord!r} is not a norm of vectors.")
    x, ord = converted(x, _inexact(x)), 2 if ord is None else float(ord)
    axis = axes_of(x, axis)
    if ord == 2:
        return _reduced("norm", x, axis, keepdims)
    sizes = abs(x)
    if ord == np.inf:
        return greatest(sizes, axis, keepdims=keepdims, initial=None if x.size else 0)
    if ord == -np.inf:
        return least(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return total(x != 0, axis, sizes.dtype, keepdims=keepdims)
    return total(sizes**ord, axis, keepdims=keepdims) ** (1 / ord)


@implements(np.linalg.norm)
def norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = axes_of(x, axis)
    if len(axes) not in (1, 2) and (axis is not None or ord is not None):
        raise ValueError(f"np.linalg.norm takes one axis or two, not {len(axes)}.")
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if ord in ("fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        values = LINALG["svdvals"](moveaxis(x, axes, (-2, -1)))
        found = total(values, -1) if ord == "nuc" or (ord == 2 and not values.shape[-1]) else None
        found = values[..., 0 if ord == 2 else -1] if found is None else found
        return expand_dims(found, axes) if keepdims else found
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"ord={ord!r} is not a norm of matrices.")
    sums = vector_norm(x, axis=axes[0 if abs(ord) == 1 else 1], keepdims=True, ord=1)
    if ord < 0:
        return least(sums, axes, keepdims=keepdims)
    return greatest(sums, axes, keepdims=keepdims, initial=None if sums.size else 0)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Tracer, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)
