"""Runs a function once on stand-ins for one problem, and keeps the graph that it builds."""

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import trees
from ..._call.operation import ArrayKind, NumberKind
from ..._plan.memo import Memo
from ..._system.forks import cached_property
from ..ir import failures, limits, scopes
from ..ir import graph as g
from ..ir.constants import supported
from ..ir.graph import Node
from ..ir.location import run_traced
from ..ir.operations import elementwise
from ..ir.simplifying import finished
from . import numpy_functions  # noqa: F401 (it registers them)
from .interception import intercepting
from .tracer import SharedTracer, Tracer, node_of


class StaticKind(NamedTuple):
    value: Hashable


Kind = ArrayKind | NumberKind | StaticKind
Arrange = Callable[[list[Any]], tuple[list[Any], dict[str, Any]]]


class Graph(NamedTuple):
    """A trace as it can be differentiated, before it is made ready for a plan."""

    results: list[Node]
    faults: list[Node]


@dataclass(frozen=True, eq=False)
class Trace:
    name: str
    returned: Any  # the structure of the result
    outputs: list[Node]
    arguments: dict[Node, int]  # each with its position among those that are not static
    fixed_lengths: dict[int, int]  # of shared arrays, by position, where the graph depends on them
    risks: tuple[g.Risk, ...]  # if there are any, the last output is whether a problem failed
    graph: Graph | None = None  # which a worker is not sent
    derived: Memo[Any] = field(default_factory=Memo)  # its routes

    def __reduce__(self) -> Any:
        """The nodes go first and in order, so that pickle never follows a long chain of them."""
        fields = self.name, self.returned, self.outputs, self.arguments, self.fixed_lengths
        return _unpickled, (self.nodes, *fields, self.risks)

    @cached_property
    def nodes(self) -> list[Node]:
        return g.reachable(self.outputs)


def _unpickled(nodes: list[Node], *fields: Any) -> Trace:
    return Trace(*fields)


def _stand_in(name: str, kind: Kind, scope: g.Scope) -> Any:
    if isinstance(kind, StaticKind):
        return kind.value
    common: dict[str, Any] = {"name": name, "dtype": supported(kind.dtype), "scope": scope}
    if isinstance(kind, NumberKind):
        is_weak = kind.is_weak
        return Tracer(g.Number(shape=(), is_weak=is_weak, is_typed_by_constants=is_weak, **common))
    node = g.Input(shape=kind.shape, is_shared=kind.is_shared, **common)
    node.is_typed_by_constants = kind.is_weak
    return SharedTracer(node) if kind.is_shared and kind.shape else Tracer(node).copy()


def _as_python_number(held: Tracer) -> Tracer:
    """From an array without axes, which may be narrower."""
    dtype = np.result_type(held.dtype.type(0).item())
    return Tracer(elementwise("cast", dtype, held.node, is_weak=True))


@intercepting
def trace(
    function: Callable[..., Any],
    names: Sequence[str],
    kinds: Sequence[Kind],
    arrange: Arrange | None = None,
) -> Trace:
    """There is a stand-in for each kind. They are passed in order, or as `arrange` gives them."""
    name = str(getattr(function, "__name__", ""))
    with limits.enforced(), scopes.entered(nested=False) as scope:
        given = [_stand_in(*pair, scope) for pair in zip(names, kinds, strict=True)]
        arguments = {x.table: at for at, x in enumerate(x for x in given if isinstance(x, Tracer))}
        for at, kind in enumerate(kinds):
            if isinstance(kind, ArrayKind) and kind.is_weak:
                given[at] = _as_python_number(given[at])
        returned = run_traced(function, *(arrange(given) if arrange else (given, {})))
        if not (outputs := list(map(node_of, trees.leaves(returned)))):
            raise TypeError(
                f"{name or 'a fused function'} must return an array, or a tuple or dict of them."
            )
        graph = Graph(outputs, scope.faults.copy())
        outputs, risks = failures.marked(outputs, scope)
        outputs = finished(outputs)
    fixed = (at for at, x in enumerate(given) if isinstance(x, SharedTracer) and x.is_length_fixed)
    lengths = {at: given[at].shape[0] for at in fixed}
    outline = trees.rebuilt(returned, itertools.repeat(0))
    return Trace(name, outline, outputs, arguments, lengths, risks, graph)
