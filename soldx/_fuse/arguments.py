"""Takes a call's arguments apart into values, which are arrays and numbers, and all the rest.

A *record* is a dict or a named tuple, or a tuple or list of records. Within one, tuples and lists
hold separate arrays. Its *leaves* are values, or are static, as whole arguments are.
"""

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._call import kinds

_ALWAYS_STATIC = str, bool, type(None)
SPECIAL = *_ALWAYS_STATIC, dict, tuple, list  # an argument of any other type may be a plain value


def _identity(value: Any) -> tuple[type, Any]:
    """Unlike ==, it tells 1 from 1.0 and True, and 0.0 from -0.0, and finds NaN equal to itself."""
    if isinstance(value, float | complex | np.inexact):
        return type(value), repr(value)
    if isinstance(value, tuple | frozenset):
        return type(value), (tuple if isinstance(value, tuple) else frozenset)(
            map(_identity, value)
        )
    if dataclasses.is_dataclass(value) and type(value).__eq__ is not object.__eq__:
        fields = (field.name for field in dataclasses.fields(value) if field.compare)
        return type(value), tuple(_identity(getattr(value, name)) for name in fields)
    return type(value), value


class Static:
    """A value for which the function is traced anew."""

    def __init__(self, value: Hashable) -> None:
        self.value, self._identity = value, _identity(value)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._identity == other._identity


class Record(NamedTuple):
    kind: Any  # its type
    keys: tuple[Static, ...]  # of a dict
    parts: tuple["Pattern", ...]


Pattern = Record | Static | None  # None stands for a value


class Leaf(NamedTuple):
    argument: str
    label: str  # such as params['noise']
    static: Static | None


def _is_record(value: Any) -> bool:
    if isinstance(value, dict) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return True
    return isinstance(value, (tuple, list)) and len(value) > 0 and _is_record(value[0])


def _pattern(value: Any, values: list[Any], is_within: bool) -> Pattern:
    """It adds to `values`."""
    if isinstance(value, _ALWAYS_STATIC):
        return Static(value)
    if isinstance(value, dict):
        parts = tuple([_pattern(part, values, True) for part in value.values()])
        return Record(dict, tuple([Static(key) for key in value]), parts)
    if isinstance(value, (tuple, list)) and (is_within or _is_record(value)):
        return Record(type(value), (), tuple([_pattern(part, values, True) for part in value]))
    values.append(value)
    return None


def _named_static(function: str, name: str, value: Any) -> Static:
    if not kinds.is_array(value):
        try:
            hash(value)
        except TypeError:
            pass
        else:
            return Static(value)
    raise TypeError(
        f"{function}: {name} is static, so it must be a hashable Python value, which this "
        f"{type(value).__name__} is not. Give a tuple for a list, and name an array in shared=. "
        "A fused function that passes it on must name it in its own static= too."
    )


def _leaves(argument: str, label: str, pattern: Pattern) -> Iterator[Leaf]:
    if not isinstance(pattern, Record):
        yield Leaf(argument, label, pattern)
        return
    steps = [f".{name}" for name in getattr(pattern.kind, "_fields", ())]
    steps += [f"[{key.value!r}]" for key in pattern.keys]
    for step, part in zip(
        steps or map("[{}]".format, itertools.count()), pattern.parts, strict=False
    ):
        yield from _leaves(argument, label + step, part)


def _rebuilt(pattern: Pattern, leaves: Iterator[Any]) -> Any:
    if not isinstance(pattern, Record):
        return next(leaves)
    parts = [_rebuilt(part, leaves) for part in pattern.parts]
    if pattern.kind is dict:
        return {key.value: part for key, part in zip(pattern.keys, parts, strict=True)}
    return getattr(pattern.kind, "_make", pattern.kind)(parts)


class Arguments(NamedTuple):
    """All about a call's arguments but its values."""

    names: tuple[str, ...]
    positional: int  # how many go by position
    patterns: tuple[Pattern, ...]

    def parted(
        self, function: str, given: Sequence[Any], static: Sequence[str]
    ) -> tuple["Arguments", list[Any]]:
        """Those of a call with these names, and its values. `static` names whole arguments."""
        values: list[Any] = []
        patterns = [
            _named_static(function, name, x) if name in static else _pattern(x, values, False)
            for name, x in zip(self.names, given, strict=True)
        ]
        return Arguments(self.names, self.positional, tuple(patterns)), values

    @property
    def leaves(self) -> list[Leaf]:
        pairs = zip(self.names, self.patterns, strict=True)
        return [leaf for name, pattern in pairs for leaf in _leaves(name, name, pattern)]

    def joined(self, values: Sequence[Any], wrap: Callable[[Any], Any] = lambda x: x) -> list[Any]:
        """One for each leaf."""
        rest = iter(values)
        return [wrap(leaf.static.value) if leaf.static else next(rest) for leaf in self.leaves]

    def arranged(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """As the function takes them, by position and by name."""
        rest, count = iter(leaves), self.positional
        given = [_rebuilt(pattern, rest) for pattern in self.patterns]
        return given[:count], dict(zip(self.names[count:], given[count:], strict=True))
