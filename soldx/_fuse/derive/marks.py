"""Array functions with which a rule says how it is to be differentiated in turn."""

from typing import Any

from ..ir import operations, views
from ..ir.graph import Elementwise, Node
from ..trace.tracer import Tracer, node_of


def array(node: Node) -> Any:
    """For a rule, which must not meet the arithmetic of Python's numbers."""
    return Tracer(operations.cast(node, node.dtype) if node.is_weak else node)


def marked(operation: str, node: Node) -> Node:
    return Elementwise(shape=node.shape, dtype=node.dtype, args=(node,), operation=operation)


def constant(x: Any) -> Any:
    """`x`, with no derivative."""
    return Tracer(marked("constant", node_of(x)))


def kink(x: Any) -> Any:
    """`x`, with a derivative of NaN."""
    return Tracer(marked("kink", node_of(x)))


def _pair(operation: str, *values: Any) -> Any:
    nodes = operations.promoted(list(map(node_of, values)))
    shape = views.common_shape(*nodes)
    args = tuple(views.broadcast(node, shape) for node in nodes)
    return Tracer(Elementwise(shape=shape, dtype=args[0].dtype, args=args, operation=operation))


def standing_for(value: Any, model: Any) -> Any:
    """`value`, with the derivative of `model`, which is computed only as far as that needs."""
    return _pair("standing_for", value, model)


def times(g: Any, x: Any) -> Any:
    """`g * x`, but 0 where `g` is 0 whatever `x` is. Even there, its derivative by `g` is `x`."""
    return _pair("times", g, x)
