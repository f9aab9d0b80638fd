"""Reads what a call must know of an array, and makes new ones."""

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from .._backends import cuda
from .plain import check_unmasked

HOST = -1

Shape = tuple[int, ...]
# What a step along the first axis moves through, as in core/batch.cuh: the problems themselves, a
# table of their addresses, or one of their addresses and strides.
Reach = Literal["direct", "addresses", "records"]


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
    value: Any  # what the caller gave, or gets
    address: int
    form: Form
    backing: Any = None  # what else must live for as long as the address is used


# Every call describes its arrays, and this is twice as quick as a named tuple's constructor.
new_tuple: Any = tuple.__new__


def describe(value: Any) -> Array | None:
    """None for anything but a NumPy or CuPy array. A masked one is refused."""
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(value, cupy.ndarray):
        memory = value.data
        address, device, writable = memory.ptr, memory.device_id, True
    elif isinstance(value, np.ndarray):
        if type(value) is not np.ndarray:
            check_unmasked("an array", value)
        address, device, writable = value.ctypes.data, HOST, value.flags.writeable
    else:
        return None
    form = value.shape, value.strides, value.dtype, device, address % 16, writable, "direct"
    array: Array = new_tuple(Array, (value, address, new_tuple(Form, form), None))
    return array


def described(value: Any) -> Array:
    """Of what is known to be a NumPy or CuPy array."""
    array = describe(value)
    assert array is not None
    return array


def place(device: int) -> str:
    return "the host" if device == HOST else f"GPU {device}"


def is_aligned(form: Form) -> bool:
    """Whether every element lies at a multiple of its size, as kernels assume."""
    steps = (step for step, extent in zip(form.strides, form.shape, strict=True) if extent > 1)
    return all(offset % form.dtype.itemsize == 0 for offset in (form.misalignment, *steps))


def lies_by_rows(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether a row's elements are closer than a column's. False for a single row or column."""
    return min(shape[-2:]) > 1 and abs(strides[-1]) <= abs(strides[-2])


def packed_strides(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, ...]:
    """In bytes, for C order."""
    return tuple(dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def maker(form: Form) -> Callable[[], Any]:
    """For a form that is packed, by rows or by columns, on the host or the current device."""
    shape, strides, dtype, device, *_ = form
    make = np.empty if device == HOST else cuda.cupy().empty
    if len(shape) > 1 and strides[-1] > dtype.itemsize:
        return lambda: make((*shape[:-2], shape[-1], shape[-2]), dtype).swapaxes(-1, -2)
    return functools.partial(make, shape, dtype)


def address_reader(device: int) -> Callable[[Any], int]:
    return operator.attrgetter("ctypes.data" if device == HOST else "data.ptr")


def empty(form: Form) -> Array:
    value = maker(form)()
    return Array(value, address_reader(form.device)(value), form)


def span(form: Form) -> tuple[int, int]:
    """The bytes from the address to the array's lowest element, and to past its highest."""
    if 0 in form.shape:
        return 0, 0
    reaches = [(extent - 1) * step for extent, step in zip(form.shape, form.strides, strict=True)]
    return sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + form.dtype.itemsize


class _HostMemory:
    def __init__(self, address: int, form: Form, owner: Any) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not form.writable),
            "shape": form.shape,
            "strides": form.strides,
            "typestr": form.dtype.str,
        }


def view_at(address: int, form: Form, owner: Any = None) -> Any:
    """An array over memory that it does not own. It keeps `owner` alive."""
    if form.device == HOST:
        return np.asarray(_HostMemory(address, form, owner))
    cupy, (low, high) = cuda.cupy(), span(form)
    memory = cupy.cuda.UnownedMemory(address + low, high - low, owner, form.device)
    return cupy.ndarray(form.shape, form.dtype, cupy.cuda.MemoryPointer(memory, -low), form.strides)
