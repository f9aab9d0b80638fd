"""Rewrites long reductions and thin products as reductions that many blocks can share.

Where the terms are split depends on the shapes alone, so the bits are the same in every run.
"""

import numpy as np

from ..ir import graph as g
from ..ir import operations, views
from ..ir.constants import positions, scalar
from ..ir.graph import Node

RUN = 512  # terms in each partial result
_ENOUGH_RESULTS = 4096  # to fill a GPU as they are
_THIN = 8  # the shortest side of a product that is bound by memory


def _partial(operation: str, terms: Node) -> Node:
    """Of each run of terms, along a new first axis. The last run may be short."""
    (*kept, length), last = terms.shape, terms.ndim - 1
    count, rest = divmod(length, RUN)
    others = [views.along(axis + 1) for axis in range(last)]
    runs = views.remap(terms, (count, *kept, RUN), [*others, (0, ((0, RUN), (last + 1, 1)))])
    tail = views.remap(terms, (1, *kept, rest), [*others, views.along(last + 1, count * RUN)])
    parts = [operations.reduce(operation, part, [last + 1]) for part in (runs, tail) if part.size]
    return operations.concatenate(parts, 0)


def _reduced(operation: str, terms: Node) -> Node:
    return _in_levels(
        operations.reduce(operation, views.moved(terms, [0], terms.ndim - 1), [terms.ndim - 1])
    )


def _in_levels(node: Node) -> Node:
    if not isinstance(node, g.Reduce) or node.size >= _ENOUGH_RESULTS:
        return node
    operation, (terms,) = node.operation, node.args
    if terms.shape[-1] <= 2 * RUN:
        return node
    partial = _partial(operation, terms)
    if not operation.startswith("arg"):
        return _reduced(operation, partial)
    run = _reduced(operation, _partial(operation.removeprefix("arg"), terms))
    is_in_run = operations.apply(np.equal, positions(partial.shape, 0), run)
    within = _reduced("sum", operations.where(is_in_run, partial, scalar(0, g.INDEX)))
    return operations.apply(
        np.add, operations.apply(np.multiply, run, scalar(RUN, g.INDEX)), within
    )


def _as_reduction(node: Node) -> Node:
    (a, b), (m, n) = node.args, node.shape
    k = a.shape[1]
    if min(m, n, k) > _THIN or m * n * k > g.MAX_ELEMENTS:
        return node
    rows = views.remap(a, (m, n, k), [views.along(0), views.along(2)])
    columns = views.remap(b, (m, n, k), [views.along(2), views.along(1)])
    return operations.reduce("sum", operations.elementwise("multiply", a.dtype, rows, columns), [2])


def split(node: Node) -> Node:
    """For a node that is large, and in no loop."""
    return _in_levels(_as_reduction(node) if isinstance(node, g.Product) else node)
