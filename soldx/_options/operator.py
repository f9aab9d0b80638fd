"""What all operators share, and the checks of their values."""

import contextlib
import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from .._errors import DescriptorError, suggestion

if TYPE_CHECKING:
    from .._descriptor import Descriptor

MAX_DIMENSION = 65536


def whole_number(value: Any) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise ValueError(f"{value!r} is not an integer.")
    return operator.index(value)


def between(least: int, most: int) -> BeforeValidator:
    def check(value: Any) -> int:
        if not least <= (number := whole_number(value)) <= most:
            raise ValueError(f"{number} is out of range. Give a value from {least} to {most:,}.")
        return number

    return BeforeValidator(check)


def spelt(value: Any, words: tuple[str, ...], aliases: Mapping[str, str]) -> str:
    word = value.strip().lower() if isinstance(value, str) else ""
    word = aliases.get(word, word)
    if word not in words:
        raise ValueError(f"{value!r} is not known. {suggestion(value, words)}")
    return word


def one_of(words: Any, **aliases: str) -> BeforeValidator:
    """Accepts the words of a Literal type, in any letter case."""
    return BeforeValidator(lambda value: spelt(value, get_args(words), aliases))


class Operator(BaseModel):
    """One fact about a problem or about how it runs. Join operators with `+`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first.get("ctx", {}).get("error", first["msg"])
            field = f" {first['loc'][0]}:" if first["loc"] and len(fields) > 1 else ""
            raise DescriptorError(f"{type(self).__name__}:{field} {reason}") from None

    def __add__(self, other: "Operator | Descriptor") -> "Descriptor":
        from .._descriptor import Descriptor

        return Descriptor(self).__add__(other)

    def __reduce__(self) -> tuple[Any, ...]:
        """Its arguments, so that a pickle outlives changes to pydantic's state."""
        return type(self), tuple(self._written())

    def _written(self) -> list[object]:
        """The arguments, less those at the end that could be left out."""
        values = [value for _, value in self]
        with contextlib.suppress(DescriptorError):  # fewer may be no valid operator
            while len(values) > 1 and type(self)(*values[:-1]) == self:
                values.pop()
        return values

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._written()))})"

    __str__ = __repr__
