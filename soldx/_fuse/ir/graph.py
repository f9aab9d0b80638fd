"""The typed graph of one problem. A node says what a value is, never where or when it is made."""

import itertools
import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..._spec import Argument, Spec
from . import limits
from .location import Location, user_location

DType = np.dtype[Any]
Shape = tuple[int, ...]

BOOL, INDEX = np.dtype(np.bool_), np.dtype(np.int64)
MAX_ELEMENTS = 2**31 - 1  # a kernel indexes one problem's values with an int

next_number = itertools.count().__next__


class Risk(NamedTuple):
    """A way in which a problem can fail at run time."""

    error: type[Exception]
    reason: str
    location: Location | None


@dataclass(eq=False)
class Scope:
    """A function's body, or a loop's."""

    depth: int = 0
    faults: list["Node"] = field(default_factory=list)  # each is whether the problem has failed
    risks: dict[Risk, None] = field(default_factory=dict)  # of a function, its loops included

    def __reduce__(self) -> Any:
        """The faults matter only while it is traced."""
        return Scope, (self.depth,)


ANYWHERE = Scope(-1)  # of what depends on no argument


@dataclass(eq=False, kw_only=True, repr=False)
class Node:
    shape: Shape
    dtype: DType
    args: tuple["Node", ...] = ()
    is_weak: bool = False  # it promotes as a Python number does
    # Its dtype owes nothing to the arrays that the function was called with.
    is_typed_by_constants: bool = True
    # The outermost that has its arguments, so that what a loop does not change is made once.
    scope: Scope = ANYWHERE
    number: int = field(default_factory=next_number)  # larger than its arguments'
    location: Location | None = field(default_factory=user_location)

    def __post_init__(self) -> None:
        if isinstance(self, (Reduce, Product, Call, Loop)):
            limits.count(limits.PASSES)
        if self.args:
            limits.count(limits.OPERATIONS)
            self.scope = max((arg.scope for arg in self.args), key=lambda scope: scope.depth)
            self.is_typed_by_constants = all(
                arg.is_typed_by_constants or arg.dtype == BOOL for arg in self.args
            )
            if self.size > MAX_ELEMENTS:
                raise ValueError(f"a value of shape {self.shape} is too large for one problem.")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False, kw_only=True, repr=False)
class Input(Node):
    """An array in global memory: an argument, or else the large constant `captured`."""

    name: str
    is_shared: bool
    captured: np.ndarray[Any, Any] | None = None


@dataclass(eq=False, kw_only=True, repr=False)
class Number(Node):
    """An argument that is passed by value."""

    name: str


@dataclass(eq=False, kw_only=True, repr=False)
class Length(Node):
    """Of the first axis of a shared array, at run time."""

    of: Input


@dataclass(eq=False, kw_only=True, repr=False)
class Constant(Node):
    """A scalar, or a small table of finite reals."""

    value: np.ndarray[Any, Any]


@dataclass(eq=False, kw_only=True, repr=False)
class Positions(Node):
    """The vector 0, 1, 2, ..."""


@dataclass(eq=False, kw_only=True, repr=False)
class Elementwise(Node):
    """Each argument is a scalar, or has this shape."""

    operation: str


Coordinate = tuple[int, tuple[tuple[int, int], ...]]  # an offset, and pairs of axis and step


@dataclass(eq=False, kw_only=True, repr=False)
class Remap(Node):
    """A slice, transpose, diagonal or broadcast: each coordinate of the argument is affine."""

    coordinates: tuple[Coordinate, ...]


@dataclass(eq=False, kw_only=True, repr=False)
class Reshape(Node):
    """The same elements in C order."""


@dataclass(eq=False, kw_only=True, repr=False)
class Concatenate(Node):
    axis: int


@dataclass(eq=False, kw_only=True, repr=False)
class Gather(Node):
    """Of `table, valid, *indices`: table[indices] where valid, and else zero with nothing read.

    `valid` and the indices have one shape, and the indices are in range wherever `valid` holds.
    """


@dataclass(eq=False, kw_only=True, repr=False)
class Scatter(Node):
    """Of `table, valid, values, *indices`: the table, with values put in table[indices] where
    valid, one index after another in C order. The shapes and ranges are those of a Gather."""

    operation: str  # "set", or the ufunc that joins an element and its value
    is_unique: bool = False  # no valid index repeats


@dataclass(eq=False, kw_only=True, repr=False)
class Reduce(Node):
    """Over the argument's last axis, which is not empty."""

    operation: str


