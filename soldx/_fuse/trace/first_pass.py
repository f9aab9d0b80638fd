"""A Python number that starts a loop's state takes a NumPy type from the body. Most bodies cannot
tell if it has that type from the start, as in a sum from 0. This finds those that can."""

from collections.abc import Sequence

from ..ir import graph as g
from ..ir import ranges
from ..ir.graph import DType, Node
from ..ir.operations import COMPARISONS

_EXACT_IN_ANY_FLOAT = 2**24


def _tells_apart(variable: Node, dtype: DType, is_rounded: bool, nodes: Sequence[Node]) -> bool:
    """`is_rounded` says that Python's arithmetic and that of `dtype` differ only by rounding."""
    scalars = {variable}
    for node in nodes:
        if isinstance(node, g.Loop):
            if variable in node.initial and not is_rounded:
                return True
        elif scalars.intersection(node.args):
            operation = node.operation if isinstance(node, g.Elementwise) else ""
            is_harmless = operation in COMPARISONS or (operation, node.dtype) == ("cast", dtype)
            if is_rounded:
                if operation == "cast" and node.dtype.kind in "iu" and node.dtype != g.INDEX:
                    return True
            elif node.is_weak or (variable.is_weak and variable in node.args and not is_harmless):
                return True
            if node.is_weak or (node.dtype == g.BOOL and not node.ndim):
                scalars.add(node)
    return False


def differs(
    starts: Sequence[Node],
    variables: Sequence[Node],
    is_bool: Sequence[bool],
    ends: Sequence[Node],
    settled: Sequence[Node],
) -> bool:
    """Whether the body that made `ends` of `variables` might make others of `settled`."""
    nodes = g.reachable(ends, variables[0].scope.depth)
    for start, variable, flag, last in zip(starts, variables, is_bool, settled, strict=False):
        if (flag or (variable.is_weak and variable.dtype == g.INDEX)) and not last.is_weak:
            is_small = max(map(abs, ranges.of(start))) <= _EXACT_IN_ANY_FLOAT
            if _tells_apart(variable, last.dtype, last.dtype.kind in "fc" and is_small, nodes):
                return True
    return False
