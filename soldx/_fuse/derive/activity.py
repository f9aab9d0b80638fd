"""Finds the nodes through which a change of some values reaches others."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from ..._descriptor.operation import without_derivative
from ..ir import graph as g
from ..ir.graph import Node
from ..ir.replaying import needed
from .slopes import slopes_of


def is_inexact(node: Node) -> bool:
    return node.dtype.kind in "fc" and node.size > 0


def _carriers(node: Node) -> Sequence[Node]:
    """The arguments from which a change can reach the node."""
    if isinstance(node, g.Elementwise):
        pairs = zip(node.args, slopes_of(node), strict=True)
        return [arg for arg, slope in pairs if slope and is_inexact(arg)]
    if isinstance(node, g.Result | g.Loop):
        return () if isinstance(node, g.Loop) else node.args
    return list(filter(is_inexact, node.operands if isinstance(node, g.Apply) else node.args))


def between(sources: Collection[Node], outputs: Iterable[Node]) -> set[Node]:
    """In loops too. A loop is among them if one of its results is."""
    readers = defaultdict(list)
    for node, carriers in needed(filter(is_inexact, outputs), set(sources), _carriers).items():
        for carrier in carriers:
            readers[carrier].append(node)
        readers[node] += []
    found = set(pending := [source for source in sources if source in readers])
    while pending:
        pending += (new := set(readers[pending.pop()]) - found)
        found |= new
    found |= {node.args[0] for node in found if isinstance(node, g.Result) and node not in sources}
    if calls := [node for node in found if isinstance(node, g.Call)]:
        call = min(calls, key=lambda node: node.number)
        at = f"\n  at {call.location}" if call.location else ""
        raise TypeError(f"{without_derivative(call.spec)}{at}")
    return found