@dataclass(eq=False, kw_only=True, repr=False)
class Product(Node):
    """Of two matrices of this dtype, neither of them empty."""


@dataclass(eq=False, kw_only=True, repr=False)
class Call(Node):
    """A routine. Its arguments are the operands that it reads, its run-time values, and then
    `wanted` if it has that."""

    spec: Spec
    odds: float = 1  # a guess at the share of the problems that want it

    @property
    def inputs(self) -> list[tuple[Argument, Node]]:
        return list(zip((a for a in self.spec.arguments if a.is_read), self.args, strict=False))

    @property
    def values(self) -> tuple[Node, ...]:
        return self.args[len(self.inputs) :][: len(self.spec.routine.values)]

    @property
    def wanted(self) -> Node | None:
        """A boolean. Where it is false the routine may be skipped, and its results are rubbish."""
        return self.args[-1] if self.odds < 1 else None


class Function(Protocol):
    """One that has a derivative of its own. Equal ones compute the same."""

    @property
    def results(self) -> Sequence[tuple[Shape, DType]]: ...
    @property
    def chooses(self) -> bool:
        """Whether its results hold an arbitrary choice, such as a sign, not to be made twice."""

    @property
    def spectrum(self) -> int | None:
        """Which result holds eigenvalues or singular values. Any others are then their vectors."""

    def evaluate(self, operands: Sequence[Node], is_differentiated: bool) -> Sequence[Node]: ...
    def pullback(
        self, operands: Sequence[Node], results: Sequence[Node], incoming: Sequence[Node | None]
    ) -> Sequence[Node | None]: ...


@dataclass(eq=False, kw_only=True, repr=False)
class Apply(Node):
    """A function that stays whole until all derivatives are taken, so no plan sees it.

    Its arguments are its operands, and then its results if they were saved.
    """

    function: Function
    is_saved: bool = False
    is_differentiated: bool = False

    @property
    def operands(self) -> tuple[Node, ...]:
        return self.args[: len(self.args) - len(self.function.results) * self.is_saved]

    def results(self) -> list[Node]:
        return [
            Result(shape=shape, dtype=dtype, args=(self,), position=at)
            for at, (shape, dtype) in enumerate(self.function.results)
        ]


@dataclass(eq=False, kw_only=True, repr=False)
class Variable(Node):
    """A loop's counter or a part of its state, as the body sees it."""


@dataclass(eq=False, kw_only=True, repr=False)
class Keep(Node):
    """Of `value, valid, row`: an array in which each valid pass of a loop sets one row, which is
    in range. Only the loop's Result shows it, and a row that no pass has set holds rubbish."""


@dataclass(eq=False, kw_only=True, repr=False)
class Loop(Node):
    """Its arguments are the count, the initial state, and what the body takes from outside."""

    body: Scope
    counter: Variable
    state: tuple[Variable, ...]
    updates: tuple[Node, ...]
    stop: Variable | None  # the part of the state that ends the loop early
    kept: tuple[Node, ...] = ()  # each is a Keep

    @property
    def ends(self) -> tuple[Node, ...]:
        """All that a pass makes."""
        return *self.updates, *self.kept

    @property
    def count(self) -> Node:
        return self.args[0]

    @property
    def initial(self) -> tuple[Node, ...]:
        return self.args[1 : 1 + len(self.state)]


@dataclass(eq=False, kw_only=True, repr=False)
class Result(Node):
    """Of a function; of a call, by position among its spec's arguments; or of a loop, by position
    in its state and then among what it keeps."""

    position: int


def _dependencies(node: Node) -> Iterator[Node]:
    yield from node.args
    if isinstance(node, Loop):
        yield from (node.counter, *node.state, *node.ends)
    if isinstance(node, Length):
        yield node.of


def reachable(
    roots: Iterable[Node], depth: int = ANYWHERE.depth, ends: Container[Node] = ()
) -> list[Node]:
    """All that `roots` need, in the order made. It does not look behind `ends`, or behind nodes
    outside `depth`."""
    found = set(pending := list(roots))
    while pending:
        if (node := pending.pop()).scope.depth >= depth and node not in ends:
            pending += (new := set(_dependencies(node)) - found)
            found |= new
    return sorted(found, key=lambda node: node.number)


def taken_from_outside(updates: Iterable[Node], body: Scope) -> list[Node]:
    """The last of a loop's arguments."""
    return [node for node in reachable(updates, body.depth) if node.scope.depth < body.depth]
