"""Finds the user's own line behind whatever is being traced."""

import contextlib
import functools
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

_TRACING = "soldx._fuse.trace.recording"


class Location(NamedTuple):
    file: str
    line: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}{f': {self.text}' if self.text else ''}"


@functools.cache
def is_users(module: object) -> bool:
    return str(module).partition(".")[0] not in ("soldx", "numpy", "scipy")


_stated: ContextVar[tuple[Location | None, ...]] = ContextVar("location", default=())


@contextlib.contextmanager
def located(location: Location | None) -> Iterator[None]:
    """For work that is done on behalf of a line that has already run."""
    token = _stated.set((location,))
    try:
        yield
    finally:
        _stated.reset(token)


def user_location() -> Location | None:
    """The innermost line that is running outside soldx, NumPy and SciPy."""
    if stated := _stated.get():
        return stated[0]
    frame: FrameType | None = sys._getframe(1)
    # The line that called the function says nothing about one of its values.
    while frame and (module := frame.f_globals.get("__name__")) != _TRACING:
        if is_users(module):
            return Location(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


def run_traced(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Calls `function`. If it raises, the message gains the user's line."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        lines = [
            Location(frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if is_users(frame.f_globals.get("__name__"))
        ]
        if lines and len(error.args) == 1 and str(error) == error.args[0]:
            error.args = (f"{error}\n  at {lines[-1]}",)
        elif lines:
            error.add_note(f"  at {lines[-1]}")
        raise
