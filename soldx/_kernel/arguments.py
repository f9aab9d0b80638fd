"""Checks the arguments of a user's kernel against its parameters, and guards read-only memory."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.forms import HOST, Form, view_at
from .._backends.parameters import Parameter

_SCALAR_KINDS = {"b": "i", "i": "i", "u": "i", "f": "f", "c": "s", "V": "s"}
_KIND_NAMES = {
    "p": "a pointer",
    "i": "an integer",
    "w": "a pointer or an integer",
    "f": "a floating-point number",
    "s": "a struct",
    "b": "a value",
}
_ALIGNMENT = 256  # what a copy keeps of its original's


def scalar(position: int, value: Any) -> Any:
    """Python's numbers are 8 bytes wide, as in CuPy."""
    if not isinstance(value, np.generic | bool | int | float | complex):
        raise TypeError(
            f"argument {position} must be an array or a number, but it is a {type(value).__name__}"
        )
    if (held := np.array(value)).dtype == object:
        raise OverflowError(f"argument {position} is {value}, which does not fit in 8 bytes")
    return held[()]


def check(name: str, parameters: Sequence[Parameter], values: Sequence[Any]) -> None:
    """An int in `values` is an array's address. A driver would pass any bytes as they are."""
    if len(values) != len(parameters):
        raise TypeError(f"{name} takes {len(parameters)} arguments, but got {len(values)}")
    for position, (value, wanted) in enumerate(zip(values, parameters, strict=True)):
        is_array = type(value) is int
        kind, size = ("p", 8) if is_array else (_SCALAR_KINDS.get(value.dtype.kind), value.nbytes)
        if size == wanted.bytes and (
            wanted.kind in (kind, "b") or (is_array and wanted.kind == "w")
        ):
            continue
        # A wide integer passes its low bytes, and may be an address.
        if kind != "i" or wanted.kind in "fs" or size < wanted.bytes:
            raise TypeError(
                f"argument {position} of {name} is {_KIND_NAMES[wanted.kind]} of {wanted.bytes} "
                f"bytes, but got {'an array' if is_array else value.dtype}"
            )
        if not -(256**wanted.bytes) // 2 <= int(value) < 256**wanted.bytes:
            raise OverflowError(
                f"argument {position} of {name} has {wanted.bytes} bytes, and cannot hold {value}"
            )


@contextlib.contextmanager
def guarded(name: str, arrays: Mapping[int, Any]) -> Iterator[dict[int, Any]]:
    """Gives a writable copy of each read-only host array, and raises if one is then changed.

    The bytes that an array spans are copied, so its strides and alignment carry over.
    """
    spans, copies = {}, {}
    for position, array in arrays.items():
        low, high = np.lib.array_utils.byte_bounds(array)
        original = view_at(low, Form((high - low,), (1,), np.dtype(np.uint8), HOST, 0))
        room = np.empty(high - low + _ALIGNMENT, np.uint8)
        copy = room[(low - room.ctypes.data) % _ALIGNMENT :][: high - low]
        copy[:] = original
        spans[position] = original, copy
        offset = array.ctypes.data - low
        copies[position] = np.ndarray(array.shape, array.dtype, copy, offset, array.strides)
    yield copies
    for position, (original, copy) in spans.items():
        if not np.array_equal(original, copy):
            raise ValueError(
                f"{name} writes to argument {position}, which is read-only and was left as it was. "
                "Pass a writable copy."
            )
