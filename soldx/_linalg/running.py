"""Runs an operation on a batch, or records it in the trace of a fused function."""

import contextlib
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
    operands = _placed(operation, given, arrays)
    if any(operand is not value for operand, value in zip(operands, given, strict=True)):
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
    """The operands in one place. Lists and tolerances follow the others to their GPU."""
    on_gpu = [pair for pair in zip(operation.operands, arrays, strict=True) if is_on_gpu(pair[1])]
    placed = []
    for operand, value, array in zip(operation.operands, given, arrays, strict=True):
        if operand.is_tolerance and type(value) is float:
            placed.append(value)
        elif not on_gpu or is_on_gpu(array):
            placed.append(array)
        elif isinstance(value, np.ndarray) and not operand.is_tolerance:
            raise ValueError(
                f"{on_gpu[0][0].name} is on a GPU, but {operand.name} is on the host. "
                "Move them to one place."
            )
        else:
            with on_gpu[0][1].device:
                placed.append(sys.modules["cupy"].asarray(array))
    return placed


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
    with np.errstate(all="ignore"):  # some operands may be constants
        return _evaluated(operation, batch, False, arrays)


def _as_blanks(operation: Operation, batch: Shape, library: Any, *given: Any) -> list[Array]:
    with _device_of(given[0]):
        return [_blank(result, batch, library) for result in operation.results]


def _as_sequence(
    operation: Operation, batch: Shape, check: bool, library: Any, *given: Any
) -> Sequence[Array]:
    """A launch for each step of the core."""
    with _device_of(given[0]), np.errstate(all="ignore"):
        arrays = [library.full((), x) if type(x) is float else x for x in given]
        return _evaluated(operation, batch, check, arrays)


def _device_of(array: Array) -> Any:
    return array.device if is_on_gpu(array) else contextlib.nullcontext()


def _runner(operation: Operation, batch: Shape, operands: Sequence[Any], check: bool) -> _Runner:
    library = sys.modules["cupy"] if is_on_gpu(operands[0]) else np
    compute: _Runner
    if _is_blank(operation, batch):
        compute, check = functools.partial(_as_blanks, operation, batch, library), False
    else:
        compute = functools.partial(_as_sequence, operation, batch, check, library)
    has_scalars = library is np and not batch and not all(r.shape for r in operation.results)
    if not check and not has_scalars:
        return compute

    def runner(*given: Any) -> Sequence[Array]:
        results = compute(*given)
        if check:
            failures.report(operation, results[-1])
            results = results[:-1]
        return [x if x.ndim else x[()] for x in results] if has_scalars else results

    return runner
