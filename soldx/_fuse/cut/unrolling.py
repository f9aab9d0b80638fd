"""Writes out short loops over large values, since no cut can be made inside a loop."""

from collections.abc import Sequence

from ..ir import graph as g
from ..ir.constants import scalar
from ..ir.graph import Node
from ..ir.rewriting import rewrite
from .ordering import is_large

_MAX_NODES = 4000  # in all the passes of one loop


def _passes(loop: g.Loop) -> int | None:
    """How many there are, if it is worth writing them out."""
    if loop.scope.depth > 0 or loop.stop or loop.kept or not isinstance(loop.count, g.Constant):
        return None
    count, depth = int(loop.count.value), loop.body.depth
    body = [node for node in g.reachable(loop.updates, depth) if node.scope.depth >= depth]
    is_simple = count * len(body) <= _MAX_NODES and all(n.scope is loop.body for n in body)
    return count if is_simple and any(map(is_large, body)) else None


def _final_state(loop: g.Loop, count: int) -> Sequence[Node]:
    state: Sequence[Node] = loop.initial
    outside = {node: node for node in g.taken_from_outside(loop.updates, loop.body)}
    for at in range(count):
        given = outside | dict(zip(loop.state, state, strict=True))
        state = rewrite(loop.updates, given=given | {loop.counter: scalar(at, g.INDEX)})
    return state


def unrolled(outputs: Sequence[Node]) -> list[Node]:
    states: dict[Node, Sequence[Node]] = {}

    def rule(node: Node) -> Node:
        if isinstance(node, g.Loop) and (count := _passes(node)) is not None:
            states[node] = _final_state(node, count)
        if isinstance(node, g.Result) and node.args[0] in states:
            return states[node.args[0]][node.position]
        return node

    return rewrite(outputs, rule)
