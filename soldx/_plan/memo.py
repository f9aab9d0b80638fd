"""The one owner of all that was planned or prepared, which tuning makes stale."""

import functools
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar, cast

_Value = TypeVar("_Value")
_Function = TypeVar("_Function", bound=Callable[..., Any])

_memos: "weakref.WeakSet[Memo[Any]]" = weakref.WeakSet()
_functions: list[Any] = []


class Memo(Generic[_Value]):
    """A bounded store for one object, which goes when that object does."""

    def __init__(self, most: int = 256) -> None:
        self._most = most
        self._values: dict[Hashable, _Value] = {}
        self.get = self._values.get
        _memos.add(self)

    def keep(self, key: Hashable, value: _Value) -> _Value:
        if len(self._values) >= self._most:
            self._values.clear()
        return self._values.setdefault(key, value)


def remembered(most: int) -> Callable[[_Function], _Function]:
    """`functools.lru_cache`, for a function whose value depends on the planner's choices."""

    def decorate(function: _Function) -> _Function:
        _functions.append(functools.lru_cache(most)(function))
        return cast(_Function, _functions[-1])

    return decorate


def forget() -> None:
    """The saved results are read again, and everything is planned anew when it is next needed."""
    for function in _functions:
        function.cache_clear()
    for memo in list(_memos):
        memo._values.clear()
