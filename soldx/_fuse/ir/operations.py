"""Arithmetic on nodes, with NumPy's rules for types and shapes."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import ranges, scopes, views
from .constants import full, scalar, supported
from .graph import BOOL, INDEX, Concatenate, Constant, DType, Elementwise, Node, Product, Reduce
from .location import user_location
from .ufuncs import FORMULAS

_PYTHON_TYPES = {"i": int, "u": int, "f": float, "c": complex}
COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_SIMPLE_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}
_IDENTITIES = {"sum": 0, "prod": 1, "any": False, "all": True, "norm": 0}


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def elementwise(operation: str, dtype: DType, *args: Node, is_weak: bool = False) -> Node:
    """The arguments already have the types that the operation takes."""
    if operation not in FORMULAS[args[0].dtype.kind]:
        raise TypeError(
            f"np.{operation} of {args[0].dtype} cannot be traced. Write it with arithmetic, "
            "np.where and the common ufuncs."
        )
    shapes = {arg.shape for arg in args if arg.ndim} or {()}
    shape = shapes.pop() if len(shapes) == 1 else views.common_shape(*args)
    args = tuple(arg if arg.shape in (shape, ()) else views.broadcast(arg, shape) for arg in args)
    return Elementwise(shape=shape, dtype=dtype, args=args, operation=operation, is_weak=is_weak)


def fail_unless_held(number: Node, dtype: DType) -> None:
    """For a real scalar, where NumPy refuses one that an integer type cannot hold."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if number.dtype.kind == "f":
        tests = [(np.greater_equal, float(least)), (np.less, float(most + 1))]
        number = elementwise("trunc", number.dtype, number)
    else:
        known = ranges.of(number)
        tests = [(np.greater_equal, least)] * (known[0] < least)
        tests += [(np.less_equal, most)] * (known[1] > most)
    for test, end in tests:
        holds = elementwise(test.__name__, BOOL, number, scalar(end, number.dtype))
        reason = f"a number is out of bounds for {dtype}"
        scopes.fail_if(elementwise("logical_not", BOOL, holds), OverflowError, reason)


def cast(node: Node, dtype: DType) -> Node:
    if isinstance(node, Constant) and not node.ndim and node.dtype.kind in ("b", "i", dtype.kind):
        return scalar(node.value.item() if node.is_weak else node.value.astype(dtype), dtype)
    if node.dtype == dtype and not node.is_weak:
        return node
    if node.is_weak and dtype.kind in "iu" and node.dtype.kind in "iuf":
        fail_unless_held(node, dtype)
    return elementwise("cast", dtype, node)


def fail_if_negative(whole: Node, reason: str) -> None:
    if whole.size and ranges.of(whole)[0] < 0:
        is_negative = elementwise("less", BOOL, whole, scalar(0, whole.dtype))
        scopes.fail_if(reduce("any", is_negative, range(whole.ndim)), ValueError, reason)


def _is_single(node: Node) -> bool:
    return real_dtype(node.dtype) == np.float32


def _warn_if_widened(args: Sequence[Node], dtype: DType) -> None:
    given = [arg for arg in args if not arg.is_typed_by_constants and not arg.is_weak]
    if real_dtype(dtype) != np.float64 or not any(map(_is_single, given)):
        return
    has_constant = any(arg.is_typed_by_constants and not arg.is_weak for arg in args)
    if has_constant and real_dtype(np.result_type(*(arg.dtype for arg in given))) == np.float32:
        warnings.warn_explicit(
            "a constant widens single precision to double here, which is slower. Give it the "
            "data's type, as in np.eye(n, dtype=x.dtype), or use .astype if double is meant.",
            UserWarning,
            *(user_location() or ("<fused function>", 0)),
        )


def promoted(args: Sequence[Node]) -> list[Node]:
    """All in their common type."""
    kinds = [_PYTHON_TYPES[arg.dtype.kind]() if arg.is_weak else arg.dtype for arg in args]
    dtype = supported(np.result_type(*kinds))
    _warn_if_widened(args, dtype)
    return [cast(arg, dtype) for arg in args]


def _always_fits(node: Node) -> bool:
    """Whether a comparison with it needs no wider type."""
    return bool(isinstance(node, Constant) and node.is_weak and 0 <= node.value < 128)


def _compared_across_signs(name: str, a: Node, b: Node) -> Node:
    """Of an int64 and a uint64, which no type holds both of."""
    signed = a if a.dtype == INDEX else b
    bits = (elementwise("cast", np.dtype(np.uint64), node) for node in (a, b))
    if_negative = getattr(np, name)(*(-(node is signed) for node in (a, b)))
    is_negative = elementwise("less", BOOL, signed, scalar(0, INDEX))
    return where(is_negative, scalar(if_negative, BOOL), elementwise(name, BOOL, *bits))


