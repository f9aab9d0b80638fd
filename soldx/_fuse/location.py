"""Finds the user's own line behind whatever is being traced."""

import linecache
import sys
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple


class Location(NamedTuple):
    file: str
    line: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}{f': {self.text}' if self.text else ''}"


def _is_users(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] not in ("soldx", "numpy")


def user_location() -> Location | None:
    """The innermost line that is running outside soldx and NumPy."""
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        if frame.f_globals.get("__name__") == f"{__package__}.tracing":
            break  # the line that called the function says nothing about one of its values
        if _is_users(frame):
            return Location(frame.f_code.co_filename, line)
    return None


def run_traced(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Calls `function`. If it raises, the message gains the user's line."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        lines = [
            Location(frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if _is_users(frame)
        ]
        if lines and len(error.args) == 1 and str(error) == error.args[0]:
            error.args = (f"{error}\n  at {lines[-1]}",)
        elif lines:
            error.add_note(f"  at {lines[-1]}")
        raise
