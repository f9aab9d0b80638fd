"""Tells which library an array belongs to, without importing any.

PyTorch's compiler may trace this, so it keeps to plain Python.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from .._errors import listed

NATIVE = ""  # NumPy's and CuPy's
TORCH, JAX, DASK, DLPACK = "PyTorch", "JAX", "Dask", "DLPack"
CUDA_INTERFACE = "__cuda_array_interface__"
TRACED = "traced"  # within a fused function
_BY_INSTANCE = "what an instance holds decides"

_CLASSES = (
    ("numpy", "ndarray", NATIVE),
    ("cupy", "ndarray", NATIVE),
    ("torch", "Tensor", TORCH),
    ("jax", "Array", JAX),
    ("jax.core", "Tracer", JAX),
    ("dask.array", "Array", DASK),
)

_Function = TypeVar("_Function", bound=Callable[..., Any])

_known: dict[type, str | None] = {}


def constant_when_compiled(function: _Function) -> _Function:
    """Has `torch.compile` call the function instead of tracing it, and keep its result.

    This is `torch.compiler.assume_constant_result`, without importing PyTorch or its compiler.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


def _look_up(cls: type) -> str | None:
    if hasattr(cls, "_record"):
        return TRACED
    for module, name, kind in _CLASSES:
        if issubclass(cls, getattr(sys.modules.get(module), name, ())):
            return kind
    if hasattr(cls, "__dlpack__") and hasattr(cls, "__dlpack_device__"):
        return DLPACK
    if hasattr(cls, CUDA_INTERFACE):
        return CUDA_INTERFACE
    return _BY_INSTANCE if cls.__dictoffset__ or issubclass(cls, list | tuple) else None


@constant_when_compiled
def _of_class(cls: type) -> str | None:
    if cls not in _known:
        _known[cls] = _look_up(cls)
    return _known[cls]


def is_told_by_class(value: Any) -> bool:
    """Whether all values of its type are of the same kind."""
    return _of_class(type(value)) != _BY_INSTANCE


def of_array(value: Any) -> str | None:
    """None for what is not itself an array."""
    if (kind := _of_class(type(value))) != _BY_INSTANCE:
        return kind
    return CUDA_INTERFACE if CUDA_INTERFACE in getattr(value, "__dict__", ()) else None


def is_array(value: Any) -> bool:
    return of_array(value) is not None


def is_pointers(value: Any) -> bool:
    return hasattr(type(value), "_as_array")


def sample_of(value: Any) -> Any:
    """An array that stands for a list of arrays or for Pointers. Anything else is its own."""
    while isinstance(value, (list, tuple)) and len(value) > 0:
        value = value[0]
    return value._arrays[0] if is_pointers(value) else value


def kind_of(value: Any) -> str:
    """Of an array or a batch of them. What is no array goes with NumPy's."""
    return of_array(sample_of(value)) or NATIVE


def among(name: str, values: Sequence[Any]) -> str:
    """NumPy and CuPy arrays may go with those of one other library."""
    found = sorted({kind_of(value) for value in values} - {NATIVE})
    if TRACED in found:
        return TRACED
    if len(found) > 1:
        raise TypeError(
            f"{name} got {listed(found, 'and')} arrays, but its results can be of only one kind. "
            "Convert them to one library's."
        )
    return found[0] if found else NATIVE
