"""The derivative of a trace, as operations on whole batches."""

import abc
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.forms import Shape
from .._call.operation import Computation, Derivative, Kind, Operation, Output, Parameter
from .._plan.launches import Launch, Place, Target
from .._plan.memo import Memo
from .._plan.scratch import scratch_place
from .._system.forks import cached_property
from . import batch_sums
from .candidates import chosen
from .cut.routing import kept
from .derive import pulling
from .derive.activity import between
from .ir import operations, scopes
from .ir.constants import supported
from .ir.graph import Node
from .ir.replaying import Replay
from .launches import in_pieces_of, launches, launches_within, room_of
from .trace.recording import Graph, Trace, trace
from .trace.tracer import Tracer


def _graph(of: Trace) -> Graph:
    if of.graph is None:
        raise TypeError(f"{of.name} was unpickled for a chunk, and has no derivative.")
    return of.graph


@kept
def _saving(of: Trace, is_pullback: bool) -> pulling.Saving:
    return pulling.saving(_graph(of), is_pullback)


class _OfGraph(abc.ABC):
    """An operation that a trace fixes. Its first values are the trace's arguments."""

    stored = None

    def __init__(self, name: str, of: Trace, more: Sequence[Node] = ()) -> None:
        """`more` are models of further values."""
        self.name, self.of, self.memo = name, of, Memo[Any]()
        self._models = [*sorted(of.arguments, key=of.arguments.__getitem__), *more]
        self.parameters = [
            Parameter(getattr(node, "name", f"given{at}"), takes_numbers=True)
            for at, node in enumerate(self._models)
        ]

    def batch_axes(self, shapes: Sequence[Shape]) -> list[int | None]:
        counts = [len(shape) - x.ndim for shape, x in zip(shapes, self._models, strict=True)]
        if min(counts) < 0:
            raise ValueError(f"{self.name}: {self.parameters[np.argmin(counts)].name} lacks axes.")
        return [count or None for count in counts]

    def computation(self, kinds: tuple[Kind, ...]) -> Computation:
        """One serves every batch, so that it is traced and planned once."""
        found: Computation = self.memo.get(kinds) or self.memo.keep(kinds, self._computation(kinds))
        return found

    @abc.abstractmethod
    def _computation(self, kinds: tuple[Kind, ...]) -> Computation: ...

    def traced(self, function: Any, kinds: Sequence[Kind]) -> Trace:
        """`function` takes the values by their models, and in order."""

        def named(*tracers: Tracer) -> Any:
            nodes = [
                x.table if x.dtype == model.dtype else operations.cast(x.table, model.dtype)
                for x, model in zip(tracers, self._models, strict=True)
            ]
            return function(
                dict(zip(self._models[: len(self.of.arguments)], nodes, strict=False)), nodes
            )

        named.__name__ = self.name
        traceable = [kind._replace(dtype=supported(kind.dtype), is_weak=False) for kind in kinds]
        return trace(named, [p.name for p in self.parameters], traceable)


class _Forward(_OfGraph):
    """The trace, with what its pullbacks need after its results and before any status."""

    def __init__(self, of: Trace, saving: pulling.Saving, original: Computation) -> None:
        super().__init__(of.name, of)
        self._saving, self.original = saving, original

    def _computation(self, kinds: tuple[Kind, ...]) -> Computation:
        graph, count = _graph(self.of), len(self.original.results)
        every = self._saving.outputs
        outputs = [*every[:count], *every[len(graph.results) :], *graph.results[count:]]

        def forward(given: Mapping[Node, Node], values: Sequence[Node]) -> list[Tracer]:
            made = Replay(given)([*outputs, *graph.faults])
            scopes.current().faults += made[len(outputs) :]
            return list(map(Tracer, made[: len(outputs)]))

        return _ForwardComputation(self.traced(forward, kinds), self.original)


class _ForwardComputation(Computation):
    def __init__(self, made: Trace, original: Computation) -> None:
        self.trace, self._original = made, original
        self.outputs = [Output(f"[{at}]", x.shape, x.dtype) for at, x in enumerate(made.outputs)]
        self.waiting_advice = original.waiting_advice

    def launches(
        self, places: Sequence[Place | None], batch: Shape, target: Target
    ) -> list[Launch]:
        return launches(self.trace, places, batch, target)

    def report(self, statuses: np.ndarray[Any, Any]) -> None:
        self._original.report(statuses)

    def derivative(self, wanted: tuple[int, ...]) -> Derivative:
        return derivative_of(self.trace, self, wanted)


