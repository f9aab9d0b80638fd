"""Runs an operation on a batch, or records it in the trace of a fused function."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import listed
from . import failures
from .entry import as_array, is_on_gpu, is_traced
from .operation import Array, Operand, Operation, Result, Shape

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
    is_plain = [array is not value for array, value in zip(arrays, given, strict=True)]
    if any(is_plain):
        return run(describe, _placed(arrays, is_plain), options, check)
    runner = _runner(operation, batch, arrays, bool(check) and failures.has_status(operation))
    if key:
        if len(_runners) >= _REMEMBERED:
            _runners.clear()
        _runners[key] = runner
    return runner(*arrays)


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


def _placed(arrays: Sequence[Array], is_plain: Sequence[bool]) -> Sequence[Array]:
    """Lists and numbers follow the other arguments to their GPU."""
    if not (model := [array for array in arrays if is_on_gpu(array)]):
        return arrays
    with model[0].device:
        move = sys.modules["cupy"].asarray
        return [move(a) if plain else a for a, plain in zip(arrays, is_plain, strict=True)]


def _is_blank(operation: Operation, batch: Shape) -> bool:
    return 0 in batch or (0 in operation.operands[0].shape and not operation.runs_if_empty)


def _blank(result: Result, batch: Shape, library: Any) -> Array:
    blank = library.zeros((*batch, *result.shape), result.dtype)
    is_identity = result.if_empty == "identity"
    blank[...] = library.eye(*result.shape) if is_identity else result.if_empty
    return blank


def _fitted(operand: Operand, array: Array, batch: Shape) -> Array:
    """With the operand's dtype and the whole batch's axes, as cores expect."""
    array = array if array.dtype == operand.dtype else array.astype(operand.dtype)
    shape = (*batch, *operand.shape)
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _evaluated(
    operation: Operation, batch: Shape, check: bool, arrays: Sequence[Array]
) -> tuple[Array, ...]:
    """The results. With `check` the statuses follow them, and without it failures are marked."""
    operands = [_fitted(*pair, batch) for pair in zip(operation.operands, arrays, strict=True)]
    results, failed = operation.core(*operands, *operation.options)
    if check:
        return *results, failures.status(operation, operands, failed)
    if failed is None or operation.only_warns:
        return results
    return tuple(failures.marked(result, failed) for result in results)


def _recorded(operation: Operation, batch: Shape, arrays: Sequence[Array]) -> Sequence[Array]:
    if _is_blank(operation, batch):
        return [_blank(result, batch, np) for result in operation.results]
    return _evaluated(operation, batch, False, arrays)


def _runner(operation: Operation, batch: Shape, arrays: Sequence[Array], check: bool) -> _Runner:
    on_gpu = list(map(is_on_gpu, arrays))
    if any(on_gpu) and not all(on_gpu):
        names = [operand.name for operand in operation.operands]
        raise ValueError(
            f"{names[on_gpu.index(True)]} is on a GPU, but {names[on_gpu.index(False)]} is on the "
            "host. Move them to one place."
        )
    library = sys.modules["cupy"] if on_gpu[0] else np
    check = check and not _is_blank(operation, batch)

    def compute(*arrays: Array) -> Sequence[Array]:
        if _is_blank(operation, batch):
            return [_blank(result, batch, library) for result in operation.results]
        with np.errstate(all="ignore"):
            return _evaluated(operation, batch, check, arrays)

    def runner(*arrays: Array) -> Sequence[Array]:
        results = compute(*arrays)
        if check:
            failures.report(operation, results[-1])
            results = results[:-1]
        return results if on_gpu[0] or batch else [x if x.ndim else x[()] for x in results]

    return runner
