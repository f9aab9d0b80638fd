"""A routine's own plan, as launches on arrays that lie in any way."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._architectures import MAX_THREADS, Architecture
from .._arrays.forms import Shape
from .._arrays.layout import lay
from .._codegen.batched import Access, batched_source, kernel_name
from .._codegen.bins import of_sizes
from .._drivers import Driver, Ends, driver_for, driver_launches
from .._plan.choose import choose, choose_for_batch, choose_native
from .._plan.embedding import Embedding
from .._plan.launches import Address, KernelText, Launch, Place, Scratch, Target, grid_for
from .._plan.model import Plan, PlanRequest, ceil_div
from .._plan.scratch import scratch_place
from .._spec import Spec

_RESIDENT_THREADS = 2 * MAX_THREADS  # on one multiprocessor, at most
_MAX_POOL_BYTES = 1 << 30  # unless one block alone needs more


def plan_for(
    spec: Spec, architecture: Architecture, by_rows: tuple[bool, ...], batch: int | None = None
) -> Plan:
    """The plan of a batched call on a GPU, by default for a batch that fills it."""
    if spec.execution:
        Embedding(spec, architecture).require_support()
    request = PlanRequest(spec, architecture, by_rows)
    return choose_for_batch(request, batch) if batch else choose(request)


@functools.lru_cache(maxsize=512)
def kernel_of(
    spec: Spec, plan: Plan, accesses: tuple[Access, ...], is_loop: bool, sizes: tuple[str, ...] = ()
) -> KernelText:
    source = batched_source(spec, plan, accesses, sizes)
    return KernelText(source, kernel_name(spec), plan.blocks * plan.is_cluster, is_loop)


def _arrays(
    spec: Spec, operands: Mapping[str, Ends], batch: Shape
) -> tuple[tuple[Access, ...], list[Address]]:
    """What the kernel is compiled for, and the PackedArray or StridedArray for each array."""
    accesses, addresses = [], []
    for argument in spec.arguments:
        source, target, axes = operands[argument.name]
        layouts = []
        for buffer, form, offset in dict.fromkeys(filter(None, (source, target))):
            layout, (within, between) = lay(form, axes, batch, not argument.operand.length)
            words = (*(*within, 0, 0)[:2], *between) if layout.rank else ()
            addresses.append(Address(buffer, offset, words))
            layouts.append(layout)
        accesses.append(Access(*reversed(layouts)))
    return tuple(accesses), addresses


def _with_room(spec: Spec, operands: Mapping[str, Ends], batch: Shape) -> Mapping[str, Ends]:
    """One launch works in each operand that it destroys, so needs a target for that."""
    filled = dict(operands)
    for argument in spec.arguments:
        source, target, axes = operands[argument.name]
        if argument.is_written and source and not target:
            shape, device = (*batch, *argument.shape[:axes]), source.form.device
            room = scratch_place(f"room for {argument.name}", shape, argument.dtype, device)
            filled[argument.name] = Ends(source, room, axes)
    return filled


def routine_launches(
    spec: Spec,
    operands: Mapping[str, Ends],
    numbers: Sequence[Any],
    batch: Shape,
    target: Target,
    forced: Plan | Driver | None = None,
    sizes: Sequence[Place] = (),
) -> list[Launch]:
    """`numbers` are the run-time values, as a launch takes them. The batch is not empty.

    `sizes` are each problem's m and n, under RuntimeSize. The plan then depends on no batch.
    """
    (accesses, addresses), count = (
        _arrays(spec, _with_room(spec, operands, batch), batch),
        math.prod(batch),
    )
    by_rows = tuple(access.by_rows for access in accesses)
    if target.backend != "cuda" and spec.sm is not None:
        target = target._replace(architecture=spec.architecture)
    forced = forced or driver_for(PlanRequest(spec, target.architecture, by_rows), count, target)
    if isinstance(forced, Driver):
        return driver_launches(spec, operands, numbers, batch, forced, target)
    if is_loop := target.backend == "cpu" and spec.execution in (None, "thread") and not forced:
        plan = choose_native(spec, by_rows).with_outside_scratch()
    else:
        plan = forced or plan_for(spec, target.architecture, by_rows, None if sizes else count)
    groups, pool = ceil_div(count, plan.problems), []
    if plan.has_outside_scratch:  # no more blocks than can be resident, with `work` for each
        each = plan.scratch.elements * spec.dtype.itemsize
        resident = target.processors * (_RESIDENT_THREADS // plan.threads)
        groups = min(groups, resident, max(1, _MAX_POOL_BYTES // (plan.problems * each)))
        pool.append(Address(Scratch("work", min(count, groups * plan.problems) * each)))
    given = [of_sizes(place, batch) for place in sizes]
    kernel = kernel_of(spec, plan, accesses, is_loop, tuple(kind for kind, _ in given))
    grid = grid_for(groups, plan.blocks)
    arguments = *addresses, *(address for _, address in given), *numbers, *pool, count
    return [Launch(kernel, grid, plan.threads, plan.shared_bytes, arguments, plan.label)]
