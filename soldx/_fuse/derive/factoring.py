"""Finds the factors of a matrix's gradient, which take less room than it does."""

from ..ir import graph as g
from ..ir import operations, views
from ..ir.graph import Node
from .gradients import Dense

Factors = list[tuple[Node, Node]]  # the matrix is the sum of a.T @ b over these pairs


def _line(node: Node, axis: int, length: int) -> Node | None:
    """As one row, a matrix or a scalar that changes along this axis at most."""
    if not node.ndim:
        return views.broadcast(node, (1, length))
    if not isinstance(node, g.Remap):
        return None
    if any(own != axis for _, steps in node.coordinates for own, _ in steps):
        return None
    along = [views.along(1) if own == axis else views.fixed(0) for own in range(2)]
    return views.remap(node, (1, length), along)


def _masked(found: Factors, mask: Node, shape: g.Shape) -> Factors | None:
    if rows := _line(mask, 0, shape[0]):
        return [(Dense(a, rows).exact, b) for a, b in found]
    columns = _line(mask, 1, shape[1])
    return [(a, Dense(b, columns).exact) for a, b in found] if columns else None


def factors(node: Node) -> Factors | None:
    """None unless it is a sum of products."""
    if node.ndim != 2:
        return None
    if isinstance(node, g.Product):
        return [(views.transpose(node.args[0], (1, 0)), node.args[1])]
    if isinstance(node, g.Remap) and node.coordinates == (views.along(1), views.along(0)):
        found = factors(node.args[0]) if node.size == node.args[0].size else None
        return found and [(b, a) for a, b in found]
    match node.operation if isinstance(node, g.Elementwise) else "", node.args:
        case "add", (a, b):
            return [*left, *right] if (left := factors(a)) and (right := factors(b)) else None
        case "where", (mask, chosen, g.Constant(value=other)) if not other.any():
            return (found := factors(chosen)) and _masked(found, mask, node.shape)
        case "multiply", pair:
            for a, b in pair, pair[::-1]:
                if (row := _line(a, 0, node.shape[0])) and (column := _line(b, 1, node.shape[1])):
                    return [(row, column)]
    return None


def joined(found: Factors) -> list[Node]:
    """As one pair."""
    return [operations.concatenate(side, 0) for side in zip(*found, strict=True)]