def loop_types(ufunc: np.ufunc, args: Sequence[Node]) -> list[DType]:
    """Those that NumPy computes in: of each argument, and then of each result."""
    name = ufunc.__name__
    if name.startswith("logical_"):
        return [BOOL] * (len(args) + 1)
    whole = all(arg.dtype.kind in "biu" for arg in args)
    # A Python integer is compared by its value, even one that the other side cannot hold.
    exact = whole and name in COMPARISONS and not any(map(_always_fits, args))
    weak = not exact and not all(arg.is_weak for arg in args)
    kinds: Any = [_PYTHON_TYPES[a.dtype.kind] if a.is_weak and weak else a.dtype for a in args]
    return [supported(dtype) for dtype in ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))]


def apply(ufunc: np.ufunc, *args: Node, is_weak: bool = False) -> Node:
    name, (*taken, dtype) = ufunc.__name__, loop_types(ufunc, args)
    if len(set(taken)) > 1 and name in COMPARISONS:
        return _compared_across_signs(name, *map(cast, args, taken))
    if len(set(taken)) > 1 and name != "ldexp":
        kinds = " and ".join(str(arg.dtype) for arg in args)
        raise TypeError(f"np.{name} of {kinds} cannot be traced. Give them one type with .astype.")
    _warn_if_widened(args, taken[0] if name in COMPARISONS else dtype)
    if dtype.kind == "c" and name in ("multiply", "divide"):  # a real factor stays real
        if name == "multiply" and args[0].dtype.kind != "c":
            args = args[::-1]
        taken[1] = dtype if args[1].dtype.kind == "c" else real_dtype(dtype)
    if name == "power" and isinstance(exponent := args[1], Constant) and not exponent.ndim:
        if dtype.kind in "iu" and exponent.value < 0 and args[0].size:
            raise ValueError("integers to negative integer powers are not allowed.")
        if args[0].size and (simple := _SIMPLE_POWERS.get(exponent.value.item())):
            name, args = simple, args[:1]
    if name == "power" and dtype.kind == "i" and 0 not in views.common_shape(*args):
        fail_if_negative(args[1], "an integer is raised to a negative integer power")
    operands = map(cast, args, taken)
    return elementwise(name, dtype, *operands, is_weak=is_weak and dtype != BOOL)


def frexp(node: Node) -> tuple[Node, Node]:
    taken, mantissa, exponent = loop_types(np.frexp, [node])
    node = cast(node, taken)
    return elementwise("mantissa", mantissa, node), elementwise("exponent", exponent, node)


def where(condition: Node, chosen: Node, other: Node) -> Node:
    chosen, other = promoted([chosen, other])
    return elementwise("where", chosen.dtype, cast(condition, BOOL), chosen, other)


def reduce(operation: str, node: Node, axes: Sequence[int], keepdims: bool = False) -> Node:
    """The node already has the type that the terms are combined in."""
    kept = tuple(extent for axis, extent in enumerate(node.shape) if axis not in axes)
    length = math.prod(node.shape[axis] for axis in axes)
    dtype = INDEX if operation.startswith("arg") else node.dtype
    dtype = real_dtype(dtype) if operation == "norm" else dtype
    if length == 0 and operation not in _IDENTITIES:
        raise ValueError(f"{operation} of an empty axis has no value.")
    if node.dtype.kind == "c" and operation not in _IDENTITIES:
        raise TypeError(f"{operation} of complex numbers cannot be traced. Take abs or .real.")
    if node.size == 0:
        result = full(kept, _IDENTITIES.get(operation, 0), dtype)
    else:
        terms = views.reshape(views.moved(node, sorted(axes), len(kept)), (*kept, length))
        result = Reduce(shape=kept, dtype=dtype, args=(terms,), operation=operation)
    ones = tuple(1 if axis in axes else extent for axis, extent in enumerate(node.shape))
    return views.reshape(result, ones) if keepdims else result


def matmul(a: Node, b: Node) -> Node:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(
            f"shapes {a.shape} @ {b.shape} do not match: the last axis of the first must equal "
            "the rows of the second. A fused function sees one problem, without the batch axes; "
            "transpose with .T, or scale with *."
        )
    a, b = promoted([a, b])
    if (
        a.ndim == b.ndim == 2
        and a.dtype.kind in "fc"
        and a.size
        and 1 not in (a.shape[0], b.shape[1])
    ):
        shape = a.shape[0], b.shape[1]
        return (
            Product(shape=shape, dtype=a.dtype, args=(a, b)) if b.size else full(shape, 0, a.dtype)
        )
    if b.ndim > 1:
        b = views.moved(b, [b.ndim - 2], b.ndim - 1)
        if a.ndim > 1:
            a = views.reshape(a, (*a.shape[:-1], 1, a.shape[-1]))
            b = views.reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    terms = elementwise("multiply", a.dtype, a, b)
    return reduce("any" if a.dtype == BOOL else "sum", terms, [terms.ndim - 1])


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    parts = promoted(parts)
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise ValueError(f"shapes {shapes} cannot be joined: they may differ only on axis {axis}.")
    first, *others = [part for part in parts if part.shape[axis]] or parts[:1]
    if not others:
        return first
    length = sum(part.shape[axis] for part in parts)
    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    return Concatenate(shape=shape, dtype=first.dtype, args=(first, *others), axis=axis)
