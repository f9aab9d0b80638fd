"""A call with `sizes=`, as an operation."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.forms import Shape
from ..._call.bind import bind
from ..._call.operation import FINDERS, RESTORERS, ArrayKind, Kind, Parameter, Stored
from ..._codegen.bins import BAD_SIZE, sorting, top_of, tops_to
from ..._fuse.binned import Padded, bin_launch
from ..._fuse.trace.tracer import holds_tracer, traced
from ..._plan.launches import Launch, Place, Target
from ..._plan.memo import Memo
from .. import computations, failures
from ..computations import RecipeComputation
from ..recipes import Array, Recipe
from .padding import RULES, Padding, for_bin, for_whole

_SIZE = ArrayKind((), np.dtype(np.int32))


class PaddedCall(NamedTuple):
    """Its values are those of the plain call, and then the rows and the columns."""

    plain: Any  # the `Call`
    is_one_bin: bool = False  # every problem is known to belong in the last

    @property
    def name(self) -> str:
        return str(self.plain.name)

    @property
    def parameters(self) -> list[Parameter]:
        names = ("sizes[0]", "sizes[1]") if RULES[self.name].is_rectangular else ("sizes",) * 2
        return [*self.plain.parameters, *(Parameter(name, follows=True) for name in names)]

    @property
    def memo(self) -> Memo[Any]:
        return self.plain.memo  # type: ignore[no-any-return]

    def stored(self) -> Stored:
        arguments = dict(self.plain.options) | dict.fromkeys(self.plain.operands, "operand")
        return Stored("padded", {"name": self.name, "arguments": arguments, "one": self.is_one_bin})

    def batch_axes(self, shapes: Sequence[Shape]) -> list[int]:
        return [*self.plain.batch_axes(shapes[:-2]), *map(len, shapes[-2:])]

    def computation(self, kinds: tuple[Kind, ...]) -> "PaddedComputation":
        for kind in kinds[-2:]:
            if kind.dtype.kind not in "iu":
                raise TypeError(f"{self.name}: sizes must be integers, but they are {kind.dtype}.")
        return PaddedComputation(self, kinds, bool(dict(self.plain.options)["check"]))

    def inlined(self, values: Sequence[Any]) -> Sequence[Array]:
        return computations.inlined(self, values)

    def described(self, kinds: Sequence[Kind]) -> tuple[Recipe, Padding]:
        """For the kinds of the plain call's values."""
        recipe = self.plain.computation(tuple(kinds)).recipe
        return recipe, RULES[self.name].padding(recipe, dict(self.plain.options))


def _find(stored: Mapping[str, Any]) -> Iterable[PaddedCall]:
    return [PaddedCall(RESTORERS[stored["name"]](stored["arguments"])[0], stored["one"])]


FINDERS["padded"] = _find


def resized(kind: Kind, padded: Padded, m: int, n: int) -> Kind:
    if not isinstance(kind, ArrayKind):
        return kind
    extents = [{"m": m, "n": n}[letter] for letter in padded.axes]
    return kind._replace(shape=(*extents, *kind.shape[len(extents) :]))


class PaddedComputation(RecipeComputation):
    """Its `recipe`, which derivatives come from, is at the padded size. Its launches are not."""

    def __init__(self, call: PaddedCall, kinds: tuple[Kind, ...], check: bool) -> None:
        self._call, (self._plain, self._padding) = call, call.described(kinds[:-2])
        failure = ", or ".join(filter(None, [self._plain.failure, BAD_SIZE]))
        super().__init__(for_whole(self._plain, self._padding, failure), kinds, check)
        if check and not self._check:  # though the matrices have no elements, a size may be bad
            self._check, self.waiting_advice = True, "Pass check=False."
            self.outputs = [*self.outputs, computations.STATUS]

    def launches(
        self, places: Sequence[Place | None], batch: Shape, target: Target
    ) -> list[Launch]:
        count, (rows, cols) = len(self._kinds) - 2, self._plain.operands[0].shape
        values, arrays = places[:count], list(filter(None, places[count:]))
        sizes, results = arrays[:2], arrays[2:]
        tops = tops_to(max(rows, cols))[-1 if self._call.is_one_bin else 0 :]
        launches, lists = sorting(sizes, (rows, cols), tops, results, batch)
        given = self._padding.operands[:count]
        for top, members in reversed(list(zip(tops, lists, strict=True))):
            m, n = min(top, top_of(rows)), min(top, top_of(cols))
            kinds = [resized(*pair, m, n) for pair in zip(self._kinds, given, strict=False)]
            recipe = for_bin(*self._call.described(kinds))
            trace = RecipeComputation(recipe, (*kinds, _SIZE, _SIZE), self._check).trace
            name, paddings = f"soldx_{self._call.name}_to_{top}", self._padding.results
            ends, each = [*values, *results], [*given, *paddings, Padded()]
            launches.append(bin_launch(trace, name, ends, each, members, batch, target))
        return launches

    def unchecked(self, name: str) -> "PaddedComputation":
        return PaddedComputation(self._call, self._kinds, check=False)

    def report(self, statuses: np.ndarray[Any, Any]) -> None:
        """The error holds the statuses, for a caller that has split its batch."""
        try:
            if (statuses < 0).any():
                raise failures.error_for(BAD_SIZE, statuses < 0)
            failures.report(self._plain._replace(failure=self._plain.failure or BAD_SIZE), statuses)
        except ValueError as error:
            vars(error)["_statuses"] = statuses
            raise


def run_padded(plain: Any, values: Sequence[Any], sizes: Any, is_one_bin: bool = False) -> Any:
    if not (RULES[plain.name].is_rectangular and isinstance(sizes, tuple)):
        sizes = sizes, sizes
    if len(sizes) != 2:
        raise ValueError(f"{plain.name}: sizes must be (m, n), but it has {len(sizes)} items.")
    sizes = [traced(x) if isinstance(x, list | tuple) and holds_tracer(x) else x for x in sizes]
    return bind(PaddedCall(plain, is_one_bin), [*values, *sizes])
