"""Descriptors: what `+` returns, its traits, and its batched call."""

from typing import Any

from .. import _operators
from .descriptor import Descriptor
from .result import Result

__all__ = ["Descriptor", "Result"]


def _unpickle(state: tuple[tuple[str, tuple[Any, ...]], ...]) -> Descriptor:
    """Pickles of release 0.1.0 name this function: it must keep its place and its argument."""
    return Descriptor(*(getattr(_operators, name)(*values) for name, values in state))
