"""What a descriptor's call returns."""

import functools
from collections import namedtuple
from collections.abc import Mapping
from typing import Any


class Result(tuple[Any, ...]):
    """A named tuple of the operands that a routine writes, with their names as its fields.

    >>> Result({"a": 1.5, "info": 0}).info
    0
    """

    __slots__ = ()
    _fields: tuple[str, ...]

    def __new__(cls, operands: Mapping[str, Any]) -> Any:
        return result_type(tuple(operands))._make(operands.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (dict(zip(self._fields, self, strict=True)),)


@functools.cache
def result_type(fields: tuple[str, ...]) -> Any:
    return type("Result", (namedtuple("Result", fields), Result), {"__slots__": ()})
