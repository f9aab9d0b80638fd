"""The exceptions, and help with their messages."""

import difflib
from collections.abc import Collection, Iterable

_FEW = 8  # choices, which keep their own order in a message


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
    likely = [choice for choice in choices if choice.startswith(f"{typed}_")] or nearest[:1]
    guess = f"Did you mean {listed(map(repr, likely))}? " if likely else ""
    shown = sorted(choices) if len(choices) > _FEW else choices
    return f"{guess}Choose from {listed(map(repr, shown))}."