class _Pullback(_OfGraph):
    def __init__(
        self, of: Trace, saving: pulling.Saving, wanted: tuple[int, ...], given: Sequence[int]
    ) -> None:
        """`given` counts among the outputs of `saving`."""
        self.wanted, self._given, self._saving = wanted, given, saving
        more = [self._saving.outputs[at] for at in (*self._saving.positions, *given)]
        blanks = [Node(shape=node.shape, dtype=node.dtype) for node in more]
        super().__init__(f"{of.name}_pullback", of, blanks)

    def _computation(self, kinds: tuple[Kind, ...]) -> Computation:
        return _PullbackComputation(self, kinds)

    def trace(self, kinds: tuple[Kind, ...], may_be_sparse: bool) -> Trace:
        """It returns a `Pulled` for each wanted value."""

        def pull(given: Mapping[Node, Node], values: Sequence[Node]) -> list[pulling.Pulled]:
            saved, rest = self._saving, iter(values[len(given) :])
            known, incoming = ({at: next(rest) for at in x} for x in (saved.positions, self._given))
            sources = [values[at] for at in self.wanted]
            graph = _graph(self.of)
            return pulling.pulled(graph, given, saved, known, incoming, sources, may_be_sparse)

        return self.traced(pull, kinds)


class _PullbackComputation(Computation):
    def __init__(self, operation: _Pullback, kinds: tuple[Kind, ...]) -> None:
        self._operation, self._kinds = operation, kinds
        self.outputs = [
            Output(f"[{n}]", getattr(kinds[at], "shape", ()), kinds[at].dtype, shaped_like=at)
            for n, at in enumerate(operation.wanted)
        ]

    @cached_property
    def trace(self) -> Trace:
        return self._operation.trace(self._kinds, may_be_sparse=True)

    @cached_property
    def _dense(self) -> Trace:
        return self._operation.trace(self._kinds, may_be_sparse=False)

    def derivative(self, wanted: tuple[int, ...]) -> Derivative:
        """The gradient of a sum over the batch is each problem's."""
        return derivative_of(self._dense, self, wanted)

    def launches(
        self, places: Sequence[Place | None], batch: Shape, target: Target
    ) -> list[Launch]:
        count, totals = math.prod(batch), list(filter(None, places[len(self._kinds) :]))
        if not count:
            return [launch for total in totals for launch in batch_sums.cleared(total)]
        made, candidate = self.trace, chosen(self.trace, count, target)
        room, fixed = room_of(made, list(filter(None, places)), target), 0
        summed, parts = [], set[Shape]()  # a batch in pieces has several, which add to zeros
        for found, total, output in zip(made.returned, totals, self.outputs, strict=True):
            is_shared = math.prod(total.form.shape) != count * math.prod(output.shape)
            summed.append(is_shared or found.dense is None or bool(found.rows))
            fixed += batch_sums.fixed_bytes(total) * bool(found.rows or found.factors)

        def for_piece(piece: Sequence[Place | None], part: Shape) -> list[Launch]:
            parts.add(part)
            values, wholes = piece[: len(self._kinds)], filter(None, piece[len(self._kinds) :])
            outputs, sums = _summing(made, list(wholes), summed, part, adds=part != batch)
            return launches_within(made, candidate, [*values, *outputs], part, target, room) + sums

        axes = [len(output.shape) for output in self.outputs]
        pieces = in_pieces_of(made, for_piece, places, axes, batch, room + fixed)
        first = itertools.compress(totals, summed if len(parts) > 1 else ())
        return [launch for total in first for launch in batch_sums.cleared(total)] + pieces


def _summing(
    made: Trace, totals: Sequence[Place], summed: Sequence[bool], batch: Shape, adds: bool
) -> tuple[list[Place], list[Launch]]:
    """Where a pullback's outputs go, and the launches that bring them from there to the totals."""
    outputs, sums, device = list[Place](), list[Launch](), totals[0].form.device

    def scratch() -> Place:
        node = made.outputs[at := len(outputs)]
        outputs.append(scratch_place(f"gradient {at}", (*batch, *node.shape), node.dtype, device))
        return outputs[-1]

    for found, total, is_summed in zip(made.returned, totals, summed, strict=True):
        if not is_summed:
            outputs.append(total)
        elif found.dense is not None:
            sums += batch_sums.added(scratch(), total, adds)
        elif found.factors:
            sums += batch_sums.products_added(scratch(), scratch(), total, adds)
        elif not adds:
            sums += batch_sums.cleared(total)
        for _ in found.rows:
            sums += batch_sums.rows_added(scratch(), scratch(), total)
    return outputs, sums


def derivative_of(of: Trace, original: Computation, wanted: tuple[int, ...]) -> Derivative:
    """As `Computation.derivative`, for a computation whose outputs are the trace's."""
    if found := of.derived.get(key := (derivative_of, wanted, bool(original.waiting_advice))):
        return Derivative(*found)
    graph, count = _graph(of), len(original.results)
    between([node for node, at in of.arguments.items() if at in wanted], graph.results[:count])
    saved = _saving(of, isinstance(original, _PullbackComputation))
    statuses = len(graph.results) - count  # which the call does not return

    @functools.cache
    def pullback(given: tuple[int, ...]) -> Operation:
        return _Pullback(of, saved, wanted, [at + statuses * (at >= count) for at in given])

    forward = _Forward(of, saved, original) if len(saved.outputs) > len(graph.results) else None
    positions = tuple(at - statuses * (at >= count) for at in saved.positions)
    return Derivative(*of.derived.keep(key, Derivative(forward, positions, pullback)))
