"""Runs a function once on stand-ins for one problem, and keeps the graph that it builds."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._call import structure
from . import graph as g
from . import numpy_functions, operations, scopes  # noqa: F401 (the first registers them)
from .constants import scalar, supported
from .control import any_of
from .graph import DType, Node, Shape
from .location import run_traced
from .tracer import SharedTracer, Tracer, node_of


class ArrayKind(NamedTuple):
    shape: Shape  # of one problem
    dtype: DType
    is_shared: bool


class NumberKind(NamedTuple):
    dtype: DType
    is_weak: bool


class StaticKind(NamedTuple):
    value: Hashable


Kind = ArrayKind | NumberKind | StaticKind


@dataclass(frozen=True, eq=False)
class Trace:
    name: str
    returned: Any  # the structure of the result
    outputs: list[Node]
    arguments: dict[Node, int]  # each with its position in the call
    fixed_lengths: dict[int, int]  # of shared arrays, by position, where the graph depends on them
    on_devices: dict[tuple[Node, int], Any] = field(default_factory=dict)  # captured constants

    @cached_property
    def nodes(self) -> list[Node]:
        return g.reachable(self.outputs)

    @cached_property
    def arrays(self) -> list[g.Input]:
        return [node for node in self.nodes if isinstance(node, g.Input)]

    @cached_property
    def numbers(self) -> list[g.Number]:
        return [node for node in self.nodes if isinstance(node, g.Number)]

    @cached_property
    def measured(self) -> list[g.Input]:
        """The arrays whose length the kernel takes."""
        return list(dict.fromkeys(node.of for node in self.nodes if isinstance(node, g.Length)))


def _stand_in(name: str, kind: Kind, scope: g.Scope) -> Any:
    if isinstance(kind, StaticKind):
        return kind.value
    common: dict[str, Any] = {"name": name, "dtype": supported(kind.dtype), "scope": scope}
    if isinstance(kind, NumberKind):
        is_weak = kind.is_weak
        return Tracer(g.Number(shape=(), is_weak=is_weak, is_typed_by_constants=is_weak, **common))
    node = g.Input(shape=kind.shape, is_shared=kind.is_shared, **common)
    node.is_typed_by_constants = False
    return SharedTracer(node) if kind.is_shared and kind.shape else Tracer(node)


def _spoilt_if(fault: Node, result: Node) -> Node:
    if result.dtype.kind not in "fc":
        return result
    spoilt = scalar(complex(np.nan, np.nan) if result.dtype.kind == "c" else np.nan, result.dtype)
    return operations.elementwise("where", result.dtype, fault, spoilt, result)


def trace(
    function: Callable[..., Any], names: Sequence[str], kinds: Sequence[Kind], positional: int
) -> Trace:
    """The first `positional` arguments are passed by position, and the others by name."""
    name = str(getattr(function, "__name__", ""))
    with scopes.entered(nested=False) as scope:
        given = [_stand_in(*pair, scope) for pair in zip(names, kinds, strict=True)]
        named = dict(zip(names[positional:], given[positional:], strict=True))
        returned = run_traced(function, given[:positional], named)
        if not (outputs := list(map(node_of, structure.leaves(returned)))):
            raise TypeError(
                f"{name or 'a fused function'} must return an array or a tuple of them."
            )
        if scope.faults:
            fault = any_of(scope.faults)
            outputs = [_spoilt_if(fault, output) for output in outputs]
        arguments = {x.table: at for at, x in enumerate(given) if isinstance(x, Tracer)}
    fixed = (at for at, x in enumerate(given) if isinstance(x, SharedTracer) and x.is_length_fixed)
    return Trace(name, returned, outputs, arguments, {at: given[at].shape[0] for at in fixed})
