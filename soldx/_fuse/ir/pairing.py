"""Lets two long sums share one pass, as the parts of a complex sum, if their terms share work.

The gradients of a function's scalar parameters are often such sums.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from . import graph as g
from . import operations
from .graph import Node
from .location import located
from .replaying import Replay
from .ufuncs import COSTLY, FORMULAS

_LONG = 256  # terms


def _is_long_sum(node: Node) -> bool:
    is_sum = isinstance(node, g.Reduce) and node.operation == "sum" and node.dtype.kind == "f"
    return is_sum and not node.ndim and node.scope.depth <= 0 and node.args[0].size >= _LONG


def _costly(terms: Node) -> set[Node]:
    """The divisions and functions that are computed for each term."""
    seen = set(pending := [terms])
    while pending:
        if isinstance(node := pending.pop(), g.Elementwise | g.Reshape):
            pending += (new := {arg for arg in node.args if arg.size == terms.size} - seen)
            seen |= new
    steps = (node for node in seen if isinstance(node, g.Elementwise))
    return {x for x in steps if FORMULAS[x.args[0].dtype.kind][x.operation].cost >= COSTLY}


def paired(outputs: Sequence[Node]) -> list[Node]:
    """Only what follows the last loop is looked at. It may leave equal nodes."""
    nodes = g.reachable(outputs)
    since = 1 + max((node.number for node in nodes if isinstance(node, g.Loop)), default=-1)
    sums = {x: _costly(x.args[0]) for x in nodes if x.number >= since and _is_long_sum(x)}
    known: set[Node] = set()  # the sums, and all that depends on one
    for node in nodes:
        if known.intersection(node.args):
            sums.pop(node, None)
        elif node not in sums:
            continue
        known.add(node)
    parts: dict[Node, Node] = {}
    for a, b in itertools.pairwise(x for x in sums if sums[x]):
        if a not in parts and a.dtype == b.dtype and sums[a] & sums[b]:
            with located(b.location):
                kind = np.result_type(a.dtype, 1j)
                terms = operations.elementwise("complex", kind, *a.args, *b.args)
                both = operations.reduce("sum", terms, [0])
                parts[a], parts[b] = (
                    operations.elementwise(x, a.dtype, both) for x in ("real", "imag")
                )
    return Replay(parts, min(x.number for x in parts))(outputs) if parts else list(outputs)
