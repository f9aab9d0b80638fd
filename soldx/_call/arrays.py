"""Reads what a call must know of an array, and makes new ones, for each kind of array."""

import sys
from typing import Any, NamedTuple

import numpy as np

from .._backends import cuda
from .._codegen.batched import Reach

HOST = -1


class Form(NamedTuple):
    """All about an array but its address. Calls with the same forms share their preparation."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]
    device: int
    misalignment: int  # of the address, from 16 bytes
    writable: bool = True
    reach: Reach = "direct"


class Array(NamedTuple):
    value: Any
    address: int
    form: Form


# Every call describes its arrays, and this is twice as quick as a named tuple's constructor.
_new: Any = tuple.__new__


def describe(value: Any) -> Array | None:
    """None for anything but a NumPy or CuPy array."""
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(value, cupy.ndarray):
        memory = value.data
        address, device, writable = memory.ptr, memory.device_id, True
    elif isinstance(value, np.ndarray):
        address, device, writable = value.ctypes.data, HOST, value.flags.writeable
    else:
        return None
    form = value.shape, value.strides, value.dtype, device, address % 16, writable, "direct"
    array: Array = _new(Array, (value, address, _new(Form, form)))
    return array


def is_aligned(form: Form) -> bool:
    """Whether every element lies at a multiple of its size, as kernels assume."""
    steps = (step for step, extent in zip(form.strides, form.shape, strict=True) if extent > 1)
    return all(offset % form.dtype.itemsize == 0 for offset in (form.misalignment, *steps))


def lies_by_rows(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether a row's elements are closer than a column's. False for a single row or column."""
    return min(shape[-2:]) > 1 and abs(strides[-1]) <= abs(strides[-2])


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], by_columns: bool, device: int) -> Any:
    """A packed array. `device` must be the host or the current one."""
    library = np if device == HOST else cuda.cupy()
    if by_columns:
        return library.empty((*shape[:-2], shape[-1], shape[-2]), dtype).swapaxes(-1, -2)
    return library.empty(shape, dtype)
