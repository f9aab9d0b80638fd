"""What the tuner needs of anything that it tunes."""

import abc
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from .._arrays.forms import Form
from .._plan import saved
from .._plan.launches import Launches

HOPELESS = 6  # times the best estimate


class Candidate(Protocol):
    @property
    def label(self) -> str:
        """It is unique among the candidates of one tunable, and is what is saved."""

    @property
    def recipe(self) -> str:
        """The part of the label that does not depend on the block's shape."""


class Checked(NamedTuple):
    """A result, and how it is compared with the reference's."""

    name: str
    form: Form  # with one batch axis
    tolerance: float  # beside the problem's largest element
    replaces: int | None = None  # the sample that it overwrites
    has_free_signs: bool = False
    corner: int | None = None  # if given, only so many of its rows and columns are determined
    is_delivered: bool = True  # or else it is left holding rubbish
    has_free_order: bool = False


class Tunable(abc.ABC):
    """Launches take the samples, and then the results."""

    name: str
    key: saved.Key
    batch: int  # problems that are timed at once
    distinct: int  # the first so many are repeated to fill the batch
    results: Sequence[Checked]
    # Bytes of local memory. A few spilt registers can be the price of another resident block.
    tolerable_spills: float = 128

    @abc.abstractmethod
    def candidates(self) -> Sequence[Candidate]: ...

    @abc.abstractmethod
    def in_force(self) -> Candidate: ...

    @abc.abstractmethod
    def promising(self, count: int) -> Iterable[Candidate]:
        """About `count` recipes, each in its most promising shape."""

    @abc.abstractmethod
    def launches(self, candidate: Any) -> Launches: ...

    @abc.abstractmethod
    def reference(self) -> Launches:
        """Trusted ones, for the distinct problems."""

    @abc.abstractmethod
    def samples(self, arrays: Any) -> list[Any]:
        """A call's values: numbers, and arrays of that library."""
