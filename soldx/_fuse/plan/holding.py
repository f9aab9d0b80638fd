"""Finds values that are cheap to compute again, and are worth holding for another reason."""

from collections.abc import Sequence
from itertools import accumulate

from ..ir import graph as g
from ..ir.graph import Node

_MAX_BRANCHES = 64
_SMALL_SHARE = 1 / 4  # of an array
_MOST_FETCHED = 4096  # bytes
_MAX_FOLLOWED = 8  # arrays behind one value

_MADE_BY_A_STEP = g.Reduce | g.Product | g.Result | g.Variable | g.Scatter


def _bytes(*nodes: Node) -> int:
    return sum(node.size * node.dtype.itemsize for node in nodes)


def _operands(node: Node) -> Sequence[Node]:
    """Those whose expressions become part of its own."""
    return () if isinstance(node, _MADE_BY_A_STEP | g.Call | g.Loop) else node.args


def is_for_an_exception(loop: g.Loop) -> bool:
    """Whether its count is a flag. Such a loop is taken to be skipped by nearly every problem."""
    count = loop.count
    while isinstance(count, g.Elementwise) and count.operation == "cast":
        count = count.args[0]
    return count.dtype == g.BOOL


def accumulations(nodes: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    """Those that, unless held, keep more than their own size alive while another array is made.

    In an unrolled `x = x + a @ x`, each `x` would keep every earlier product.
    """
    last_use = {arg: at for at, node in enumerate(nodes) for arg in node.args}
    last_use |= {u: at for at, n in enumerate(nodes) if isinstance(n, g.Loop) for u in n.ends}
    last_use |= dict.fromkeys(outputs, len(nodes))
    made_before = [0, *accumulate(isinstance(n, _MADE_BY_A_STEP) and n.ndim > 0 for n in nodes)]
    behind: dict[Node, set[Node]] = {}  # the held arrays that a value's expression reads
    found = set()
    for at, node in enumerate(nodes):
        behind[node] = {array for operand in _operands(node) for array in behind[operand]}
        spent = (array for array in behind[node] if last_use[array] <= at)
        end = min(last_use.get(node, at) + 1, len(nodes))
        if _bytes(*spent) > _bytes(node) and made_before[end] > made_before[at + 1]:
            found.add(node)
        if node in found or isinstance(node, _MADE_BY_A_STEP) or len(behind[node]) > _MAX_FOLLOWED:
            behind[node] = {node} if node.ndim else set()
    return found


def branching(nodes: Sequence[Node]) -> set[Node]:
    """The concatenations that would put too many branches into each reader's text."""
    branches: dict[Node, int] = {}
    found = set()
    for node in nodes:
        combine = sum if isinstance(node, g.Concatenate) else max
        branches[node] = combine([branches[operand] for operand in _operands(node)] or [1])
        if branches[node] > _MAX_BRANCHES:
            found.add(node)
            branches[node] = 1
    return found


def read_before_changes(nodes: Sequence[Node]) -> set[Node]:
    """The small parts that are read of a scatter's table. Held, they leave it free to change."""
    tables = {node.args[0] for node in nodes if isinstance(node, g.Scatter)}
    if not tables:
        return set()
    for loop in (node for node in nodes if isinstance(node, g.Loop)):  # inner ones come first
        tables |= {start for start, v in zip(loop.initial, loop.state, strict=True) if v in tables}
    indexed = {node.args[0] for node in nodes if isinstance(node, g.Gather)}
    shown = {table: table for table in tables if not isinstance(table, g.Input)}
    found = set[Node]()
    for node in nodes:
        if isinstance(node, g.Gather | g.Remap | g.Reshape) and (table := shown.get(node.args[0])):
            if node.size <= _SMALL_SHARE * table.size and node not in indexed:
                found.add(node)
            else:
                shown.setdefault(node, table)
    return found


def factors_in_loops(nodes: Sequence[Node]) -> set[Node]:
    """The small arrays in global memory that a loop's products would fetch again and again."""
    found = set()
    for product in (n for n in nodes if isinstance(n, g.Product) and n.scope.depth > 0):
        for factor in product.args:
            array = factor.args[0] if isinstance(factor, g.Remap) else factor
            is_own = isinstance(array, g.Input) and not array.is_shared
            if (is_own or isinstance(array, g.Gather)) and _bytes(array) <= _MOST_FETCHED:
                found.add(array)
    return found
