"""A fused function's call, as an operation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import trees
from .._arrays.forms import Shape
from .._call.operation import Computation, Derivative, Kind, Output, Parameter, Stored
from .._plan.launches import Launch, Place, Target
from .._plan.memo import Memo
from .arguments import Arguments
from .digest import digest
from .ir import failures
from .ir.constants import supported
from .launches import launches
from .pullbacks import derivative_of
from .trace.recording import StaticKind, Trace

_SHARE_IT = " Name any argument that has no batch axes in fuse(shared=...)."


class Settings(NamedTuple):
    """What `fuse` was told."""

    name: str
    shared: tuple[str, ...]
    batch_dims: int
    team: int | None
    static: tuple[str, ...]


class FusedCall:
    def __init__(self, version: Any, settings: Settings, arguments: Arguments) -> None:
        """`version` is the `Version` that traces it."""
        self._version, self._settings, self._arguments = version, settings, arguments
        self.name = settings.name
        self.memo: Memo[Any] = Memo()
        values = [leaf for leaf in arguments.leaves if not leaf.static]
        self.parameters = [Parameter(v.label, takes_numbers=True, advice=_SHARE_IT) for v in values]
        self._is_shared = [value.argument in settings.shared for value in values]

    def stored(self) -> Stored:
        return Stored("fused", {"name": self.name})

    def __reduce__(self) -> tuple[Any, ...]:
        return FusedCall, (self._version, self._settings, self._arguments)

    def batch_axes(self, shapes: Sequence[Shape]) -> list[int | None]:
        counts: list[int | None] = []
        for (name, *_), shape, is_shared in zip(
            self.parameters, shapes, self._is_shared, strict=True
        ):
            count = self._settings.batch_dims if shape else 0
            if not is_shared and count > len(shape):
                raise ValueError(
                    f"{self.name}: {name} has {len(shape)} axes, which is too few for the batch. "
                    "Name it in fuse(shared=...) if it has no batch axes."
                )
            counts.append(None if is_shared else count)
        return counts

    def computation(self, kinds: tuple[Kind, ...]) -> "TraceComputation":
        traceable = []
        for parameter, kind in zip(self.parameters, kinds, strict=True):
            try:
                traceable.append(kind._replace(dtype=supported(kind.dtype)))
            except TypeError as error:
                raise TypeError(f"{self.name}: {parameter.name}: {error}") from None
        every = tuple(self._arguments.joined(traceable, StaticKind))
        trace = self._version.trace(self._arguments, every)
        return TraceComputation(trace, self.name, self._settings.team)

    def inlined(self, values: Sequence[Any]) -> Any:
        return self._version.inlined(self._arguments, values)


class TraceComputation(Computation):
    def __init__(self, trace: Trace, name: str, team: int | None = None) -> None:
        self.trace, self._name, self._team = trace, name, team
        self._rebuild, self._outline = trees.builder(trace.returned), trees.outline(trace.returned)
        names = trees.paths(trace.returned)
        self.outputs = [Output(next(names, ""), node.shape, node.dtype) for node in trace.outputs]
        if trace.risks:
            self.waiting_advice = (
                f"It may be that {trace.risks[0].reason}. Return a signed or floating result, "
                "which can show that."
            )

    def launches(
        self, places: Sequence[Place | None], batch: Shape, target: Target
    ) -> list[Launch]:
        return launches(self.trace, places, batch, target, self._team)

    def digest(self) -> str:
        return digest(self.trace)

    def report(self, statuses: np.ndarray[Any, Any]) -> None:
        raise failures.error_for(self._name, self.trace.risks, statuses)

    def derivative(self, wanted: tuple[int, ...]) -> Derivative:
        return derivative_of(self.trace, self, wanted)

    def packaged(self, results: list[Any]) -> Any:
        return self._rebuild(results)

    def unpacked(self, out: Any) -> list[Any]:
        if trees.outline(out := trees.ordered_like(out, self.trace.returned)) != self._outline:
            raise TypeError(f"{self._name}: out must be an earlier result: {self._outline}.")
        return trees.leaves(out)
