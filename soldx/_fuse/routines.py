"""Records a descriptor's call."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._call import shapes, values
from .._call.arrays import HOST, Array, Form
from .._routines.record import Problem, ValueRule, Values
from .._spec import Spec
from . import indexing, operations, views
from .constants import full, scalar
from .graph import Call, Node, Result

_MAX_PROBLEMS = 64  # within one problem: each is a copy of the routine in the kernel


def _as_array(node: Node) -> Array:
    """Enough of one for the checks of a batched call."""
    return Array(None, 0, Form(node.shape, (0,) * node.ndim, node.dtype, HOST, 0))


def _unless_it_reads(rule: ValueRule, unknown: Collection[str]) -> ValueRule:
    def holds(problem: Problem, numbers: Values) -> bool:
        try:
            return rule.holds(problem, {n: x for n, x in numbers.items() if n not in unknown})
        except KeyError:
            return True

    return replace(rule, holds=holds)


def _run_time_values(spec: Spec, named: Mapping[str, Any], inputs: Sequence[Node]) -> list[Node]:
    """Integers decide what is read, so they are checked while tracing. The others may be traced."""
    routine, traced = spec.routine, {}
    for value in routine.values:
        if isinstance(node := named.get(value.name), Node):
            dtype = spec.dtype_of(value.element)
            if dtype.kind == "i":
                raise TypeError(
                    f"{routine.name}: {value.name} must be known while tracing. Take it from an "
                    "enclosing scope, since a number that is an argument is a run-time value."
                )
            if node.ndim or not np.can_cast(node.dtype, dtype, "same_kind"):
                raise TypeError(
                    f"{routine.name}: {value.name} must be a scalar that fits {dtype}, but it is "
                    f"{node.dtype} with shape {node.shape}."
                )
            traced[value.name] = operations.cast(node, dtype)
    rules = tuple(_unless_it_reads(rule, traced) for rule in routine.value_rules)
    numbers = values.checked(
        replace(spec, routine=replace(routine, value_rules=rules)),
        {**named, **dict.fromkeys(traced, 0)},
        list(map(_as_array, inputs)),
    )
    return [
        traced.get(value.name) or scalar(number, number.dtype)
        for value, number in zip(routine.values, numbers, strict=True)
    ]


def record(spec: Spec, inputs: Sequence[Node], named: Mapping[str, Any]) -> list[Node]:
    """The arguments that the routine writes. Leading axes are several problems, as in a batch."""
    spec, read = spec.unconstrained(), [argument for argument in spec.arguments if argument.is_read]
    inputs = [
        operations.cast(node, argument.dtype) if node.is_weak else node
        for argument, node in zip(read, inputs, strict=True)
    ]
    numbers = _run_time_values(spec, named, inputs)
    found = shapes.infer(spec, [_as_array(node).form for node in inputs])
    if (count := math.prod(found.batch)) > _MAX_PROBLEMS:
        raise ValueError(
            f"{spec.routine.name} is given {count} matrices within one problem, and takes at most "
            f"{_MAX_PROBLEMS}. Make that axis a batch axis with batch_dims=, or use soldx.loop."
        )
    calls = []
    for problem in np.ndindex(found.batch):
        operands = []
        for argument, node in zip(read, inputs, strict=True):
            own = node.shape[node.ndim - found.axes[argument.name] :]
            one = indexing.index(views.broadcast(node, (*found.batch, *own)), problem)
            operands.append(one if argument.operand.length else views.reshape(one, argument.shape))
        calls.append(Call(shape=(), dtype=spec.dtype, args=(*operands, *numbers), spec=spec))

    results = []
    for position, argument in enumerate(spec.arguments):
        if argument.is_written:
            shape, dtype = found.results[argument.name].shape, argument.dtype
            each = [
                Result(shape=argument.shape, dtype=dtype, args=(call,), position=position)
                for call in calls
            ]
            rows = [views.reshape(result, (1, *argument.shape)) for result in each]
            whole = operations.concatenate(rows, 0) if rows else full(shape, 0, dtype)
            results.append(views.reshape(whole, shape))
    return results
