"""Nodes that show the same elements in another shape."""

import math
from collections.abc import Sequence

import numpy as np

from .graph import Coordinate, Node, Remap, Reshape, Shape


def along(axis: int, offset: int = 0, step: int = 1) -> Coordinate:
    return offset, ((axis, step),)


def fixed(offset: int) -> Coordinate:
    return offset, ()


def _composed(inner: Coordinate, outer: Sequence[Coordinate]) -> Coordinate:
    offset, steps = inner[0], dict[int, int]()
    for axis, step in inner[1]:
        offset += step * outer[axis][0]
        for new_axis, new_step in outer[axis][1]:
            steps[new_axis] = steps.get(new_axis, 0) + step * new_step
    return offset, tuple(sorted(steps.items()))


def remap(node: Node, shape: Shape, coordinates: Sequence[Coordinate]) -> Node:
    if isinstance(node, Remap):
        coordinates = [_composed(inner, coordinates) for inner in node.coordinates]
        node = node.args[0]
    coordinates = [
        (offset, tuple((axis, step) for axis, step in steps if shape[axis] != 1))
        for offset, steps in coordinates
    ]
    same = [fixed(0) if extent == 1 else along(axis) for axis, extent in enumerate(shape)]
    if shape == node.shape and coordinates == same:
        return node
    return Remap(shape=shape, dtype=node.dtype, args=(node,), coordinates=tuple(coordinates))


def common_shape(*nodes: Node) -> Shape:
    try:
        return np.broadcast_shapes(*(node.shape for node in nodes))
    except ValueError:
        shapes = " and ".join(str(node.shape) for node in nodes)
        raise ValueError(
            f"shapes {shapes} do not broadcast. A fused function sees one problem, without the "
            "batch axes; add an axis with x[:, None]."
        ) from None


def broadcast(node: Node, shape: Shape) -> Node:
    added = len(shape) - node.ndim
    if added < 0 or any(
        own not in (1, n) for own, n in zip(node.shape, shape[added:], strict=True)
    ):
        raise ValueError(f"shape {node.shape} does not broadcast to {shape}.")
    coordinates = [fixed(0) if n == 1 else along(added + axis) for axis, n in enumerate(node.shape)]
    return remap(node, shape, coordinates)


def transpose(node: Node, axes: Sequence[int]) -> Node:
    coordinates = [along(list(axes).index(axis)) for axis in range(node.ndim)]
    return remap(node, tuple(node.shape[axis] for axis in axes), coordinates)


def moved(node: Node, axes: Sequence[int], to: int) -> Node:
    """With `axes` side by side, the first of them as axis `to`."""
    others = [axis for axis in range(node.ndim) if axis not in axes]
    return transpose(node, [*others[:to], *axes, *others[to:]])


def reshape(node: Node, shape: Shape) -> Node:
    if math.prod(shape) != node.size:
        raise ValueError(f"cannot reshape {node.shape} into {shape}.")
    kept = [axis for axis, extent in enumerate(shape) if extent != 1]
    if [shape[axis] for axis in kept] == [extent for extent in node.shape if extent != 1]:
        axes = iter(kept)
        return remap(node, shape, [fixed(0) if n == 1 else along(next(axes)) for n in node.shape])
    if isinstance(node, Reshape):
        return reshape(node.args[0], shape)
    return Reshape(shape=shape, dtype=node.dtype, args=(node,))


def viewed(node: Node) -> Node:
    return node.args[0] if isinstance(node, Remap) else node


def rearranged(node: Node) -> Node:
    """What the node shows, if it only orders that one's axes anew or changes those of length 1.
    Else the node itself."""
    if not isinstance(node, Remap) or not 0 < node.size == (whole := node.args[0]).size:
        return node
    moving = [
        (n, steps) for n, (_, steps) in zip(whole.shape, node.coordinates, strict=True) if n > 1
    ]
    axes = {
        steps[0][0]
        for n, steps in moving
        if len(steps) == 1 and (node.shape[steps[0][0]], steps[0][1]) == (n, 1)
    }
    return whole if len(axes) == len(moving) else node


def rearranged_back(node: Node, model: Node) -> Node:
    """It is to `node` as `rearranged(model)` is to `model`."""
    if (whole := rearranged(model)) is model:
        return node
    assert isinstance(model, Remap)
    origins = {steps[0][0]: at for at, (_, steps) in enumerate(model.coordinates) if steps}
    coordinates = [along(origins[a]) if a in origins else fixed(0) for a in range(model.ndim)]
    return remap(node, whole.shape, coordinates)
