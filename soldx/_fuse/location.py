"""Finds the user's own line behind whatever is being traced."""

import linecache
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import numpy as np

_LIBRARIES = (f"{Path(__file__).parents[1]}/", f"{Path(np.__file__).parent}/")


class Location(NamedTuple):
    file: str
    line: int

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{self.file}:{self.line}{f': {self.text}' if self.text else ''}"


def _is_users(frame: FrameType) -> bool:
    return not frame.f_code.co_filename.startswith(_LIBRARIES)


def user_location() -> Location | None:
    """The innermost line that is running outside soldx and NumPy."""
    for frame, line in traceback.walk_stack(sys._getframe(1)):
        if frame.f_code is run_traced.__code__:
            break  # the line that called the function says nothing about one of its values
        if _is_users(frame):
            return Location(frame.f_code.co_filename, line)
    return None


def run_traced(function: object, args: list[object], kwargs: dict[str, object]) -> object:
    """Calls `function`. If it raises, the message gains the user's line."""
    assert callable(function)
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
