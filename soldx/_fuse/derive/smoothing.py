"""Rewrites what has no rule, or has a kink only for the way in which it is written."""

from collections.abc import Mapping, Sequence

from ..ir import graph as g
from ..ir import indexing, operations, views
from ..ir.constants import scalar
from ..ir.graph import INDEX, Node
from ..ir.location import located
from ..ir.replaying import Replay, repeated
from ..ir.simplifying import merged
from .marks import array


def _squares(node: Node) -> Node:
    x = array(node)
    squares: Node = (x * x if node.dtype.kind == "f" else x.real**2 + x.imag**2).node
    return squares


def _without_root(square: Node) -> Node:
    root = square.args[0]
    operation = getattr(root, "operation", "")
    if operation == "norm":
        return operations.reduce("sum", _squares(root.args[0]), [root.ndim])
    return _squares(root.args[0]) if operation in ("absolute", "fabs") else square


def _by_setting(node: g.Scatter) -> Node:
    """Indices that may repeat are taken one at a time."""

    def joined(table: Node, valid: Node, values: Node, *indices: Node) -> Node:
        old = indexing.gather(table, indices, valid, trusted=True)
        new = operations.elementwise(node.operation, node.dtype, old, values)
        return indexing.scatter(table, indices, new, valid, "set", is_unique=True)

    if node.is_unique:
        return joined(*node.args)
    table, valid, *_ = node.args
    flat = [views.reshape(x, (valid.size, *x.shape[valid.ndim :])) for x in node.args[1:]]

    def one(i: Node, state: Sequence[Node]) -> list[Node]:
        return [joined(*state, *(indexing.gather(x, [i], trusted=True) for x in flat))]

    return repeated(scalar(valid.size, INDEX), valid.size, [table], one)[0]


def _smooth(node: Node) -> Node:
    if node.dtype.kind not in "fc" or not isinstance(node, g.Elementwise | g.Scatter):
        return node
    with located(node.location):
        if isinstance(node, g.Scatter):
            return node if node.operation in ("add", "set") else _by_setting(node)
        is_square = node.operation in ("square", "multiply") and len({*node.args}) == 1
        return _without_root(node) if is_square else node


def smoothed(
    outputs: Sequence[Node], since: int, given: Mapping[Node, Node] | None = None
) -> list[Node]:
    """As `Replay` makes them, and with no repeats."""
    start = g.next_number()
    return merged(Replay(given, since, _smooth)(outputs), start)
