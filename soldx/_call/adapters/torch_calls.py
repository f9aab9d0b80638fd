"""Whether a call on tensors goes straight to their memory, or where PyTorch can follow it."""

from collections.abc import Sequence
from typing import Any

import torch

from .. import kinds
from ..call import call
from ..operation import NUMBER_TYPES, Operation, Options
from ..staged import stage
from . import torch_operators
from .torch_modes import is_observed, requiring_gradients
from .torch_tensors import PLAIN_TYPES, Torch, WatchedTorch, is_plain, typed, uncompiled

Lender = WatchedTorch

_is_compiling, _is_autocast = torch.compiler.is_dynamo_compiling, torch._C._is_any_autocast_enabled
_HALVES = torch.float16, torch.bfloat16
_SYMBOLIC = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64}


def bind(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    if not (_is_compiling() or is_observed() or _is_autocast()):
        if is_plain(values):
            return call(Torch(operation.name), operation, values, options)
        if _are_default(options) and (known := operation.memo.get(_key(operation, values))):
            staged, forward = known
            return staged.packaged(torch_operators.record(forward, *values))
    return uncompiled(_bind_with_care, operation, values, options)


def _are_default(options: Options) -> bool:
    out, overwrite, stream, backend = options
    return out is None and not overwrite and stream is None and backend is None


def _key(operation: Operation, values: Sequence[Any]) -> Any:
    """Of all that decides how autograd records a call on plain tensors and numbers."""
    each = [
        (x.shape, x.dtype, x.requires_grad)
        if type(x) in PLAIN_TYPES and not x.is_nested
        else type(x)
        for x in values
    ]
    return _key, operation, torch.is_grad_enabled(), *each


def _widened(value: Any) -> Any:
    """As for `torch.linalg`, under `autocast`."""
    if isinstance(value, torch.Tensor) and value.dtype in _HALVES:
        return value.float() if torch.is_autocast_enabled(value.device.type) else value
    return value


def _bind_with_care(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    name = operation.name
    if _is_autocast() and not options.overwrite:
        values = list(map(_widened, values))
    if not is_observed() and is_plain(values):
        return call(Torch(name), operation, values, options)
    if not _are_default(options) or any(map(kinds.is_pointers, values)):
        library = WatchedTorch(name)
        return library.unrecorded(lambda: call(library, operation, values, options))
    given, types = list(values), []
    for at, (parameter, value) in enumerate(zip(operation.parameters, values, strict=True)):
        if dtype := _SYMBOLIC.get(type(value)):  # by a product, so that it stays symbolic
            given[at] = torch.ones((), dtype=dtype, device=_device_among(values)) * value
        elif not isinstance(value, torch.Tensor) and not (
            parameter.takes_numbers and type(value) in NUMBER_TYPES
        ):
            given[at] = Torch(name).as_tensor(parameter.name, value, _device_among(values))
        types.append(typed(name, given[at], is_weak=dtype is not None))
    staged = stage(operation, types)
    results = torch_operators.apply(staged, given)
    is_as_given = all(
        x is y and (type(x) in PLAIN_TYPES or type(x) in NUMBER_TYPES)
        for x, y in zip(given, values, strict=True)
    )
    is_repeatable = is_as_given and not (is_observed() or staged.original.check_numbers)
    if is_repeatable and (wanted := requiring_gradients(values)):
        operation.memo.keep(_key(operation, values), (staged, staged.with_residuals(wanted)))
    return staged.packaged(results)


def _device_among(values: Sequence[Any]) -> Any:
    return next(kinds.sample_of(x).device for x in values if kinds.kind_of(x) == kinds.TORCH)
