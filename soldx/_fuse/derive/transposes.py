"""The reverse rule of each kind of node but loops: from its gradient to that of one argument."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir import graph as g
from ..ir import indexing, operations, views
from ..ir.constants import full, positions, scalar
from ..ir.graph import BOOL, INDEX, Node
from ..trace.tracer import node_of
from .gradients import Dense, Part, Rows, both, conjugated, fitted, nothing
from .marks import array
from .slopes import REACHES, SELF_ADJOINT, WEIGHTS, slopes_of, values_of


def _linear(transpose: Callable[[Node], Node], gradient: Dense) -> Dense:
    """For a transpose that moves and adds elements, and so serves a mask as well."""
    if not gradient.used or not gradient.used.ndim:
        return Dense(transpose(gradient.value), gradient.used)
    value = transpose(gradient.exact)
    if gradient.used.scope is g.ANYWHERE and value.size < gradient.value.size:
        return Dense(value)  # as in `is_any_used`
    return Dense(value, transpose(gradient.used))


def _summed(node: Node, axes: list[int]) -> Node:
    operation = "any" if node.dtype == BOOL else "sum"
    return operations.reduce(operation, node, axes, keepdims=True) if axes else node


def _blank(shape: g.Shape, dtype: g.DType) -> Node:
    return full(shape, False, BOOL) if dtype == BOOL else nothing(shape, dtype)


def _elementwise(node: g.Elementwise, at: int, gradient: Dense) -> Dense:
    arg, values, slope = node.args[at], values_of(node), slopes_of(node)[at]
    assert slope
    turned = (lambda x: x) if node.operation in SELF_ADJOINT else conjugated
    value = fitted(turned(node_of(slope(array(turned(gradient.value)), *values))), arg.dtype)
    reach = REACHES.get(node.operation, (None,) * 3)[at]
    used = both(gradient.used, node_of(reach(*values)) if reach else None)
    if arg.shape == node.shape:
        return Dense(value, used)
    every = list(range(node.ndim))
    return _linear(lambda x: views.reshape(_summed(x, every), ()), Dense(value, used))


def _padded(node: Node, axis: int, start: int, length: int) -> Node:
    before, after = (
        _blank((*node.shape[:axis], count, *node.shape[axis + 1 :]), node.dtype)
        for count in (start, length - start - node.shape[axis])
    )
    return operations.concatenate([before, node, after], axis)


def _unsliced(view: g.Remap, values: Node) -> Node:
    """Where each coordinate follows an axis of its own, in unit steps."""
    shape, coordinates, starts = [], [views.fixed(0)] * view.ndim, []
    for at, (offset, steps) in enumerate(view.coordinates):
        shape.append(view.shape[steps[0][0]] if steps else 1)
        for axis, step in steps:
            back = (shape[-1] - 1) * (step < 0)
            coordinates[axis], offset = views.along(at, back, step), offset - back
        starts.append(offset)
    values = views.remap(values, tuple(shape), coordinates)
    for axis in sorted(range(len(shape)), key=lambda at: view.args[0].shape[at] / shape[at]):
        values = _padded(values, axis, starts[axis], view.args[0].shape[axis])
    return values


def _undone(view: g.Remap, values: Node) -> Node:
    """Where each coordinate follows at most one axis, as in a diagonal or a slice with a step."""
    shape, picked, found = view.args[0].shape, array(scalar(True, BOOL)), dict[int, Any]()
    for at, (offset, steps) in enumerate(view.coordinates):
        distance = array(positions(shape, at)) - offset
        for axis, step in steps:
            index = found.setdefault(axis, distance // step if step != 1 else distance)
            picked = picked & (index >= 0) & (index < view.shape[axis])
            distance = distance - index * step
        picked = picked & (distance == 0)
    indices = [node_of(found.get(axis, np.int64(0))) for axis in range(view.ndim)]
    return indexing.gather(values, indices, node_of(picked), trusted=True)


def coordinates_of(view: g.Remap, indices: list[Node]) -> tuple[Node, ...]:
    """Where the elements at these indices lie in the argument."""
    return tuple(
        node_of(sum((array(indices[axis]) * step for axis, step in steps), np.int64(offset)))
        for offset, steps in view.coordinates
    )


def _remap(node: g.Remap, at: int, gradient: Dense) -> Dense:
    every = [steps for _, steps in node.coordinates]
    uses = Counter(axis for steps in every for axis, _ in steps)
    repeated = [axis for axis, n in enumerate(node.shape) if n > 1 and axis not in uses]

    def transpose(values: Node) -> Node:
        values = _summed(values, repeated)
        if any(len(steps) > 1 for steps in every):
            indices = [positions(values.shape, axis) for axis in range(node.ndim)]
            blank = _blank(node.args[0].shape, values.dtype)
            return indexing.scatter(blank, coordinates_of(node, indices), values)
        is_slice = all(abs(step) == uses[axis] == 1 for steps in every for axis, step in steps)
        return (_unsliced if is_slice else _undone)(node, values)

    return _linear(transpose, gradient)


def _reshape(node: g.Reshape, at: int, gradient: Dense) -> Dense:
    return _linear(lambda x: views.reshape(x, node.args[0].shape), gradient)


def _concatenate(node: g.Concatenate, at: int, gradient: Dense) -> Dense:
    start = sum(part.shape[node.axis] for part in node.args[:at])
    coordinates = [views.along(axis, start * (axis == node.axis)) for axis in range(node.ndim)]
    return _linear(lambda x: views.remap(x, node.args[at].shape, coordinates), gradient)


def _gather(node: g.Gather, at: int, gradient: Dense) -> Rows:
    _, valid, *indices = node.args
    return Rows(gradient.exact, valid, tuple(indices), gradient.is_any_used)


def _where_valid(values: Node, valid: Node, gradient: Dense) -> Dense:
    if isinstance(valid.args[0] if isinstance(valid, g.Remap) else valid, g.Constant):
        return Dense(values, gradient.is_any_used)
    valid = views.reshape(valid, (*valid.shape, *[1] * (values.ndim - valid.ndim)))
    return Dense(values, both(gradient.is_any_used, views.broadcast(valid, values.shape)))


def _scatter(node: g.Scatter, at: int, gradient: Dense) -> Dense:
    """It adds or sets, since `smoothed` has rewritten any other."""
    table, valid, _, *indices = node.args
    if at == 0 and node.operation == "add":
        return gradient
    if at == 0:
        zero, exact = scalar(0, node.dtype), gradient.exact
        cleared = indexing.scatter(exact, indices, zero, valid, "set", node.is_unique)
        return Dense(cleared, gradient.is_any_used)
    if node.operation == "set" and not node.is_unique:  # the last one holds
        order = views.reshape(positions((valid.size,), 0), valid.shape)
        blank = full(table.shape[: len(indices)], 0, INDEX)
        last = indexing.scatter(blank, indices, order, valid, "set")
        last = indexing.gather(last, indices, valid, trusted=True)
        valid = operations.apply(np.logical_and, valid, operations.apply(np.equal, last, order))
    found = indexing.gather(gradient.exact, indices, valid, trusted=True)
    return _where_valid(found, valid, gradient)


def _keep(node: g.Keep, at: int, gradient: Dense) -> Dense:
    """No two passes set the same row."""
    _, valid, row = node.args
    found = indexing.gather(gradient.exact, [row], valid, trusted=True)
    return _where_valid(found, valid, gradient)


def _reduce(node: g.Reduce, at: int, gradient: Dense) -> Dense:
    (terms,), (weigh, reach) = node.args, WEIGHTS[node.operation]

    def spread(x: Node) -> Node:
        return views.broadcast(views.reshape(x, (*x.shape, 1)), terms.shape)

    value, used = spread(gradient.value), gradient.used
    used = spread(used) if used and used.ndim else used
    values = array(node)[..., None] if node.ndim else array(node), array(terms)
    if weigh:
        value = operations.apply(np.multiply, value, conjugated(node_of(weigh(*values))))
    return Dense(value, both(used, node_of(reach(*values)) if reach else None))


def _product(node: g.Product, at: int, gradient: Dense) -> Dense:
    other, used = conjugated(views.transpose(node.args[1 - at], (1, 0))), gradient.used
    value = gradient.exact if used and used.ndim else gradient.value
    if used and used.ndim and used.scope is not g.ANYWHERE:  # of rows and columns
        other = Dense(other, views.transpose(_summed(used, [at]), (1, 0))).exact
        used = views.broadcast(_summed(used, [1 - at]), node.args[at].shape)
    elif used and used.ndim:
        used = None
    return Dense(operations.matmul(*((other, value) if at else (value, other))), used)


# Each takes the node, the argument's position and the node's gradient.
TRANSPOSES: dict[type, Callable[[Any, int, Dense], Part]] = {
    g.Elementwise: _elementwise,
    g.Remap: _remap,
    g.Reshape: _reshape,
    g.Concatenate: _concatenate,
    g.Gather: _gather,
    g.Scatter: _scatter,
    g.Keep: _keep,
    g.Reduce: _reduce,
    g.Product: _product,
}
