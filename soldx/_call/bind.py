"""The door of every front end. PyTorch's compiler may trace it, so it keeps to plain Python."""

import sys
from collections.abc import Sequence
from typing import Any

from . import adapters, kinds
from .call import call
from .library import Library
from .operation import Operation, Options

_PLAINLY = Options()


def bind(operation: Operation, values: Sequence[Any], options: Options = _PLAINLY) -> Any:
    """Carries out an operation, or records it, in the way of the library that its arrays are of."""
    name = operation.name
    if not (kind := kinds.among(name, values)):
        return call(Library(name), operation, values, options)
    if kind == kinds.TRACED:
        tracer = next(kinds.sample_of(value) for value in values if kinds.kind_of(value) == kind)
        return tracer._record(operation, values, options)
    return sys.modules[adapters.module_for(kind)].bind(operation, values, options)


def fetched(value: Any, may_wait: bool = True) -> Any:
    """A result's values on the host. None while it has none, or unless it may wait for a GPU."""
    if not kinds.is_array(value):  # a scalar
        return value
    if (kind := kinds.kind_of(value)) in (kinds.TRACED, kinds.DASK):
        return None
    return adapters.library_for(kind, "soldx").fetched(value, may_wait)
