"""An operation as one step of another library's program, which may map or differentiate it."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.forms import Shape
from .._plan.memo import Memo
from .operation import ArrayKind, Computation, Derivative, Kind, Operation, broadcast, kinds_of

Positions = tuple[int, ...]


class Typed(NamedTuple):
    """An array without its values. The extents of its batch may be symbolic."""

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]
    is_weak: bool = False


class Origin(NamedTuple):
    """How an operation is derived from an earlier step."""

    parent: "Staged"
    wanted: Positions
    given: Positions | None  # for a pullback. None for the same results, with residuals.

    def operation(self) -> Operation:
        derivative = self.parent.derivative(self.wanted)
        found = derivative.forward if self.given is None else derivative.pullback(self.given)
        assert found is not None
        return found


class _Plain(Computation):
    """Its results are a list of new arrays, whose strides owe nothing to the values'."""

    def __init__(self, original: Computation) -> None:
        self.outputs = [each._replace(replaces=None, lies_like=None) for each in original.outputs]
        self.waiting_advice, self.check_numbers = original.waiting_advice, original.check_numbers
        self._original = original

    def launches(self, *arguments: Any) -> Any:
        return self._original.launches(*arguments)

    def report(self, statuses: np.ndarray[Any, Any]) -> None:
        self._original.report(statuses)


class Staged:
    """An operation whose problems have known kinds. It takes any number of batch axes.

    Get one from `stage`, which gives the same one for the same kinds.
    """

    stored = None

    def __init__(
        self, operation: Operation, kinds: tuple[Kind, ...], may_wait: bool, origin: Origin | None
    ) -> None:
        self.operation, self.kinds, self.may_wait, self.origin = operation, kinds, may_wait, origin
        self.name, self.parameters = operation.name, operation.parameters
        self.memo: Memo[Any] = Memo()
        self.numbers = [at for at, kind in enumerate(kinds) if not isinstance(kind, ArrayKind)]
        original = operation.computation(kinds)
        self.original = original if may_wait else original.unchecked(self.name)
        self._plain = _Plain(self.original)
        is_forward = origin is not None and origin.given is None
        self.undefined: str = (origin.parent if origin and is_forward else self.original).undefined

    def __repr__(self) -> str:
        return self.name

    def batch_axes(self, shapes: Sequence[Shape]) -> list[int | None]:
        return [
            (None if kind.is_shared else len(shape) - kind.ndim)
            if isinstance(kind, ArrayKind)
            else 0
            for kind, shape in zip(self.kinds, shapes, strict=True)
        ]

    def computation(self, kinds: tuple[Kind, ...]) -> Computation:
        return self._plain

    def outputs(self, values: Sequence[Any]) -> list[Typed]:
        """The results, and then any status."""
        shapes = [tuple(getattr(value, "shape", ())) for value in values]
        pairs = zip(shapes, self.batch_axes(shapes), strict=True)
        batch = broadcast(self, [shape[: count or 0] for shape, count in pairs])
        return [Typed(x.whole_shape(values, batch), x.dtype) for x in self.original.outputs]

    def check(self, values: Sequence[Any]) -> None:
        """For the values of a stored call, which may be any: a `Typed` stands for an array."""
        kinds = [kind._replace(is_weak=False) for kind in self.kinds]
        found, _ = kinds_of(self, [x if isinstance(x, Typed) else type(x) for x in values])
        if [kind._replace(is_weak=False) for kind in found] != kinds:
            raise TypeError(f"{self.name} was stored for problems {kinds}, but got {found}.")

    def packaged(self, results: Sequence[Any]) -> Any:
        """What the caller gets, who never sees residuals."""
        return self.original.packaged(list(results[: len(self.original.results)]))

    def unchecked(self) -> "Staged":
        """With NaN for a problem that fails, in place of a wait and an error."""
        if not self.origin:
            return staged_for(self.operation, self.kinds, may_wait=False)
        origin = self.origin._replace(parent=self.origin.parent.unchecked())
        return staged_for(origin.operation(), self.kinds, False, origin)

    def derivative(self, wanted: Positions) -> Derivative:
        found: Derivative = self.memo.get(wanted) or self.memo.keep(
            wanted, self.original.derivative(wanted)
        )
        return found

    def with_residuals(self, wanted: Positions) -> "Staged":
        """What to run in its place, so that a pullback can follow. It refuses if none can."""
        if (forward := self.derivative(wanted).forward) is None:
            return self
        return staged_for(forward, self.kinds, self.may_wait, Origin(self, wanted, None))

    def pullback(self, wanted: Positions, given: Positions, dtypes: Sequence[Any]) -> "Staged":
        """It takes the values, the saved results, and the gradients of the results `given`.

        `dtypes` are those of all but the values.
        """
        key = wanted, given, *dtypes
        if found := self.memo.get(key):
            return found  # type: ignore[no-any-return]
        origin, results = Origin(self, wanted, given), self.original.results
        kinds = list(self.kinds)
        for at, dtype in zip((*self.derivative(wanted).saved, *given), dtypes, strict=True):
            like = results[at].shaped_like
            is_shared = like is not None and getattr(self.kinds[like], "is_shared", False)
            kinds.append(ArrayKind(results[at].shape, dtype, is_shared))
        made: Staged = self.memo.keep(
            key, staged_for(origin.operation(), tuple(kinds), self.may_wait, origin)
        )
        return made

    def mapped(
        self,
        run: Callable[["Staged", list[Any]], Sequence[Any]],
        values: Sequence[Any],
        mapped: Collection[int],
        broadcast_to: Callable[[Any, Shape], Any],
    ) -> list[Any]:
        """Runs once for each index of the first axis of some values, as one larger batch.

        Every result has that axis first. It is never summed over.
        """
        values, results = list(values), self.original.results
        length = values[min(mapped)].shape[0]
        for at in (models := {x.shaped_like for x in results if x.shaped_like is not None}):
            if at not in mapped:
                values[at] = broadcast_to(values[at], (length, *values[at].shape))
        shapes, kinds, counts = {}, list(self.kinds), {}
        for at, kind in enumerate(self.kinds):
            if isinstance(kind, ArrayKind):
                if is_mapped := at in mapped or at in models:
                    shapes[at], kinds[at] = values[at].shape, kind._replace(is_shared=False)
                counts[at] = values[at].ndim - kind.ndim - is_mapped
        for at in shapes:
            values[at] = values[at][(slice(None), *[None] * (max(counts.values()) - counts[at]))]
        found = run(staged_for(self.operation, tuple(kinds), self.may_wait, self.origin), values)
        return [
            array if result.shaped_like is None else array.reshape(shapes[result.shaped_like])
            for array, result in zip(found, results, strict=True)
        ]


