"""The door of every front end. PyTorch's compiler may trace it, so it keeps to plain Python."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from . import adapters, kinds
from .call import call
from .library import Library
from .operation import Operation, Options

_PLAINLY = Options()


_Binder = Callable[[Operation, Sequence[Any], Options], Any]

_binders: dict[tuple[type, ...], _Binder] = {}  # for values whose types tell their library


def _natively(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    return call(Library(operation.name), operation, values, options)


def _recorded(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    tracer = next(kinds.sample_of(x) for x in values if kinds.kind_of(x) == kinds.TRACED)
    return tracer._record(operation, values, options)


def _binder(name: str, values: Sequence[Any]) -> _Binder:
    kind = kinds.among(name, values)
    own: dict[str, _Binder] = {kinds.NATIVE: _natively, kinds.TRACED: _recorded}
    binder: _Binder = own.get(kind) or sys.modules[adapters.module_for(kind)].bind
    if all(map(kinds.is_told_by_class, values)):
        _binders[tuple(map(type, values))] = binder
    return binder


def bind(operation: Operation, values: Sequence[Any], options: Options = _PLAINLY) -> Any:
    """Carries out an operation, or records it, in the way of the library that its arrays are of."""
    binder = _binders.get(tuple(map(type, values))) or _binder(operation.name, values)
    return binder(operation, values, options)


def fetched(value: Any, may_wait: bool = True) -> Any:
    """A result's values on the host. None while it has none, or unless it may wait for a GPU."""
    if not kinds.is_array(value):  # a scalar
        return value
    if (kind := kinds.kind_of(value)) in (kinds.TRACED, kinds.DASK):
        return None
    return adapters.library_for(kind, "soldx").fetched(value, may_wait)
