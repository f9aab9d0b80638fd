"""The exceptions, and help with their messages."""

import difflib
from collections.abc import Collection, Iterable


class DescriptorError(ValueError):
    """An operator has a bad value, or a descriptor cannot do what was asked of it."""


class MissingTraitError(DescriptorError, AttributeError):
    """A descriptor lacks a trait. Being an AttributeError too, it keeps `hasattr` working."""


class BackendError(RuntimeError):
    """A backend is not available here. The message says what to install."""


class CompileError(RuntimeError):
    """A compiler rejected a kernel. The message holds its log."""


class LaunchError(RuntimeError):
    """A kernel misbehaved on the CPU, for example at a divergent barrier."""


def listed(words: Iterable[object], last: str = "or") -> str:
    """'a, b or c'"""
    *others, final = map(str, words)
    return f"{', '.join(others)} {last} {final}" if others else final


def suggestion(word: object, choices: Collection[str]) -> str:
    """A sentence with the nearest spelling, if one is near, and a sentence with the choices."""
    typed = str(word).lower()
    nearest = difflib.get_close_matches(typed, choices, n=8, cutoff=0.5)
    nearest.sort(key=lambda choice: sorted(choice) != sorted(typed))  # swapped letters come first
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Choose from {listed(map(repr, choices))}."
