"""The shape of a shared array, whose first axis is a run-time value until someone reads it."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, SupportsIndex

from ..ir.graph import Shape


def _as_tuple(operation: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: "WatchedShape", *others: Any) -> Any:
        return operation(*others, self[:]) if reflected else operation(self[:], *others)

    return method


class WatchedShape(Sequence[int]):
    """It acts as a tuple, but is none: Python reads a tuple's items without asking it."""

    def __init__(self, shape: Shape, on_length_read: Callable[[], None]) -> None:
        self._shape, self._on_length_read = shape, on_length_read

    def __len__(self) -> int:
        return len(self._shape)

    def __getitem__(self, key: SupportsIndex | slice) -> Any:
        found, axes = self._shape[key], range(len(self))
        if 0 in (axes[key] if isinstance(key, slice) else [axes[key]]):
            self._on_length_read()
        return found

    def __iter__(self) -> Iterator[int]:
        return iter(tuple(self[:]))

    def __reduce__(self) -> Any:
        return tuple, (self[:],)

    __class__: Any = property(lambda self: tuple)  # for isinstance
    __add__, __radd__ = _as_tuple(operator.add), _as_tuple(operator.add, reflected=True)
    __mul__ = __rmul__ = _as_tuple(operator.mul)
    __eq__: Any = _as_tuple(operator.eq)
    __lt__, __le__, __gt__, __ge__ = map(
        _as_tuple, (operator.lt, operator.le, operator.gt, operator.ge)
    )
    __hash__: Any = _as_tuple(hash)
    __repr__: Any = _as_tuple(repr)
