"""Finds the operation behind a call of a public function, without making the call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from .._call import kinds
from .._call.operation import Operation, Options
from .._descriptor import Descriptor


class _BoundError(Exception):
    """Its arguments are an operation and its values."""


class _Example:
    """`bind` takes it for a traced array, and so hands it the operation."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __getattr__(self, name: str) -> Any:
        return getattr(self.array, name)

    def _record(self, operation: Operation, values: Sequence[Any], _: Options) -> NoReturn:
        raise _BoundError(operation, [x.array if isinstance(x, _Example) else x for x in values])


def operation_of(
    asker: str, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Operation, Sequence[Any]]:
    """With its values. `asker` is the public function that wants it, for messages."""
    if hasattr(function, "_operation"):  # a fused function
        found: tuple[Operation, Sequence[Any]] = function._operation(args, dict(kwargs))
        return found
    if (
        not isinstance(function, Descriptor)
        and getattr(function, "__module__", "") != "soldx.linalg"
    ):
        raise TypeError(
            f"{asker} takes a descriptor, a fused function or a function of soldx.linalg, but got "
            f"{function!r}." + " Pass it through soldx.fuse first." * callable(function)
        )

    def marked(value: Any) -> Any:
        if isinstance(value, tuple):  # such as factors and their pivots
            return tuple(map(marked, value))
        return _Example(value) if kinds.is_array(value) and np.ndim(value) > 1 else value

    try:
        function(*map(marked, args), **{name: marked(x) for name, x in kwargs.items()})
    except _BoundError as bound:
        operation, values = bound.args
        return operation, values
    raise TypeError(
        f"{asker} needs an array of matrices, or a batch of vectors, among the examples."
    )
