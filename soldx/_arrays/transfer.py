"""Copies for arrays that a kernel cannot use where they lie."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._backends import cuda
from .forms import HOST, Array, Form, lies_by_rows, span, view_at

_ALIGNMENT = 256  # of a device allocation


def packed_copy(value: Any, device: int) -> Any:
    """A copy of a NumPy array on `device`, in the same order, with broadcast axes not expanded."""
    distinct = np.asarray(
        value[(..., *(slice(1 if step == 0 else None) for step in value.strides))]
    )
    swapped = distinct.ndim >= 2 and not lies_by_rows(distinct.shape, distinct.strides)
    ordered, native = (
        distinct.swapaxes(-1, -2) if swapped else distinct,
        value.dtype.newbyteorder("="),
    )
    packed = np.array(ordered, native, order="C", copy=device == HOST or None)
    library = np if device == HOST else cuda.cupy()
    moved = library.asarray(packed)
    moved = moved.swapaxes(-1, -2) if swapped else moved
    return moved if moved.shape == value.shape else library.broadcast_to(moved, value.shape)


def fetched(result: Any) -> Any:
    """A packed result on the host, in the same order, wherever it lies."""
    if isinstance(result, np.ndarray):
        return result
    if result.flags.c_contiguous:
        return result.get()
    return result.swapaxes(-1, -2).get().swapaxes(-1, -2)


def on_host(array: Array) -> np.ndarray[Any, Any]:
    """A copy of its values, which must be ready. It needs no kernel and no particular stream."""
    _, address, form, _ = array
    if form.device == HOST:
        return np.array(view_at(address, form))
    (low, high), runtime = span(form), cuda.cupy().cuda.runtime
    memory = np.empty(high - low, np.uint8)
    runtime.memcpy(memory.ctypes.data, address + low, memory.size, runtime.memcpyDeviceToHost)
    return np.ndarray(form.shape, form.dtype, memory, -low, form.strides)


def twin_on_device(value: Any) -> Any:
    """A copy of a CuPy array that has elements, with the same strides and alignment."""
    original = _spanned_bytes(value)
    memory = cuda.cupy().empty(original.size + _ALIGNMENT, np.uint8)
    copy = memory[original.data.ptr % _ALIGNMENT :][: original.size]
    copy[...] = original
    form = Form(value.shape, value.strides, value.dtype, value.device.id, 0)
    return view_at(copy.data.ptr + value.data.ptr - original.data.ptr, form, memory)


def has_changed(twin: Any, value: Any) -> bool:
    """Whether a twin's bytes now differ from its original's. This waits for the device."""
    return bool((_spanned_bytes(twin) != _spanned_bytes(value)).any())


def _spanned_bytes(value: Any) -> Any:
    low, high = span(Form(value.shape, value.strides, value.dtype, HOST, 0))
    form = Form((high - low,), (1,), np.dtype(np.uint8), value.device.id, 0)
    return view_at(value.data.ptr + low, form, value)


@contextlib.contextmanager
def mirrored_on_device(arrays: Mapping[int, Any]) -> Iterator[dict[int, int]]:
    """Gives a device address for each host array, and copies writable ones back afterwards.

    The bytes that the arrays span are mirrored, so strides, alignment and aliasing carry over.
    """
    bounds = {key: np.lib.array_utils.byte_bounds(array) for key, array in arrays.items()}
    regions: list[list[int]] = []
    for low, high in sorted(bounds.values()):
        if regions and low < regions[-1][1]:
            regions[-1][1] = max(regions[-1][1], high)
        else:
            regions.append([low, high])
    addresses: dict[int, int] = {}
    mirrors = []
    for low, high in regions:
        host = view_at(low, Form((high - low,), (1,), np.dtype(np.uint8), HOST, 0))
        mirror = cuda.cupy().empty(high - low + _ALIGNMENT, np.uint8)[low % _ALIGNMENT :][
            : high - low
        ]
        mirror.set(host)
        keys = [key for key, (start, end) in bounds.items() if low <= start and end <= high]
        addresses |= {key: mirror.data.ptr + arrays[key].ctypes.data - low for key in keys}
        mirrors.append((mirror, low, [arrays[key] for key in keys]))
    yield addresses
    for mirror, low, members in mirrors:
        result = mirror.get()
        for array in members:
            if array.flags.writeable and array.size:
                offset = array.ctypes.data - low
                np.copyto(
                    array, np.ndarray(array.shape, array.dtype, result, offset, array.strides)
                )
