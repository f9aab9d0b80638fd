"""Waits for the statuses of a call's problems, and reports any that failed."""

import ctypes
import functools
import math

import numpy as np

from .._arrays import transfer
from .._arrays.forms import HOST, Array
from .._backends import cuda
from .._plan.launches import Address, KernelText, Launch, Number
from .._system.templates import read
from .library import Library
from .operation import Computation
from .prepared import Prepared
from .runner import Runner

_BLOCKS, _THREADS = 64, 256


def refuse_capture(library: Library, prepared: Prepared) -> None:
    if prepared.device != HOST and library.is_capturing(prepared.device):
        raise RuntimeError(
            f"{prepared.operation.name} cannot be captured in a graph, since it waits to learn "
            f"whether a problem failed. {prepared.computation.waiting_advice}"
        )


def search_kernel() -> KernelText:
    return KernelText(read("any_set.cu"), "soldx_any_set")


@functools.cache
def search(device: int) -> Runner:
    """Takes an address, a count of bytes, and the address of an int to set if any is not zero."""
    arguments = Address(0), Number(1, np.dtype(np.int64)), Address(2)
    return Runner([Launch(search_kernel(), (_BLOCKS, 1, 1), _THREADS, 0, arguments)], device)


def _is_any_set(statuses: Array, stream: int) -> bool:
    """The GPU writes its answer straight to the host, so a batch of any size costs no copy."""
    _, address, form, _ = statuses
    memory = cuda.cupy().cuda.alloc_pinned_memory(4)
    answer = ctypes.c_int.from_address(memory.ptr)
    answer.value = 0
    search(form.device)([address, math.prod(form.shape) * form.dtype.itemsize, memory.ptr], stream)
    cuda.cupy().cuda.runtime.streamSynchronize(stream)
    return bool(answer.value)


def report(library: Library, computation: Computation, statuses: Array) -> None:
    if (device := statuses.form.device) == HOST or _is_any_set(statuses, library.stream(device)):
        found = transfer.on_host(statuses)
        if np.count_nonzero(found):
            computation.report(found)
