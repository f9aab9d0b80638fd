"""Tells which library an array belongs to, without importing any."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .._errors import listed

TORCH, JAX, DASK, DLPACK = "PyTorch", "JAX", "Dask", "DLPack"
CUDA_INTERFACE = "__cuda_array_interface__"
_BY_INSTANCE = "an instance may have that attribute, though its class has none"

_CLASSES = (
    ("numpy", "ndarray", None),
    ("cupy", "ndarray", None),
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
    for module, name, kind in _CLASSES:
        if issubclass(cls, getattr(sys.modules.get(module), name, ())):
            return kind
    if hasattr(cls, "__dlpack__") and hasattr(cls, "__dlpack_device__"):
        return DLPACK
    if hasattr(cls, CUDA_INTERFACE):
        return CUDA_INTERFACE
    return _BY_INSTANCE if cls.__dictoffset__ else None


@constant_when_compiled
def _of_class(cls: type) -> str | None:
    if cls not in _known:
        _known[cls] = _look_up(cls)
    return _known[cls]


def is_pointers(value: Any) -> bool:
    return hasattr(type(value), "_foreign_sample")


def sample_of(value: Any) -> Any:
    """An array that stands for a list of arrays or for Pointers. Anything else is its own."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return value._foreign_sample if is_pointers(value) else value


def kind_of(value: Any) -> str | None:
    """None for NumPy and CuPy arrays, and for what is no array."""
    sample = sample_of(value)
    if (kind := _of_class(type(sample))) == _BY_INSTANCE:
        return CUDA_INTERFACE if CUDA_INTERFACE in vars(sample) else None
    return kind


def is_foreign(value: Any) -> bool:
    """Whether it is another library's array than NumPy's or CuPy's, or a batch of those."""
    return kind_of(value) is not None


def common_kind(name: str, values: Iterable[Any]) -> str:
    """NumPy and CuPy arrays may go with those of one other library."""
    found = sorted({kind for kind in map(kind_of, values) if kind})
    if len(found) > 1:
        raise TypeError(
            f"{name} got {listed(found, 'and')} arrays, but its results can be of only one kind. "
            "Convert them to one library's."
        )
    return found[0]
