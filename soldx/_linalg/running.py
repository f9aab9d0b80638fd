"""Runs an operation on a batch, or records it in the trace of a fused function."""

import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import listed
from .._fuse import is_traced
from . import failures, routes
from .entry import as_array, is_on_gpu
from .operation import Array, Operation, Shape

_REMEMBERED = 1024  # kinds of call

_Runner = Callable[..., Sequence[Array]]  # takes the operands

_runners: dict[tuple[Any, ...], _Runner] = {}


def run(
    describe: Callable[..., Operation], given: Sequence[Any], options: tuple[Any, ...], check: bool
) -> Sequence[Array]:
    """The results of the operation `describe(*given, *options)`."""
    key: Any = [describe, options, check]
    for value in given:
        key += type(value), getattr(value, "shape", None), getattr(value, "dtype", None)
    try:
        runner = _runners.get(key := tuple(key))
    except TypeError:  # something cannot be hashed
        runner = key = None
    if runner:
        return runner(*given)

    arrays = list(map(as_array, given))
    operation = describe(*arrays, *options)
    batch = _batch_shape(operation, arrays)
    if any(map(is_traced, arrays)):
        return _recorded(operation, batch, arrays)
    operands = _placed(operation, given, arrays)
    if any(map(operator.is_not, operands, given)):
        return run(describe, operands, options, check)
    runner = _runner(operation, batch, operands, bool(check) and failures.has_status(operation))
    if key:
        if len(_runners) >= _REMEMBERED:
            _runners.clear()
        _runners[key] = runner
    return runner(*operands)


def _batch_shape(operation: Operation, arrays: Sequence[Array]) -> Shape:
    batches = {
        operand.name: array.shape[: array.ndim - len(operand.shape)]
        for operand, array in zip(operation.operands, arrays, strict=True)
    }
    try:
        return np.broadcast_shapes(*batches.values())
    except ValueError:
        each = listed((f"{name} has {shape}" for name, shape in batches.items()), "and")
        raise ValueError(f"the batch axes do not broadcast: {each}.") from None


def _placed(operation: Operation, given: Sequence[Any], arrays: Sequence[Array]) -> list[Array]:
    """The operands as a kernel takes them. Lists and tolerances follow the others to their GPU."""
    on_gpu = [pair for pair in zip(operation.operands, arrays, strict=True) if is_on_gpu(pair[1])]
    placed = []
    for operand, value, array in zip(operation.operands, given, arrays, strict=True):
        if operand.is_tolerance and type(value) is float:
            placed.append(value)
        elif not on_gpu:  # here a cast is quicker than building another kernel
            placed.append(array.astype(operand.dtype, copy=False))
        elif is_on_gpu(array):
            placed.append(array)
        elif isinstance(value, np.ndarray) and not operand.is_tolerance:
            raise ValueError(
                f"{on_gpu[0][0].name} is on a GPU, but {operand.name} is on the host. "
                "Move them to one place."
            )
        else:
            with on_gpu[0][1].device:
                placed.append(sys.modules["cupy"].asarray(array.astype(operand.dtype)))
    return placed


def _recorded(operation: Operation, batch: Shape, arrays: Sequence[Array]) -> Sequence[Array]:
    if routes.is_blank(operation, batch):
        return routes.blanks(operation, batch, *arrays)
    return routes.evaluated(operation, batch, False, *arrays)


def _runner(operation: Operation, batch: Shape, operands: Sequence[Any], check: bool) -> _Runner:
    compute: _Runner
    if routes.is_blank(operation, batch):
        compute, check = functools.partial(routes.blanks, operation, batch), False
    elif any(0 in operand.shape for operand in operation.operands):
        compute = functools.partial(routes.in_steps, operation, batch, check)
    else:
        compute = functools.partial(routes.one_launch(operation, check), batch)
    is_one_on_host = not batch and not is_on_gpu(operands[0])
    has_scalars = is_one_on_host and not all(r.shape for r in operation.results)
    if not check and not has_scalars:
        return compute

    def runner(*given: Any) -> Sequence[Array]:
        results = compute(*given)
        if check:
            failures.report(operation, results[-1])
            results = results[:-1]
        return [x if x.ndim else x[()] for x in results] if has_scalars else results

    return runner
