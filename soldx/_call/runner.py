"""Builds a sequence of launches, and makes them."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._architectures import ARCHITECTURES, DEFAULT_SM
from .._backends import Program, cpu, cuda
from .._builders import builders
from .._plan.launches import (
    SCRATCH_ALIGNMENT,
    Address,
    Extent,
    KernelText,
    Launch,
    Number,
    Scratch,
    Table,
    Target,
    pack_scratch,
)
from .arrays import HOST, as_struct


def target_of(backend: str, device: int) -> Target:
    if backend != "cuda":
        return Target(backend, ARCHITECTURES[DEFAULT_SM], os.cpu_count() or 1)
    processors = cuda.cupy().cuda.Device(device).attributes["MultiProcessorCount"]
    return Target(backend, cuda.architecture(device), int(processors))


@functools.lru_cache(512)
def _program(kernel: KernelText, device: int) -> Program:
    if device == HOST:
        return cpu.Program(kernel.source, kernel.name, kernel.cluster, kernel.is_independent)
    with cuda.using(device, None):
        return cuda.load(kernel.source, kernel.name, kernel.cluster)


def _programs(kernels: set[KernelText], device: int) -> dict[KernelText, Program]:
    if len(kernels) <= 1:
        return {kernel: _program(kernel, device) for kernel in kernels}
    with builders() as pool:
        built = pool.map(functools.partial(_program, device=device), kernels)
        return dict(zip(kernels, built, strict=True))


@contextlib.contextmanager
def _scratch(size: int, device: int) -> Iterator[int]:
    if device == HOST:
        memory = np.empty(size + SCRATCH_ALIGNMENT, np.uint8)
        yield memory.ctypes.data + -memory.ctypes.data % SCRATCH_ALIGNMENT
    else:
        with cuda.scratch(size) as address:
            yield address


class _Step(NamedTuple):
    program: Program
    grid: Extent
    block: Extent
    shared_bytes: int
    arguments: list[Any]  # with gaps
    addresses: list[tuple[int, int, int, tuple[int, ...]]]  # gap, position, offset and words
    numbers: list[tuple[int, int, Any]]  # gap, position and type


class Runner:
    """On a GPU, it launches on the current stream, and `device` must be the current one."""

    def __init__(self, launches: Sequence[Launch], device: int) -> None:
        self._device = device
        self._offsets, self.scratch_bytes = pack_scratch(launches)
        self._tables: dict[Table, Any] = {}
        programs = _programs({launch.kernel for launch in launches}, device)
        self._steps = [self._step(launch, programs[launch.kernel]) for launch in launches]

    def _address_of(self, table: Table) -> int:
        if self._device == HOST:
            return int(self._tables.setdefault(table, table.array).ctypes.data)
        if table not in self._tables:  # any stream may read it
            self._tables[table] = cuda.cupy().asarray(table.array, blocking=True)
        return int(self._tables[table].data.ptr)

    def _step(self, launch: Launch, program: Program) -> _Step:
        block = launch.threads, 1, 1
        step = _Step(program, launch.grid, block, launch.shared_bytes, [*launch.arguments], [], [])
        for gap, argument in enumerate(launch.arguments):
            if isinstance(argument, Number):
                step.numbers.append((gap, argument.position, argument.dtype.type))
            elif isinstance(argument, Address):
                buffer, offset, words = argument
                if isinstance(buffer, Table):
                    address = self._address_of(buffer) + offset
                    step.arguments[gap] = as_struct(address, *words) if words else address
                elif isinstance(buffer, Scratch):
                    step.addresses.append((gap, -1, self._offsets[buffer] + offset, words))
                else:
                    step.addresses.append((gap, buffer, offset, words))
        return step

    def __call__(self, values: list[Any]) -> None:
        """`values` are a call's, with each array's address in its place."""
        if not self._offsets:
            return self._launch(values)
        with _scratch(self.scratch_bytes, self._device) as address:
            self._launch([*values, address])

    def _launch(self, values: list[Any]) -> None:
        for program, grid, block, shared_bytes, template, addresses, numbers in self._steps:
            arguments = template.copy()
            for gap, position, offset, words in addresses:
                address = values[position] + offset
                arguments[gap] = as_struct(address, *words) if words else address
            for gap, position, kind in numbers:
                arguments[gap] = kind(values[position])
            program.launch(grid, block, arguments, shared_bytes)
