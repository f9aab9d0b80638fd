"""Locks that a forked child can use, although it lacks the threads that held them."""

import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Generic, Self, TypeVar, overload

T = TypeVar("T")


def in_child(renew: Callable[[], object]) -> None:
    """Has each forked child call `renew` first."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=renew)


class Lock:
    """A re-entrant lock for `with`. A child finds it free, unless the forking thread holds it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _locks.add(self)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def _free_if_orphaned(self) -> None:
        if self._lock.acquire(blocking=False):
            self._lock.release()
        else:
            self._lock = threading.RLock()


_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()
_postponing: dict[object, int] = {}  # the thread of each block that a fork must wait for
_changed = threading.Condition()


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """A fork by another thread waits for the block to end.

    This is for code that holds locks which are not ours to renew, such as an import's or NVRTC's.
    """
    block = object()
    try:
        with _changed:
            _postponing[block] = threading.get_ident()
        yield
    finally:
        with _changed:
            _postponing.pop(block, None)
            _changed.notify_all()


def _before_fork() -> None:
    _changed.acquire()
    _changed.wait_for(lambda: set(_postponing.values()) <= {threading.get_ident()})


def _renew() -> None:
    global _changed
    _changed = threading.Condition()
    for lock in list(_locks):
        lock._free_if_orphaned()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _changed.release(), after_in_child=_renew
    )


class cached_property(Generic[T]):
    """As in functools, where before Python 3.12 it holds a lock that a child would wait for."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> T: ...
    def __get__(self, instance: object, owner: type) -> T | Self:
        if instance is None:
            return self
        value: T = vars(instance).setdefault(self._name, self._compute(instance))
        return value
