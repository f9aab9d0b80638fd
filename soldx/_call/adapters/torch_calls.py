"""Whether a call on tensors goes straight to their memory, or where PyTorch can follow it."""

from collections.abc import Sequence
from typing import Any

import torch

from .. import kinds
from ..call import call
from ..operation import NUMBER_TYPES, Operation, Options
from ..staged import stage
from . import torch_operators
from .torch_modes import is_observed
from .torch_tensors import Torch, WatchedTorch, is_plain, typed, uncompiled

Lender = WatchedTorch

_is_compiling, _is_autocast = torch.compiler.is_dynamo_compiling, torch._C._is_any_autocast_enabled
_HALVES = torch.float16, torch.bfloat16
_SYMBOLIC = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64}


def bind(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    if _is_compiling() or is_observed() or _is_autocast() or not is_plain(values):
        return uncompiled(_bind_with_care, operation, values, options)
    return call(Torch(operation.name), operation, values, options)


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
    has_options = any(option is not None and option is not False for option in options)
    if has_options or any(map(kinds.is_pointers, values)):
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
    return staged.packaged(torch_operators.apply(staged, given))


def _device_among(values: Sequence[Any]) -> Any:
    return next(kinds.sample_of(x).device for x in values if kinds.kind_of(x) == kinds.TORCH)
