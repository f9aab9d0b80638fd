"""Lets a caller see the launches that a front end makes for it, so as to repeat them directly."""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Launch(NamedTuple):
    """`run` repeats it, given `passed` with an address in place of each array.

    The addresses may be those of other arrays of the same forms. `run` checks nothing, and keeps
    alive all else that its kernel reads.
    """

    run: Callable[[list[Any]], None]
    passed: Sequence[Any]  # NumPy or CuPy arrays, and values that are no arrays


# A front end appends each of its launches to this list, whenever there is one.
current: contextvars.ContextVar[list[Launch] | None] = contextvars.ContextVar("tape", default=None)
