"""A node's gradient, while its parts are being gathered."""

from typing import NamedTuple

import numpy as np

from ..ir import indexing, operations, views
from ..ir.constants import full, scalar
from ..ir.graph import ANYWHERE, DType, Node, Shape


def nothing(shape: Shape, dtype: DType) -> Node:
    """Negative zeros, to which a compiler need not add."""
    return full(shape, complex(-0.0, -0.0) if dtype.kind == "c" else -0.0, dtype)


def plus(a: Node, b: Node) -> Node:
    return operations.apply(np.add, a, b)


def both(a: Node | None, b: Node | None) -> Node | None:
    """Of masks, where None holds everywhere."""
    return operations.apply(np.logical_and, a, b) if a and b else a or b


def fitted(node: Node, dtype: DType) -> Node:
    if node.dtype.kind == "c" and dtype.kind != "c":
        node = operations.elementwise("real", operations.real_dtype(node.dtype), node)
    return operations.cast(node, dtype)


def conjugated(node: Node) -> Node:
    return operations.apply(np.conjugate, node) if node.dtype.kind == "c" else node


class Dense(NamedTuple):
    """It is `value` where the loss uses the node. Elsewhere it is 0, and `value` may be NaN.

    So an untaken branch adds nothing, while a gradient that just happens to be 0 gives NaN with an
    infinite slope, as it must.
    """

    value: Node
    used: Node | None = None  # a scalar, or of the same shape

    @property
    def exact(self) -> Node:
        if not self.used:
            return self.value
        return operations.where(self.used, self.value, nothing((), self.value.dtype))

    @property
    def is_any_used(self) -> Node | None:
        """A mask that no data decide is not worth a reduction."""
        if not self.used or not self.used.ndim:
            return self.used
        if self.used.scope is ANYWHERE:
            return None
        return operations.reduce("any", self.used, range(self.used.ndim))


def either(*masks: Node | None) -> Node | None:
    found, *others = dict.fromkeys(masks or [None])
    for other in others:
        found = found and other and operations.apply(np.logical_or, found, other)
    return found


class Rows(NamedTuple):
    """Values to add to `gradient[indices]` where they are valid, as a Scatter does."""

    values: Node
    valid: Node
    indices: tuple[Node, ...]
    used: Node | None = None  # a scalar, without which none is valid


Part = Dense | Rows


def total(node: Node, parts: list[Part], onto: Node | None = None) -> Dense:
    """The sum of a gradient's parts, which `onto` joins."""
    dense = [Dense(onto)] if onto else []
    dense += [part for part in parts if isinstance(part, Dense)]
    rows = [part for part in parts if isinstance(part, Rows)]
    used = either(*(part.used for part in dense), *(part.used for part in rows))
    value, *others = [
        part.value if part.used is used and not rows else part.exact for part in dense
    ] or [nothing(node.shape, node.dtype)]
    for other in others:
        value = plus(value, other)
    for part in rows:
        value = indexing.scatter(value, part.indices, part.values, part.valid)
    return Dense(value, used)


def final(node: Node, parts: list[Part]) -> Node:
    """The gradient as a user sees it, with no negative zeros."""
    exact = views.broadcast(total(node, parts).exact, node.shape)
    return plus(exact, scalar(0, node.dtype))
