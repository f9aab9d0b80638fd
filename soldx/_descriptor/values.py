"""Checks the run-time values of a batched call."""

import contextlib
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from .._arrays.forms import Shape
from .._call import kinds
from .._routines.record import RunTimeValue
from .._spec import Spec

_INT_LIMIT = 2**31
# For each kind of dtype: what a value may be, what it becomes, and how to say so.
_KINDS: dict[str, tuple[Any, type, str]] = {
    "i": (numbers.Integral, int, "an integer"),
    "f": (numbers.Real, float, "real"),
    "c": (numbers.Complex, complex, "a number"),
}


def _number(spec: Spec, value: RunTimeValue, named: Mapping[str, Any]) -> Any:
    start = f"{spec.routine.name}: {value.name}"
    if value.name not in named:
        if not value.needed(spec):
            return 0
        if value.default is None:
            raise TypeError(f"{start} is missing. Give it as a keyword: {value.doc}.")
        return value.default(spec)
    number, (accepted, plain, words) = named[value.name], _KINDS[spec.dtype_of(value.element).kind]
    if kinds.of_array(number) == kinds.TRACED:
        if plain is int:  # integers decide what is read
            raise TypeError(
                f"{start} must be known while tracing. Take it from an enclosing scope, since a "
                "number that is an argument is a run-time value."
            )
        return number
    if isinstance(number, bool) or not isinstance(number, accepted):
        hint = " Under jax.jit, make it static." * (kinds.of_array(number) == kinds.JAX)
        raise TypeError(f"{start} must be {words}, not {number!r}.{hint}")
    if plain is int and abs(int(number)) >= _INT_LIMIT:
        raise ValueError(f"{start} must fit in 32 bits, but it is {number}.")
    return plain(number)


def _refusal(spec: Spec, known: Mapping[str, Any], reason: str) -> ValueError:
    needed = (v.name for v in spec.routine.values if v.needed(spec) and v.name in known)
    given = ", ".join(f"{name}={known[name]}" for name in needed)
    return ValueError(f"{spec.routine.name} with {given}: {reason}.")


def checked(spec: Spec, named: Mapping[str, Any]) -> list[Any]:
    """The values among a call's keywords, with defaults. Each is Python's number, or is traced."""
    values = {value.name: _number(spec, value, named) for value in spec.routine.values}
    known: dict[str, Any] = {name: x for name, x in values.items() if isinstance(x, numbers.Number)}
    for rule in spec.routine.value_rules:
        with contextlib.suppress(KeyError):  # it reads one that is traced
            if not rule.holds(spec, known):
                raise _refusal(spec, known, rule.message)
    return list(values.values())


def check_lengths(spec: Spec, shapes: Sequence[Shape], given: Sequence[Any]) -> None:
    """`shapes` are those of one problem's inputs, and `given` holds the inputs and the values."""
    known = dict(zip((v.name for v in spec.routine.values), given[len(shapes) :], strict=True))
    for argument, shape in zip((a for a in spec.arguments if a.is_read), shapes, strict=True):
        if (length := argument.operand.length) and (needed := length.of(known)) > shape[-1]:
            reason = f"{argument.name} needs {needed} elements, but it has {shape[-1]}"
            raise _refusal(spec, known, reason)
