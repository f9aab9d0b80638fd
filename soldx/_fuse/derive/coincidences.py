"""Shows a rule that a loss uses vectors, where their gradients happen to hide it.

At a tie, the gradient of V f(w) V^H needs f'(w), which the rule of `eigh` does not see. If f is 0
there, as log is at 1, the tied vectors look unused, and so harmless. But the graph shows that their
gradient would not stay 0 if the values moved.
"""

from collections.abc import Collection, Sequence

import numpy as np

from ..ir import graph as g
from ..ir import views
from ..ir.constants import constant, full
from ..ir.graph import Node
from ..ir.replaying import needed
from .activity import is_inexact
from .changes import change_of
from .marks import array, standing_for


def _is_value(node: Node) -> bool:
    """Whether it holds eigenvalues or singular values. Another matrix may have the same ones."""
    if not isinstance(node, g.Result) or not isinstance(call := node.args[0], g.Apply):
        return False
    return node.position == call.function.spectrum


def _makes_values(call: Node) -> bool:
    return isinstance(call, g.Loop) and any(map(_is_value, g.reachable(call.ends, call.body.depth)))


def _uneven(node: Node) -> Node:
    """A change that no symmetry cancels."""
    steps = np.cos(np.arange(1, node.shape[-1] + 1) ** 2.0) if node.ndim else np.ones(())
    return views.broadcast(constant(steps.astype(node.dtype)), node.shape)


def _moving(function: g.Apply, gradients: Collection[Node], since: int) -> set[Node]:
    """The factors that the values make, and the parts of the gradients that those reach.

    What the loss makes of the vectors is held fixed, which spares a second pass through all of it.
    A term that vanishes with such a factor still shows, since its gradient meets that factor.
    """
    moving, held = set[Node](), set[Node]()
    for node in g.reachable(gradients, ends={function}):
        is_call, is_reached = isinstance(node, g.Apply | g.Loop), not moving.isdisjoint(node.args)
        is_forward = node.number < since or isinstance(node, g.Result)  # rules ask for them anew
        if node.args == (function,):
            (moving if _is_value(node) else held).add(node)
        elif is_call and is_reached:
            moving.add(node)
        elif is_forward and not held.isdisjoint(node.args):
            held.add(node)
        elif (is_reached and is_inexact(node)) or _is_value(node) or _makes_values(node):
            moving.add(node)
    return moving - {function}


def _drifts(function: g.Apply, gradients: Collection[Node], since: int) -> dict[Node, Node | None]:
    """How gradients change with the values. A loop's or a function's results may change anyhow."""
    moving, changes = _moving(function, gradients, since), dict[Node, Node | None]()
    results = {node for node in moving if isinstance(node, g.Result)}
    nodes = needed(moving.intersection(gradients), results, lambda x: moving.intersection(x.args))
    for node in sorted(nodes, key=lambda node: node.number):
        if node in results:
            changes[node] = _uneven(node)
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
