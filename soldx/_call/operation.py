"""What a front end offers, so that any library's arrays can be given to it.

A descriptor, a fused function and a function of `soldx.linalg` each make an `Operation` of their
options, and hand it to `bind` with their *values*: arrays, and numbers that are passed at run time.
"""

import abc
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._arrays.forms import Shape
from .._errors import listed
from .._plan.launches import Launch, Place, Target
from .._plan.memo import Memo

NUMBER_TYPES: frozenset[type] = frozenset(
    {bool, int, float, complex, *(np.dtype(code).type for code in "?bBhHiIlLqQefdgFDG")}
)


class ArrayKind(NamedTuple):
    shape: Shape  # of one problem
    dtype: np.dtype[Any]
    is_shared: bool = False  # it has no batch axes, and its length may vary at run time
    is_weak: bool = False  # it holds a number that was Python's

    @property
    def ndim(self) -> int:
        return len(self.shape)


class NumberKind(NamedTuple):
    dtype: np.dtype[Any]
    is_weak: bool  # it is Python's, and takes the precision of the arrays that it meets


Kind = ArrayKind | NumberKind


class Parameter(NamedTuple):
    name: str
    takes_numbers: bool = False  # if not, a number is an array without axes
    takes_tables: bool = False  # a list of arrays is used where it lies, and is not stacked
    follows: bool = False  # a host array joins the others on their GPU, as plain data always does
    advice: str = ""  # ends the message for batch axes that do not broadcast


class Output(NamedTuple):
    name: str  # for messages, such as '.info' or '[1]'
    shape: Shape  # of one problem
    dtype: np.dtype[Any]
    replaces: int | None = None  # the value that it may overwrite
    lies_like: int | None = None  # the value whose order of rows and columns a new one takes
    shaped_like: int | None = None  # the value whose batch axes it has, if not the whole batch's

    def whole_shape(self, values: Sequence[Any], batch: Shape) -> Shape:
        """Given the values, or what has their shapes."""
        if self.shaped_like is None:
            return *batch, *self.shape
        return tuple(values[self.shaped_like].shape)


class Options(NamedTuple):
    """How a call is made, whatever it computes."""

    out: Any = None
    overwrite: bool = False
    stream: Any = None
    backend: str | None = None


class Computation(abc.ABC):
    """An operation, for values of known kinds."""

    outputs: Sequence[Output]
    # If not empty, the last output is no result but a status, for which the call waits: it is
    # not zero for a problem that failed. This says how to do without, for a graph that captures.
    waiting_advice = ""
    undefined = ""  # why a gradient may be NaN for finite values, if the caller wants to be told
    # Takes a call's values, and refuses numbers that do not suit the arrays.
    check_numbers: Callable[[Sequence[Any]], None] | None = None

    @property
    def results(self) -> Sequence[Output]:
        return self.outputs[:-1] if self.waiting_advice else self.outputs

    @abc.abstractmethod
    def launches(
        self, places: Sequence[Place | None], batch: Shape, target: Target
    ) -> list[Launch]:
        """`places` are the values', with None for a number, and then the outputs'.

        An output that overwrites a value has the same place. The batch is empty only if an output
        is shaped like a value.
        """

    def unchecked(self, name: str) -> "Computation":
        """The same with no status, where nothing can wait: a failed problem's results show it."""
        if self.waiting_advice:
            raise TypeError(
                f"{name} waits to learn whether a problem failed, which it cannot do under JAX's "
                f"transforms or in a CUDA graph. {self.waiting_advice}"
            )
        return self

    def digest(self) -> str:
        """Tells apart, in any process, what one stored operation may compute for the same kinds."""
        return ""

    def report(self, statuses: np.ndarray[Any, Any]) -> None:
        """Raises or warns, given statuses that are not all zero."""
        raise NotImplementedError

    def derivative(self, wanted: tuple[int, ...]) -> "Derivative":
        """By the values in these positions, which are floating arrays."""
        raise NotImplementedError

    def packaged(self, results: list[Any]) -> Any:
        """What the call returns."""
        return results

    def unpacked(self, out: Any) -> list[Any]:
        """Undoes `packaged`, and refuses what that could not have returned."""
        return list(out)


