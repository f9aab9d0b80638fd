"""Reads what a call must know of an array, and makes new ones, for each kind of array."""

import contextlib
import contextvars
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._backends import cuda
from .._codegen.batched import Reach
from .plain import check_unmasked

HOST = -1

_HostEmpty = Callable[[tuple[int, ...], np.dtype[Any]], Any]
_host_empty: contextvars.ContextVar[_HostEmpty] = contextvars.ContextVar("empty", default=np.empty)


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
    array: Array = _new(Array, (value, address, _new(Form, form)))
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


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], by_columns: bool, device: int) -> Any:
    """A packed array. `device` must be the host or the current one."""
    make = _host_empty.get() if device == HOST else cuda.cupy().empty
    if by_columns:
        return make((*shape[:-2], shape[-1], shape[-2]), dtype).swapaxes(-1, -2)
    return make(shape, dtype)


@contextlib.contextmanager
def allocating_on_host(make: _HostEmpty) -> Iterator[None]:
    """Has `empty` take host arrays from `make`."""
    token = _host_empty.set(make)
    try:
        yield
    finally:
        _host_empty.reset(token)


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


def as_struct(*words: int) -> Any:
    """A C++ struct of addresses and Offsets, to be passed by value."""
    return np.array([(words,)], [("words", np.int64, len(words))])
