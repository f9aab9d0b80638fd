"""The one way by which a pass makes a graph from another, which it leaves as it is."""

import copy
from collections.abc import Callable, Mapping, Sequence

from . import graph as g
from .graph import Node

# Takes a node whose arguments are already rewritten. It gives that node, or one to stand for it.
Rule = Callable[[Node], Node]


def _on_new_arguments(old: Node, new: Mapping[Node, Node]) -> Node:
    if not old.args:
        return old
    node = copy.copy(old)
    node.number, node.args = g.next_number(), tuple(new[arg] for arg in old.args)
    if isinstance(node, g.Loop):
        node.updates = tuple(new[update] for update in node.updates)
        node.kept = tuple(new[keep] for keep in node.kept)
        node.args = node.count, *node.initial, *g.taken_from_outside(node.ends, node.body)
    elif old.scope.depth == max(arg.scope.depth for arg in old.args):  # else it was put there
        node.scope = max((arg.scope for arg in node.args), key=lambda scope: scope.depth)
    return node


def _inherit_location(made: Node, model: Node, since: int) -> None:
    pending, seen = {made}, set[Node]()
    while pending:
        if (node := pending.pop()).number > since:
            node.location = model.location
            seen.add(node)
            pending |= set(node.args) - seen


def rewrite(
    outputs: Sequence[Node], rule: Rule | None = None, given: Mapping[Node, Node] | None = None
) -> list[Node]:
    """The outputs of a copy of their graph, in which the order of the nodes is kept.

    `rule` sees each node once, those in loops too, after its arguments. What it makes takes the
    line of the node that it stands for. A leaf is not copied. The nodes in `given` are replaced as
    it says, and nothing behind them is visited.
    """
    given, new = given or {}, dict[Node, Node]()
    for old in g.reachable(outputs, ends=given):
        if old in given:
            new[old] = given[old]
            continue
        new[old] = _on_new_arguments(old, new)
        if rule:
            since = g.next_number()
            new[old] = rule(new[old])
            _inherit_location(new[old], old, since)
    return [new[output] for output in outputs]
