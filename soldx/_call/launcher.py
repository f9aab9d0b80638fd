"""From a spec and the layout of its arrays to a kernel that is ready to launch."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._architectures import MAX_THREADS, Architecture
from .._backends import Program, cpu, cuda
from .._codegen.batched import Access, batched_source, kernel_name
from .._plan.choose import choose, choose_for_batch, choose_native
from .._plan.embedding import Embedding
from .._plan.model import Plan, Setting, ceil_div
from .._spec import Spec
from .arrays import HOST

_MAX_GRID_WIDTH = 2**31 - 1
_RESIDENT_THREADS = 2 * MAX_THREADS  # on one multiprocessor, at most
_MAX_POOL_BYTES = 1 << 30  # unless one block alone needs more


def grid_for(groups: int, blocks: int = 1) -> tuple[int, int, int]:
    """A grid with `blocks` blocks for each group of problems, as block_number counts them."""
    height = ceil_div(groups, _MAX_GRID_WIDTH // blocks)
    return ceil_div(groups, height) * blocks, height, 1


@dataclass(frozen=True)
class Launcher:
    plan: Plan
    program: Program
    dtype: np.dtype[Any]
    device: int

    def for_batch(self, count: int) -> Callable[[Sequence[Any]], None]:
        """A function that runs `count` problems, given the kernel's arrays and values."""
        plan, launch = self.plan, self.program.launch
        if plan.has_outside_scratch:
            return self._with_pool(count)
        grid = grid_for(ceil_div(count, plan.problems), plan.blocks)
        block, shared_bytes = (plan.threads, 1, 1), plan.shared_bytes
        return lambda arrays: launch(grid, block, (*arrays, count), shared_bytes)

    def _with_pool(self, count: int) -> Callable[[Sequence[Any]], None]:
        """Launches no more blocks than can be resident, with `work` for each."""
        plan, each = self.plan, self.plan.scratch.elements
        blocks = min(
            ceil_div(count, plan.problems),
            _processors(self.device) * (_RESIDENT_THREADS // plan.threads),
            max(1, _MAX_POOL_BYTES // (plan.problems * each * self.dtype.itemsize)),
        )
        size = min(count, blocks * plan.problems) * each * self.dtype.itemsize
        grid, block = (blocks, 1, 1), (plan.threads, 1, 1)

        def launch(arguments: Sequence[Any]) -> None:
            with scratch(size, self.device) as pool:
                self.program.launch(grid, block, (*arguments, pool, count), plan.shared_bytes)

        return launch


@contextlib.contextmanager
def scratch(size: int, device: int) -> Iterator[int]:
    """The address of `size` bytes for the launches in the block, which a graph may capture."""
    if device == HOST:
        memory = np.empty(size, np.uint8)
        yield memory.ctypes.data
    else:
        with cuda.scratch(size) as address:
            yield address


def _processors(device: int) -> int:
    if device == HOST:
        return os.cpu_count() or 1
    return int(cuda.cupy().cuda.Device(device).attributes["MultiProcessorCount"])


def plan_for(
    spec: Spec, architecture: Architecture, by_rows: tuple[bool, ...], batch: int | None = None
) -> Plan:
    """The plan of a batched call on a GPU, by default for a batch that fills it."""
    if spec.execution:
        Embedding(spec, architecture).require_support()
    setting = Setting(spec, architecture, by_rows)
    return choose_for_batch(setting, batch) if batch else choose(setting)


def launcher(
    spec: Spec,
    accesses: tuple[Access, ...],
    backend: str,
    device: int,
    forced: Plan | None,
    batch: int | None = None,
) -> Launcher:
    """On the cuda backend, `device` must be the current one."""
    by_rows = tuple(access.by_rows for access in accesses)
    native = backend == "cpu" and spec.execution in (None, "thread") and not forced
    if native:
        plan = choose_native(spec, by_rows).with_outside_scratch()
    else:
        architecture = cuda.architecture(device) if backend == "cuda" else spec.architecture
        plan = forced or plan_for(spec, architecture, by_rows, batch)
    return built(spec, accesses, backend, device, plan, native)


@functools.lru_cache(maxsize=512)
def built(
    spec: Spec, accesses: tuple[Access, ...], backend: str, device: int, plan: Plan, native: bool
) -> Launcher:
    source, name = batched_source(spec, plan, accesses), kernel_name(spec)
    blocks = plan.blocks * plan.is_cluster
    if backend == "cuda":
        return Launcher(plan, cuda.load(source, name, blocks), spec.dtype, device)
    return Launcher(plan, cpu.Program(source, name, blocks, independent=native), spec.dtype, device)