class Operation(Protocol):
    """It can be hashed, and pickled for a worker that runs the same release."""

    @property
    def name(self) -> str: ...
    @property
    def parameters(self) -> Sequence[Parameter]: ...
    @property
    def memo(self) -> Memo[Any]:
        """Where calls keep what they prepared."""

    @property
    def stored(self) -> "Callable[[], Stored] | None":
        """None for a derivative, which is found through what it derives from."""

    def __hash__(self) -> int: ...

    def batch_axes(self, shapes: Sequence[Shape]) -> Sequence[int | None]:
        """How many leading axes of each value are the batch, or None for one that is shared.

        A number's shape is (). A batch's extents may be symbolic or unknown.
        """

    def computation(self, kinds: tuple[Kind, ...]) -> Computation: ...


class Derivative(NamedTuple):
    """Its operations know how many axes one problem has in each value, and take any others."""

    # If not None, it is to run in place of the operation. Further outputs follow its results.
    forward: Operation | None
    # The outputs that a pullback needs. A second derivative goes through them too.
    saved: tuple[int, ...]
    # For the positions of the outputs that have a gradient: an operation from the values, the saved
    # outputs and those gradients to the wanted values' gradients, each summed to its value's shape.
    pullback: Callable[[tuple[int, ...]], Operation]


class Stored(NamedTuple):
    """A key of RESTORERS or FINDERS, and what that needs, as JSON can hold it."""

    function: str
    options: Mapping[str, Any]


# For each function of soldx.linalg: from its values and options by name, the operation and
# its values in order.
RESTORERS: dict[str, Callable[[Mapping[str, Any]], tuple[Any, list[Any]]]] = {}
# For descriptors and for fused functions: from the options, the operations that they may mean.
FINDERS: dict[str, Callable[[Mapping[str, Any]], Iterable[Any]]] = {}


class Signature(NamedTuple):
    """An operation, for values of known shapes and dtypes."""

    computation: Computation
    batch_axes: list[int]  # of each value
    batch: Shape


def broadcast(operation: Operation, batches: Sequence[Shape]) -> Shape:
    """As NumPy does. It only compares extents, so that they may be symbolic, or NaN if unknown."""
    common = []
    for extents in itertools.zip_longest(*map(reversed, batches), fillvalue=1):
        first, *others = [extent for extent in extents if extent != 1] or [1]
        if any(other < first or other > first for other in others):
            pairs = zip(operation.parameters, batches, strict=True)
            each = listed((f"{p.name} has {batch}" for p, batch in pairs if batch), "and")
            hint = next((p.advice for p in operation.parameters if p.advice), "")
            raise ValueError(f"{operation.name}: the batch axes do not broadcast: {each}.{hint}")
        common.append(first)
    return tuple(reversed(common))


def kinds_of(
    operation: Operation, values: Sequence[Any], tables: Collection[int] = ()
) -> tuple[list[Kind], list[Shape]]:
    """Each value's kind and batch axes. See `signature`."""
    shapes = [() if isinstance(value, type) else tuple(value.shape) for value in values]
    counts = list(operation.batch_axes(shapes))
    for at in tables:
        if counts[at] is None:
            name = operation.parameters[at].name
            raise TypeError(f"{operation.name}: {name} is shared, so it must be one array.")
        counts[at] = 1
    kinds: list[Kind] = []
    for value, shape, count in zip(values, shapes, counts, strict=True):
        if isinstance(value, type):
            kinds.append(NumberKind(np.dtype(value), is_weak=not issubclass(value, np.generic)))
        elif any(extent != extent for extent in shape[count:]):  # NaN
            raise ValueError(
                f"{operation.name}: a problem's shape is unknown. Use .compute_chunk_sizes()."
            )
        else:
            kinds.append(ArrayKind(tuple(map(int, shape[count:])), value.dtype, count is None))
    return kinds, [shape[: count or 0] for shape, count in zip(shapes, counts, strict=True)]


def signature(
    operation: Operation, values: Sequence[Any], tables: Collection[int] = ()
) -> Signature:
    """Each value is the type of a number, or has a `shape` and a NumPy `dtype`.

    `tables` are the positions of batches of separate arrays, each of which is one problem.
    """
    kinds, batches = kinds_of(operation, values, tables)
    batch = broadcast(operation, batches)
    return Signature(operation.computation(tuple(kinds)), list(map(len, batches)), batch)
