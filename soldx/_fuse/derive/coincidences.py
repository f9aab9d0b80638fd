"""Shows a rule that a loss uses vectors, where their gradients happen to hide it.

At a tie, the gradient of V f(w) V^H needs f'(w), which the rule of `eigh` does not see. If f is 0
there, as log is at 1, the tied vectors look unused, and so harmless. But the graph shows that their
gradient would not stay 0 if the values moved.
"""

from collections.abc import Collection, Sequence

import numpy as np

from ..ir import graph as g
from ..ir.constants import constant, full
from ..ir.graph import Node
from .activity import is_inexact
from .changes import change_of
from .marks import array, standing_for


def _is_value(node: Node, of: g.Apply) -> bool:
    """Whether it holds eigenvalues or singular values of the same matrix, from any call."""
    if not isinstance(node, g.Result) or not isinstance(call := node.args[0], g.Apply):
        return False
    return node.position == call.function.spectrum and call.operands[0] is of.operands[0]


def _drifts(function: g.Apply, gradients: Collection[Node], since: int) -> dict[Node, Node | None]:
    """How gradients change with the factors that the values make.

    What the loss makes of the vectors is held fixed, which spares a second pass through all of it.
    A term that vanishes with such a factor still shows, since its gradient meets that factor.
    """
    first, changes, held = function.operands[0].number, dict[Node, Node | None](), set[Node]()
    nodes, pending = set(gradients), list(gradients)
    while pending:
        if (node := pending.pop()).number > first and not isinstance(node, g.Result):
            pending += (new := set(node.args) - nodes)
            nodes |= new
    for node in sorted(filter(is_inexact, nodes), key=lambda node: node.number):
        if _is_value(node, function):
            uneven = np.cos(np.arange(1, node.size + 1) ** 2.0).reshape(node.shape)
            changes[node] = constant(uneven.astype(node.dtype))
        elif isinstance(node, g.Result):
            held |= {node} if node.args[0] is function else set()
        elif node.number < since and held.intersection(node.args):
            held.add(node)
        elif any(given := list(map(changes.get, node.args))):
            changes[node] = change_of(node, given)
    return changes


def _without_chance_zeros(gradient: Node, drift: Node) -> Node:
    """They become far less than rounding leaves of the largest element."""
    x = array(gradient)
    faint = abs(x).max(axis=(-2, -1), keepdims=True) * float(np.finfo(x.dtype).eps) ** 2
    found: Node = standing_for(np.where((x == 0) & (abs(array(drift)) > 0), faint, x), x).node
    return found


def revealed(function: g.Apply, incoming: Sequence[Node | None], since: int) -> list[Node | None]:
    """The gradients of its results, as its rule is to see them. The loss's nodes precede `since`.

    Values count as used if those of another call weigh the vectors.
    """
    found, values = list(incoming), function.function.spectrum
    vectors = {at: x for at, x in enumerate(incoming) if x and at != values}
    if values is None or not vectors:
        return found
    drifts = _drifts(function, vectors.values(), since)
    for at, gradient in vectors.items():
        if drift := drifts.get(gradient):
            shape, dtype = function.function.results[values]
            found[at] = _without_chance_zeros(gradient, drift)
            found[values] = found[values] or full(shape, 0, dtype)
    return found
