"""The forward rule of each kind of node but loops and functions."""

import functools
from collections.abc import Sequence

import numpy as np

from ..ir import graph as g
from ..ir import operations, views
from ..ir.graph import Node
from ..ir.replaying import copied
from ..trace.tracer import node_of
from .gradients import Dense, fitted, nothing, plus
from .marks import array
from .slopes import REACHES, WEIGHTS, slopes_of, values_of

Changes = Sequence[Node | None]  # None is zero


def or_zero(change: Node | None, model: Node) -> Node:
    return change or nothing(model.shape, model.dtype)


def _sum(terms: Sequence[Node]) -> Node | None:
    return functools.reduce(plus, terms) if terms else None


def _elementwise(node: g.Elementwise, changes: Changes) -> Node | None:
    values, terms = values_of(node), []
    reaches = REACHES.get(node.operation, (None,) * 3)
    for change, slope, reach in zip(changes, slopes_of(node), reaches, strict=False):
        if change and slope:
            term = fitted(node_of(slope(array(change), *values)), node.dtype)
            term = Dense(term, node_of(reach(*values)) if reach else None).exact
            terms.append(views.broadcast(term, node.shape))
    return _sum(terms)


def _reduce(node: g.Reduce, change: Node) -> Node:
    weigh, reach = WEIGHTS[node.operation]
    values = array(views.reshape(node, (*node.shape, 1))), array(node.args[0])
    if weigh:
        change = fitted(operations.apply(np.multiply, change, node_of(weigh(*values))), node.dtype)
    terms = Dense(change, node_of(reach(*values)) if reach else None).exact
    return operations.reduce("sum", terms, [node.ndim])


def change_of(node: Node, changes: Changes) -> Node | None:
    if isinstance(node, g.Elementwise):
        return _elementwise(node, changes)
    if isinstance(node, g.Product):
        (a, b), (da, db) = node.args, changes
        return _sum([operations.matmul(x, y) for x, y in ((da, b), (a, db)) if x and y])
    pairs = zip(changes, node.args, strict=True)
    args = [or_zero(change, arg) if arg.dtype.kind in "fc" else arg for change, arg in pairs]
    if isinstance(node, g.Reduce):
        return _reduce(node, args[0])
    if isinstance(node, g.Remap) and isinstance(table := args[0], g.Constant) and not node.ndim:
        element = table.value[tuple(offset for offset, _ in node.coordinates)]
        return node_of(element) if element else None  # of a direction
    return copied(node, args)  # it is linear