def staged_for(
    operation: Operation,
    kinds: tuple[Kind, ...],
    may_wait: bool = True,
    origin: Origin | None = None,
) -> Staged:
    memo, key = operation.memo, (Staged, operation, kinds, may_wait)
    found: Staged = memo.get(key) or memo.keep(key, Staged(operation, kinds, may_wait, origin))
    return found


def stage(operation: Operation, values: Sequence[Any], may_wait: bool = True) -> Staged:
    """Each value is a `Typed` or a number. It refuses all that a call on such values would."""
    types = [x if isinstance(x, Typed) else type(x) for x in values]
    key: Any = stage, operation, may_wait, *types
    try:
        staged: Staged | None = operation.memo.get(key)
    except TypeError:  # a symbolic extent has no hash
        staged = _for_types(operation, types, may_wait)
    staged = staged or operation.memo.keep(key, _for_types(operation, types, may_wait))
    if staged.original.check_numbers:
        staged.original.check_numbers(values)
    return staged


def _for_types(operation: Operation, types: Sequence[Any], may_wait: bool) -> Staged:
    kinds, batches = kinds_of(operation, types)
    broadcast(operation, batches)
    for at, kind in enumerate(kinds):
        if isinstance(kind, ArrayKind) and types[at].is_weak:
            kinds[at] = kind._replace(is_weak=True)
    return staged_for(operation, tuple(kinds), may_wait)
