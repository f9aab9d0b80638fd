"""Spares a pass the half of a matrix that nothing reads."""

from ..._routines.record import Part
from ..ir import graph as g
from ..ir.graph import Node


def _counted_axis(node: Node) -> int | None:
    """The axis along which its elements are 0, 1, 2, ..., if there is one."""
    match node:
        case g.Remap(args=(g.Positions(),), coordinates=((0, ((axis, 1),)),)):
            return axis
    return None


def _is_diagonal_number(node: Node) -> bool:
    """Whether each element is its column less its row."""
    is_difference = isinstance(node, g.Elementwise) and node.operation == "subtract"
    return is_difference and list(map(_counted_axis, node.args)) == [1, 0]


def selected_part(node: Node) -> Part:
    """Of its second argument, if it is `np.tril` or `np.triu` of a matrix."""
    if not isinstance(node, g.Elementwise) or node.operation != "where" or node.ndim != 2:
        return "whole"
    match node.args[0]:
        case g.Elementwise(operation="less_equal", args=(left, g.Constant(shape=(), value=k))):
            return "lower" if _is_diagonal_number(left) and k <= 0 else "whole"
        case g.Elementwise(operation="less_equal", args=(g.Constant(shape=(), value=k), right)):
            return "upper" if _is_diagonal_number(right) and k >= 0 else "whole"
    return "whole"
