"""Pickles of results from release 0.1.0 name this function: it must keep its place."""

import sys
from typing import Any


def _make_result(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return sys.modules["soldx"].Result(dict(zip(fields, values, strict=True)))
