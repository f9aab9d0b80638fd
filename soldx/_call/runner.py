"""Builds a sequence of launches, and makes them."""

import contextlib
import functools
import os
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._architectures import ARCHITECTURES, DEFAULT_SM
from .._arrays.forms import HOST
from .._backends import Program, cpu, cuda
from .._backends.arguments import POINTER_BYTES, Arguments
from .._plan.launches import (
    Address,
    KernelText,
    Launch,
    Number,
    Scratch,
    Table,
    Target,
    pack_scratch,
)
from .._system.compile_pool import builders

# A CUDA graph reads the tables of the launches that it captured for as long as it lives.
_captured: set[Table] = set()
# Copies of tables that are gone. A kernel may still read one, so they go with the next upload,
# which waits for the GPU anyway.
_retired: list[Any] = []


def target_of(backend: str, device: int) -> Target:
    if backend != "cuda":
        return Target(backend, ARCHITECTURES[DEFAULT_SM], os.cpu_count() or 1)
    processors = cuda.cupy().cuda.Device(device).attributes["MultiProcessorCount"]
    return Target(backend, cuda.architecture(device), int(processors))


@functools.lru_cache(512)
def program_of(kernel: KernelText, device: int) -> Program:
    if device == HOST:
        return cpu.Program(kernel.source, kernel.name, kernel.cluster, kernel.is_independent)
    with cuda.using(device, None):
        if kernel.is_cooperative:
            return cuda.load(kernel.source, kernel.name, cuda.COOPERATIVE)
        return cuda.load(kernel.source, kernel.name, kernel.cluster)


def _programs(kernels: set[KernelText], device: int) -> dict[KernelText, Program]:
    if len(kernels) <= 1:
        return {kernel: program_of(kernel, device) for kernel in kernels}
    with builders(is_urgent=True) as pool:
        built = pool.map(functools.partial(program_of, device=device), kernels)
        return dict(zip(kernels, built, strict=True))


def _address_of(table: Table, device: int) -> int:
    if device == HOST:
        return int(table.array.ctypes.data)
    if device not in table.on_devices:
        for _ in range(len(_retired)):
            with contextlib.suppress(IndexError):  # another thread took it
                retired = _retired.pop()
                retired.device.synchronize()
        copy = cuda.cupy().asarray(table.array, blocking=True)  # any stream may read it
        weakref.finalize(table, _retired.append, table.on_devices.setdefault(device, copy))
    return int(table.on_devices[device].data.ptr)


class _Gaps(NamedTuple):
    """The packed arguments of all the launches, and where a call's values go in them."""

    arguments: Arguments
    addresses: list[tuple[int, int, int]]  # the word, the value's position, and an offset
    numbers: list[tuple[Any, int]]  # the cell, and the value's position


class Runner:
    """On a GPU, `device` must be the current one, both when it is made and when it is called."""

    def __init__(self, launches: Sequence[Launch], device: int) -> None:
        self._device = device
        self._offsets, size = pack_scratch(launches)
        self.scratch_bytes = max(size, bool(self._offsets))
        self._arguments = [argument for launch in launches for argument in launch.arguments]
        buffers = (argument.buffer for argument in self._arguments if isinstance(argument, Address))
        self._tables = {b: _address_of(b, device) for b in buffers if isinstance(b, Table)}
        programs, first = _programs({launch.kernel for launch in launches}, device), 0
        self._steps = []
        for kernel, grid, threads, shared_bytes, arguments, _ in launches:
            self._steps.append((programs[kernel], grid, (threads, 1, 1), shared_bytes, first))
            first += POINTER_BYTES * len(arguments)
        self._idle: list[_Gaps] = []  # each thread that calls at once needs its own

    def _gaps(self) -> _Gaps:
        values, addresses, numbers = list(self._arguments), [], []
        for index, argument in enumerate(self._arguments):
            if isinstance(argument, Number):
                values[index] = np.zeros((), argument.dtype)
                numbers.append((index, argument))
            elif isinstance(argument, Address):
                buffer, offset, words = argument
                if isinstance(buffer, Table):
                    offset += self._tables[buffer]
                elif isinstance(buffer, Scratch):
                    addresses.append((index, -1, self._offsets[buffer] + offset))
                else:
                    addresses.append((index, buffer, offset))
                values[index] = np.array([offset, *words], np.int64)
        packed = Arguments(values)
        return _Gaps(
            packed,
            [(packed.first_word[index], position, offset) for index, position, offset in addresses],
            [(packed.cell(index, number.dtype), number.position) for index, number in numbers],
        )

    def __call__(self, values: Sequence[Any], stream: int = 0) -> None:
        """`values` are a call's, with each array's address in its place. If there is scratch, its
        address comes last."""
        if self._tables and self._device != HOST and cuda.is_capturing(stream):
            _captured.update(self._tables)
        try:
            gaps = self._idle.pop()
        except IndexError:
            gaps = self._gaps()
        packed, addresses, numbers = gaps
        words, table = packed.words, packed.address
        for word, position, offset in addresses:
            words[word] = values[position] + offset
        for cell, position in numbers:
            try:
                cell[()] = values[position]
            except OverflowError:
                raise OverflowError(
                    f"the argument {values[position]} does not fit in {cell.dtype}. Pass it as a "
                    "float or an np.uint64."
                ) from None
        for program, grid, block, shared_bytes, first in self._steps:
            program.launch(grid, block, shared_bytes, table + first, stream)
        self._idle.append(gaps)
