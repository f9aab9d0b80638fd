"""Merges equal nodes, and turns a traced graph into one that can be planned."""

import dataclasses
from collections.abc import Hashable, Sequence

import numpy as np

from . import graph as g
from . import indexing, operations, scopes
from .constants import scalar
from .graph import Node
from .location import located
from .pairing import paired
from .replaying import Replay

# Elementwise operations that give their first argument, and matter only to derive/.
MARKS = "positive", "constant", "kink", "standing_for"

_JOINS = {"sum": "add", "any": "logical_or", "all": "logical_and"}
_COMMON = {field.name for field in dataclasses.fields(Node)}


def _key(node: Node) -> Hashable:
    if isinstance(node, g.Input | g.Number | g.Variable | g.Keep):
        return node
    if isinstance(node, g.Constant):
        return node.shape, node.dtype, node.value.tobytes()
    own = (getattr(node, name) for name in node.__dataclass_fields__ if name not in _COMMON)
    return type(node), node.shape, node.dtype, node.args, *own


def merged(outputs: Sequence[Node], since: int = 0) -> list[Node]:
    """Without repeats, among the nodes from that number on."""
    known: dict[Hashable, Node] = {}
    return Replay(since=since, rule=lambda node: known.setdefault(_key(node), node))(outputs)


def _is_abstract(node: Node) -> bool:
    if isinstance(node, g.Elementwise):
        return node.operation in (*MARKS, "times")
    return isinstance(node, g.Apply)


def _expanded(node: Node) -> Node | Sequence[Node]:
    if not _is_abstract(node):
        return node
    with located(node.location), scopes.without_faults():
        if isinstance(node, g.Apply):
            saved = node.args[len(node.operands) :]
            return saved or node.function.evaluate(node.operands, node.is_differentiated)
        if isinstance(node, g.Elementwise) and node.operation in MARKS:
            return node.args[0]
        zero, product = scalar(0, node.dtype), operations.apply(np.multiply, *node.args)
        return operations.where(operations.apply(np.equal, node.args[0], zero), zero, product)


def _is_short(node: Node) -> bool:
    if isinstance(node, g.Reduce) and node.operation in _JOINS:
        return node.args[0].shape[-1] <= 2
    return isinstance(node, g.Product) and node.args[0].shape[1] == 1


def _elementwise(node: Node) -> Node:
    """An outer product, or a sum of two terms, needs no pass and no array of its own."""
    if not _is_short(node):
        return node
    with located(node.location):
        if not isinstance(node, g.Reduce):
            return operations.elementwise("multiply", node.dtype, *node.args)
        (terms,) = node.args
        first, *last = (indexing.index(terms, [..., at]) for at in range(terms.shape[-1]))
        join = _JOINS[node.operation]
        total = operations.elementwise(join, node.dtype, first, *last) if last else first
        if node.dtype.kind not in "fc":
            return total
        # As in NumPy, a sum of negative zeros is positive.
        return operations.elementwise(join, node.dtype, total, scalar(0, node.dtype))


def finished(outputs: Sequence[Node]) -> list[Node]:
    """With each function written out, and nothing left that only a derivative needs."""
    outputs = merged(outputs)
    while any(map(_is_abstract, g.reachable(outputs))):
        outputs = merged(Replay(rule=_expanded)(outputs))
    if any(map(_is_short, g.reachable(outputs))):
        outputs = merged(Replay(rule=_elementwise)(outputs))
    return outputs if (shared := paired(outputs)) == outputs else merged(shared)
