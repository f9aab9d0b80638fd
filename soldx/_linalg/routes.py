"""The ways to carry out an operation: traced, as one kernel, as several, or not at all.

Each gives the results. With `check` the statuses follow them, and without it failures are marked.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._call import tape
from .._fuse import DoesNotFitError, Fused
from . import failures
from .entry import is_on_gpu
from .operation import Array, Operand, Operation, Result, Shape

_REMEMBERED = 512  # operations


def _fitted(operand: Operand, array: Array, batch: Shape) -> Array:
    """With the operand's dtype and the whole batch's axes, as cores expect."""
    array = array if array.dtype == operand.dtype else array.astype(operand.dtype)
    shape = (*batch, *operand.shape)
    return array if array.shape == shape else np.broadcast_to(array, shape)


def evaluated(operation: Operation, batch: Shape, check: bool, *arrays: Array) -> Sequence[Array]:
    """Calls the core, on arrays or on tracers."""
    with np.errstate(all="ignore"):
        operands = [_fitted(*pair, batch) for pair in zip(operation.operands, arrays, strict=True)]
        results, failed = operation.core(*operands, *operation.options)
        if check:
            return *results, failures.status(operation, operands, failed)
        if failed is None or operation.only_warns:
            return results
        return tuple(failures.marked(result, failed) for result in results)


def _library_and_device(array: Array) -> tuple[Any, Any]:
    if is_on_gpu(array):
        return sys.modules["cupy"], array.device
    return np, contextlib.nullcontext()


def in_steps(operation: Operation, batch: Shape, check: bool, *given: Any) -> Sequence[Array]:
    """A launch for each step of the core."""
    library, device = _library_and_device(given[0])
    # The steps between descriptor calls reach no tape, so what is on it could not be repeated.
    token = tape.current.set(None)
    try:
        with device:
            arrays = [library.full((), x) if type(x) is float else x for x in given]
            return evaluated(operation, batch, check, *arrays)
    finally:
        tape.current.reset(token)


def is_blank(operation: Operation, batch: Shape) -> bool:
    """Whether there is nothing to compute."""
    return 0 in batch or (0 in operation.operands[0].shape and not operation.runs_if_empty)


def blanks(operation: Operation, batch: Shape, *given: Any) -> Sequence[Array]:
    library, device = _library_and_device(given[0])

    def blank(result: Result) -> Array:
        array = library.empty((*batch, *result.shape), result.dtype)
        array[...] = (
            library.eye(*result.shape) if result.if_empty == "identity" else result.if_empty
        )
        return array

    with device:
        return list(map(blank, operation.results))


class OneLaunch:
    """The core as a fused function. `fused` becomes None once it is known not to fit on chip."""

    def __init__(self, operation: Operation, check: bool) -> None:
        def function(*tracers: Array) -> tuple[Array, ...]:
            return tuple(evaluated(operation, (), check, *tracers))

        # The kernel and its parameters are named after these.
        function.__name__ = f"linalg_{operation.core.__name__.strip('_')}"
        names = (operand.name for operand in operation.operands)
        function.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        )
        self._operation, self._check = operation, check
        axes = tuple(len(operand.shape) for operand in operation.operands)
        self.fused: Fused | None = Fused(function, problem_axes=axes)

    def __call__(self, batch: Shape, *given: Any) -> Sequence[Array]:
        if fused := self.fused:
            try:
                return fused(*given)  # type: ignore[no-any-return]
            except DoesNotFitError:
                self.fused = None
        return in_steps(self._operation, batch, self._check, *given)


one_launch = functools.lru_cache(_REMEMBERED)(OneLaunch)
