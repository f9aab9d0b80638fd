"""A routine's own plan, as launches on arrays that lie in any way."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from .._architectures import MAX_THREADS, Architecture
from .._arrays.forms import Shape
from .._arrays.layout import Layout, lay
from .._codegen.batched import Access, Ending, batched_source, kernel_name
from .._codegen.bins import of_sizes
from .._drivers import Driver, Ends, driver_for, driver_launches
from .._plan.choose import choose, choose_for_batch, choose_native
from .._plan.embedding import Embedding
from .._plan.launches import Address, KernelText, Launch, Place, Scratch, Target, grid_for
from .._plan.model import Plan, PlanRequest, ceil_div
from .._plan.scratch import scratch_place
from .._plan.skipping import flags_at
from .._spec import Argument, Spec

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
    spec: Spec,
    plan: Plan,
    accesses: tuple[Access, ...],
    is_loop: bool,
    sizes: tuple[str, ...] = (),
    ending: Ending | None = None,
    may_skip: bool = False,
) -> KernelText:
    source = batched_source(spec, plan, accesses, sizes, is_loop, ending, may_skip)
    return KernelText(source, kernel_name(spec), plan.blocks * plan.is_cluster, is_loop)


def _laid(argument: Argument, place: Place, axes: int, batch: Shape) -> tuple[Layout, Address]:
    """What the kernel is compiled for, and its PackedArray or StridedArray."""
    layout, (within, between) = lay(place.form, axes, batch, not argument.operand.length)
    words = (*(*within, 0, 0)[:2], *between) if layout.rank else ()
    return layout, Address(place.buffer, place.offset, words)


def _access(
    argument: Argument, ends: Ends, batch: Shape, is_spared: bool
) -> tuple[Access, list[Address]]:
    """A kernel that works in an operand which it destroys needs a target for that."""
    source, target, axes = ends
    # A separate result gets its other triangle from the input, and is otherwise unspecified.
    if is_spared := is_spared and (not target or (target != source and argument.part == "whole")):
        target = None
    elif argument.is_written and source and not target:
        shape, device = (*batch, *argument.shape[:axes]), source.form.device
        target = scratch_place(f"room for {argument.name}", shape, argument.dtype, device)
    places = dict.fromkeys(filter(None, (target, source)))
    layouts, addresses = zip(*(_laid(argument, p, axes, batch) for p in places), strict=True)
    return Access(*layouts)._replace(is_spared=is_spared), list(reversed(addresses))


def _stated(spec: Spec, target: Target) -> Target:
    """Without a GPU, the descriptor's own architecture is the one to plan for."""
    is_own = target.backend != "cuda" and spec.sm is not None
    return target._replace(architecture=spec.architecture) if is_own else target


def _request(spec: Spec, operands: Mapping[str, Ends], batch: Shape, target: Target) -> PlanRequest:
    def lies_by_rows(argument: Argument) -> bool:
        source, result, axes = operands[argument.name]
        return _laid(argument, next(filter(None, (source, result))), axes, batch)[0].by_rows

    return PlanRequest(spec, target.architecture, tuple(map(lies_by_rows, spec.arguments)))


def can_end(spec: Spec, operands: Mapping[str, Ends], batch: Shape, target: Target) -> bool:
    """Whether `routine_launches` takes an `ending`: one block holds each problem to its end."""
    target = _stated(spec, target)
    request, count = _request(spec, operands, batch, target), math.prod(batch)
    is_driven = driver_for(request, count, target)
    return not is_driven and not choose_for_batch(request, count).is_cluster


def routine_launches(
    spec: Spec,
    operands: Mapping[str, Ends],
    numbers: Sequence[Any],
    batch: Shape,
    target: Target,
    forced: Plan | Driver | None = None,
    sizes: Sequence[Place] = (),
    ending: Ending | None = None,
    wanted: Place | None = None,
) -> list[Launch]:
    """`numbers` are the run-time values, as a launch takes them. The batch is not empty.

    `sizes` are each problem's m and n, under RuntimeSize. The plan then depends on no batch.
    `wanted` has a boolean for each problem. One for which it is false may be skipped.
    """
    target = _stated(spec, target)
    request, count = _request(spec, operands, batch, target), math.prod(batch)
    forced = forced or driver_for(request, count, target)
    if isinstance(forced, Driver):
        return driver_launches(spec, operands, numbers, batch, forced, target, wanted)
    if is_loop := target.backend == "cpu" and spec.execution in (None, "thread") and not forced:
        plan = choose_native(spec, request.by_rows).with_outside_scratch()
    else:
        known = None if sizes else count
        plan = forced or plan_for(spec, target.architecture, request.by_rows, known)
    accesses, addresses = [], []
    for argument in spec.arguments:
        is_spared = plan.spares(argument) and not sizes
        access, own = _access(argument, operands[argument.name], batch, is_spared)
        accesses.append(access)
        if not (argument.is_status and ending and ending.keeps_status(plan)):
            addresses += own
    groups, pool = ceil_div(count, plan.problems), []
    if plan.has_outside_scratch:  # no more blocks than can be resident, with `work` for each
        each = plan.scratch.elements * spec.dtype.itemsize
        resident = target.processors * (_RESIDENT_THREADS // plan.threads)
        groups = min(groups, resident, max(1, _MAX_POOL_BYTES // (plan.problems * each)))
        pool.append(Address(Scratch("work", min(count, groups * plan.problems) * each)))
    given = [of_sizes(place, batch) for place in sizes]
    kinds, flags = tuple(kind for kind, _ in given), [flags_at(wanted, batch)] if wanted else []
    kernel = kernel_of(spec, plan, tuple(accesses), is_loop, kinds, ending, bool(wanted))
    grid = grid_for(groups, plan.blocks)
    arguments = *addresses, *(address for _, address in given), *numbers, *flags, *pool, count
    return [Launch(kernel, grid, plan.threads, plan.shared_bytes, arguments, plan.label)]
