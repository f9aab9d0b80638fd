"""Records a descriptor's call."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._call.operation import signature
from ..._descriptor.operation import RoutineCall
from ..._routines.record import RunTimeValue
from ..._spec import Spec
from . import indexing, operations, views
from .constants import full, scalar
from .graph import Call, Node, Result

_MAX_PROBLEMS = 64  # within one problem: each is a copy of the routine in the kernel


def _run_time_value(spec: Spec, value: RunTimeValue, given: Any) -> Node:
    dtype = spec.dtype_of(value.element)
    if not isinstance(given, Node):
        return scalar(given, dtype)
    if given.ndim or not np.can_cast(given.dtype, dtype, "same_kind"):
        raise TypeError(
            f"{spec.routine.name}: {value.name} must be a scalar that fits {dtype}, but it is "
            f"{given.dtype} with shape {given.shape}."
        )
    return operations.cast(given, dtype)


def record(
    call: RoutineCall,
    inputs: Sequence[Node],
    values: Sequence[Any],
    wrap: Any,
    wanted: Node | None = None,
    odds: float = 1,
) -> Any:
    """The call's result, with `wrap` applied to each node. Leading axes are several problems.

    `wanted` has only those axes, and comes with `odds` below 1: see `Call`.
    """
    spec, read = call.spec.unconstrained(), call.read
    inputs = [
        operations.cast(node, argument.dtype) if node.is_weak else node
        for argument, node in zip(read, inputs, strict=True)
    ]
    numbers = [
        _run_time_value(spec, *pair) for pair in zip(spec.routine.values, values, strict=True)
    ]
    found = signature(call, [*inputs, *(number.dtype.type for number in numbers)])
    if found.computation.check_numbers:
        found.computation.check_numbers([*inputs, *values])
    if (count := math.prod(found.batch)) > _MAX_PROBLEMS:
        raise ValueError(
            f"{spec.routine.name} is given {count} matrices within one problem, and takes at most "
            f"{_MAX_PROBLEMS}. Make that axis a batch axis with batch_dims=, or use soldx.loop."
        )
    calls = []
    for problem in np.ndindex(found.batch):
        operands = []
        for argument, node, axes in zip(read, inputs, found.batch_axes, strict=False):
            own = node.shape[axes:]
            one = indexing.index(views.broadcast(node, (*found.batch, *own)), problem)
            operands.append(one if argument.operand.length else views.reshape(one, argument.shape))
        args = *operands, *numbers, *([indexing.index(wanted, problem)] if wanted else [])
        calls.append(Call(shape=(), dtype=spec.dtype, args=args, spec=spec, odds=odds))

    results, outputs = [], iter(found.computation.outputs)
    for position, argument in enumerate(spec.arguments):
        if argument.is_written:
            shape, dtype = (*found.batch, *next(outputs).shape), argument.dtype
            each = [
                Result(shape=argument.shape, dtype=dtype, args=(call,), position=position)
                for call in calls
            ]
            rows = [views.reshape(result, (1, *argument.shape)) for result in each]
            whole = operations.concatenate(rows, 0) if rows else full(shape, 0, dtype)
            results.append(wrap(views.reshape(whole, shape)))
    return found.computation.packaged(results)
