"""Checks the run-time values of a batched call."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from .._routines.record import RunTimeValue
from .._spec import Spec
from .arrays import Array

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
    if isinstance(number, bool) or not isinstance(number, accepted):
        raise TypeError(f"{start} must be {words}, not {number!r}.")
    if plain is int and abs(int(number)) >= _INT_LIMIT:
        raise ValueError(f"{start} must fit in 32 bits, but it is {number}.")
    return plain(number)


def checked(spec: Spec, named: Mapping[str, Any], inputs: Sequence[Array]) -> tuple[Any, ...]:
    """The values among a call's keywords, with defaults, as the kernel's arguments."""
    routine = spec.routine
    values = {value.name: _number(spec, value, named) for value in routine.values}

    def refusal(reason: str) -> ValueError:
        given = ", ".join(f"{v.name}={values[v.name]}" for v in routine.values if v.needed(spec))
        return ValueError(f"{routine.name} with {given}: {reason}.")

    for rule in routine.value_rules:
        if not rule.holds(spec, values):
            raise refusal(rule.message)
    for argument, array in zip((a for a in spec.arguments if a.is_read), inputs, strict=True):
        if (length := argument.operand.length) and array.form.shape:
            needed, found = length.of(values), array.form.shape[-1]
            if found < needed:
                raise refusal(f"{argument.name} needs {needed} elements, but it has {found}")
    return tuple(spec.dtype_of(v.element).type(values[v.name]) for v in routine.values)
