"""From a spec and the layout of its arrays to a kernel that is ready to launch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._architectures import Architecture
from .._backends import Program, cpu, cuda
from .._codegen.batched import Access, batched_source, kernel_name
from .._plan.choose import choose, choose_native
from .._plan.embedding import Embedding
from .._plan.model import Plan, Setting, ceil_div
from .._spec import Spec

_MAX_GRID_WIDTH = 2**31 - 1


@dataclass(frozen=True)
class Launcher:
    plan: Plan
    program: Program

    def for_batch(self, count: int) -> Callable[[Sequence[Any]], None]:
        """A function that runs `count` problems, given the kernel's array arguments."""
        plan, launch = self.plan, self.program.launch
        groups = ceil_div(count, plan.problems)
        height = ceil_div(groups, _MAX_GRID_WIDTH // plan.blocks)
        grid = ceil_div(groups, height) * plan.blocks, height, 1
        block, shared_bytes = (plan.threads, 1, 1), plan.shared_bytes
        return lambda arrays: launch(grid, block, (*arrays, count), shared_bytes)


def plan_for(spec: Spec, architecture: Architecture, by_rows: tuple[bool, ...]) -> Plan:
    """The plan of a batched call on a GPU."""
    if spec.execution:
        Embedding(spec, architecture).require_support()
    return choose(Setting(spec, architecture, by_rows))


@functools.lru_cache(maxsize=512)
def launcher(
    spec: Spec, accesses: tuple[Access, ...], backend: str, device: int, forced: Plan | None
) -> Launcher:
    """On the cuda backend, `device` must be the current one."""
    by_rows = tuple(access.by_rows for access in accesses)
    native = backend == "cpu" and spec.execution in (None, "thread") and not forced
    if native:
        plan = choose_native(spec, by_rows)
    else:
        architecture = cuda.architecture(device) if backend == "cuda" else spec.architecture
        plan = forced or plan_for(spec, architecture, by_rows)
    source, name = batched_source(spec, plan, accesses), kernel_name(spec)
    blocks = plan.blocks * plan.is_cluster
    if backend == "cuda":
        return Launcher(plan, cuda.Program(source, name, blocks))
    return Launcher(plan, cpu.Program(source, name, blocks, independent=native))
