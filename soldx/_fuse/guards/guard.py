"""Tells, quickly enough for every call, whether some values are still what they were."""

import functools
import operator
import pickle
from collections.abc import Callable
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from .stand_in import StandIn

_EQUAL_BY_VALUE = frozenset((int, str, bytes, range, MethodType, BuiltinMethodType))
_COPIED_BYTES = 4096  # a larger array is compared where it lies


def _is_same(new: Any, old: Any) -> bool:
    """Whether no code could tell them apart. What is mutable must be the very same object."""
    if new is old or (kind := type(old)) is not type(new):
        return new is old or (StandIn in (kind, type(new)) and (new == old) is True)
    if kind is tuple:
        return len(new) == len(old) and (
            all(map(operator.is_, new, old)) or all(map(_is_same, new, old))
        )
    if kind is float or kind is complex:  # -0.0 equals 0.0, and NaN does not equal itself
        return (kind is float and new == old != 0) or repr(new) == repr(old)
    if isinstance(old, np.number):
        return bool(new.tobytes() == old.tobytes())
    return kind in _EQUAL_BY_VALUE and bool(new == old)


def _is_unchanged(array: Any, shape: tuple[int, ...], dtype: Any, saved: bytearray) -> bool:
    if array.shape != shape or array.dtype is not dtype:
        return False
    if len(saved) > _COPIED_BYTES and array.flags.forc:
        return saved == np.asarray(array).ravel("A").view(np.uint8).data
    return bool(saved == array.tobytes("A"))


class Guard:
    def __init__(self) -> None:
        self._checks: list[tuple[Callable[[], Any], Any, str]] = []

    def watch(self, label: str, read: Callable[..., Any], *arguments: Any) -> Any:
        """Notes what `read(*arguments)` gives, and returns it.

        It is None if that raises or differs every time, and then nothing is noted.
        """
        read = functools.partial(read, *arguments)
        try:
            if not _is_same(value := read(), read()):
                return None
        except Exception:
            return None
        self._checks.append((read, value, label))
        return value

    def watch_elements(self, label: str, array: Any) -> None:
        """Of an array of any library."""
        if type(array) not in (np.ndarray, np.memmap, np.matrix) or array.dtype.hasobject:
            self.watch(label, pickle.dumps, array)
            return
        saved = bytearray(array.tobytes("A"))
        self.watch(label, _is_unchanged, array, array.shape, array.dtype, saved)

    def changed(self) -> str | None:
        """The label of the first value that has."""
        for read, value, label in self._checks:
            try:
                if (now := read()) is not value and not _is_same(now, value):
                    return label
            except Exception:
                return label
        return None
