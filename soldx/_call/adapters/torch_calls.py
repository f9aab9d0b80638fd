"""Whether a call on tensors goes straight to their memory, or through PyTorch's dispatcher."""

import sys
from collections.abc import Sequence
from typing import Any

import torch

from ..call import call
from ..operation import Operation, Options
from . import loaded, torch_modes
from .torch_tensors import Torch, WatchedTorch, is_plain

Lender = WatchedTorch


def bind(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    # Any call of a function that can be stored defines the operators, for a program to be loaded.
    operators = loaded("torch_operators") if operation.stored is not None else None
    is_compiling = torch.compiler.is_compiling()
    if not is_compiling and not torch_modes.is_observed() and all(map(is_plain, values)):
        return call(Torch(operation.name), operation, values, options)
    if operators:
        return sys.modules[operators].bind(operation, values)
    library = WatchedTorch(operation.name)
    return library.unrecorded(lambda: call(library, operation, values, options))
