"""Turns Python numbers and NumPy arrays into nodes."""

from typing import Any

import numpy as np

from . import views
from .graph import BOOL, INDEX, Constant, DType, Elementwise, Input, Node, Positions, Shape
from .ufuncs import TYPES

_MAX_TABLE = 256  # elements in a kernel's text; a larger constant is passed as an array


def supported(dtype: Any) -> DType:
    if (native := np.dtype(dtype).newbyteorder("=")) not in TYPES:
        raise TypeError(
            f"a fused function cannot compute in {np.dtype(dtype)}. It has bool, the integers, "
            "float32, float64, complex64 and complex128: use .astype on what leads here."
        )
    return next(known for known in TYPES if known == native)


def is_python_number(value: object) -> bool:
    """Whether NumPy promotes it weakly."""
    return type(value) in (int, float, complex)


def scalar(value: Any, dtype: DType, is_weak: bool = False) -> Node:
    return Constant(shape=(), dtype=dtype, value=np.array(value, dtype), is_weak=is_weak)


def full(shape: Shape, value: Any, dtype: DType) -> Node:
    return views.broadcast(scalar(value, dtype), shape)


def positions(shape: Shape, axis: int) -> Node:
    """Each element's coordinate along `axis`."""
    return views.remap(Positions(shape=(shape[axis],), dtype=INDEX), shape, [views.along(axis)])


def _apply(operation: str, dtype: DType, *args: Node) -> Node:
    return Elementwise(shape=args[0].shape, dtype=dtype, args=args, operation=operation)


def _same_bits(a: np.ndarray[Any, Any], b: np.ndarray[Any, Any]) -> bool:
    return a.tobytes() == np.broadcast_to(b, a.shape).tobytes()


def plain_array(given: Any) -> np.ndarray[Any, Any]:
    """As np.asarray, which would drop a mask, a unit or np.matrix's meaning of `*`."""
    pending = [given]
    while pending:
        if isinstance(part := pending.pop(), list | tuple):
            pending += part
        elif isinstance(part, np.ndarray) and type(part) not in (np.ndarray, np.memmap):
            raise TypeError(
                f"a {type(part).__name__} cannot be used in a fused function, which computes as on "
                "plain arrays. Use np.asarray(x) if that is meant, or x.filled(value) for a mask."
            )
    return np.asarray(given)


def constant(given: Any) -> Node:
    """A copy. What follows a rule, as zeros, `eye` and `arange` do, is computed and not stored."""
    value = plain_array(given)
    value = value.astype(dtype := supported(value.dtype))
    if value.ndim == 0:
        return scalar(value, dtype, is_python_number(given))
    if value.size == 0 or _same_bits(value, value.flat[0]):
        return full(value.shape, value.flat[0] if value.size else 0, dtype)
    for axis, extent in enumerate(value.shape):
        if extent > 1 and _same_bits(value, first := value.take([0], axis)):
            return views.broadcast(constant(first), value.shape)
    if value.ndim == 1 and _same_bits(value, np.arange(value.size).astype(dtype)):
        return _apply("cast", dtype, positions(value.shape, 0))
    if value.ndim == 2:
        on, off = value[0, 0], value.flat[1]
        if _same_bits(value, np.where(np.eye(*value.shape, dtype=BOOL), on, off)):
            diagonal = _apply("equal", BOOL, positions(value.shape, 0), positions(value.shape, 1))
            return _apply("where", dtype, diagonal, scalar(on, dtype), scalar(off, dtype))
    if value.size > _MAX_TABLE or not np.isfinite(value).all():
        stored = np.ascontiguousarray(value)
        return Input(shape=value.shape, dtype=dtype, name="", is_shared=True, captured=stored)
    if dtype.kind == "c":
        return _apply("complex", dtype, constant(value.real), constant(value.imag))
    return Constant(shape=value.shape, dtype=dtype, value=value)
