"""Reading and replacing the parts of a node that an index picks."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import failures, operations, ranges, views
from .constants import constant, plain_array, positions, scalar
from .graph import BOOL, INDEX, DType, Gather, Input, Length, Node, Scatter, Shape
from .operations import apply, cast, where

Item = int | slice | Node | None

_BAD_INDEX = "an index is negative or too large"
_FEW_PLACES = 32  # among which a select for each is quicker than a store, and stays in registers


def _position(index: Any, axis: int, extent: int) -> Any:
    """Constant indices count from the end if they are negative, as in NumPy."""
    if np.any((index < -extent) | (index >= extent)):
        raise IndexError(f"index {index} is out of bounds for axis {axis} with size {extent}.")
    return index + extent * (index < 0)


def as_index(node: Node) -> Node:
    if node.dtype == BOOL:
        raise TypeError(
            "a traced mask would give a shape that depends on the data. "
            "Use np.where(mask, x, 0), which keeps the shape."
        )
    if node.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, not {node.dtype}. Use .astype(int).")
    index = cast(node, INDEX)
    return ranges.limited(index, ranges.of(node)) if node.is_weak else index


def _is_surely_in_range(table: Node, axis: int, index: Node) -> bool:
    """As a loop's counter may be. A shared array's length can differ from call to call."""
    least, most = ranges.of(index) if index.size else (-1, -1)
    return 0 <= least <= most < table.shape[axis] and not _has_any_length(table, axis)


def _has_any_length(table: Node, axis: int) -> bool:
    return isinstance(table, Input) and table.is_shared and axis == 0


def _in_range(table: Node, axis: int, index: Node) -> Node:
    end = scalar(table.shape[axis], INDEX)
    if isinstance(table, Input) and _has_any_length(table, axis):
        end = Length(shape=(), dtype=INDEX, of=table)
    inside = apply(np.greater_equal, index, scalar(0, INDEX)), apply(np.less, index, end)
    return apply(np.logical_and, *inside)


def _checked(table: Node, indices: Sequence[Node], wanted: Node) -> Node:
    """Where the indices are wanted and in range. One that is not in range spoils the problem."""
    if all(_is_surely_in_range(table, *pair) for pair in enumerate(indices)):
        return wanted
    valid = wanted
    for axis, index in enumerate(indices):
        valid = apply(np.logical_and, valid, _in_range(table, axis, index))
    bad = apply(np.not_equal, valid, wanted)
    if not bad.size and not wanted.ndim:  # NumPy checks a scalar even beside an empty array
        tests = [_in_range(table, at, index) for at, index in enumerate(indices) if not index.ndim]
        for inside in tests:
            failures.fail_if(apply(np.greater, wanted, inside), IndexError, _BAD_INDEX)
    failures.fail_if(bad, IndexError, _BAD_INDEX)
    return valid


def gather(
    table: Node, indices: Sequence[Node], wanted: Node | None = None, trusted: bool = False
) -> Node:
    """table[indices], and zeros where they are not `wanted`. `trusted` ones are in range there."""
    wanted = wanted or scalar(True, BOOL)
    guards = [wanted if trusted else _checked(table, indices, wanted), *indices]
    shape = views.common_shape(*guards)
    args = (table, *(views.broadcast(guard, shape) for guard in guards))
    node = Gather(shape=(*shape, *table.shape[len(indices) :]), dtype=table.dtype, args=args)
    node.is_typed_by_constants = table.is_typed_by_constants
    return node


def scatter(
    table: Node,
    indices: Sequence[Node],
    values: Node,
    valid: Node | None = None,
    operation: str = "add",
    is_unique: bool = False,
) -> Node:
    """As `Scatter` says. The values have the table's dtype, and valid indices are in range."""
    valid, places, row = valid or scalar(True, BOOL), *_parted(table.shape, len(indices))
    shape = views.common_shape(valid, *indices)
    valid, *indices = (views.broadcast(guard, shape) for guard in (valid, *indices))
    values = views.broadcast(values, (*shape, *row))
    if not values.size or not table.size:
        return table
    if math.prod(places) <= _FEW_PLACES and (not shape or operation == "add"):
        return _by_selects(table, indices, values, valid, operation)
    return Scatter(
        shape=table.shape,
        dtype=table.dtype,
        args=(table, valid, values, *indices),
        operation=operation,
        is_unique=is_unique or not shape,
    )


def _parted(shape: Shape, axis: int) -> tuple[Shape, Shape]:
    return shape[:axis], shape[axis:]


def _by_selects(
    table: Node, indices: Sequence[Node], values: Node, valid: Node, operation: str
) -> Node:
    places, row = _parted(table.shape, len(indices))
    hits = valid
    for axis, each in enumerate(indices):
        here = positions((*places, *valid.shape), axis)
        hits = apply(np.logical_and, hits, apply(np.equal, here, each))
    hits = views.reshape(hits, (*hits.shape, *[1] * len(row)))
    if valid.ndim:
        terms, axes = where(hits, values, scalar(0, table.dtype)), range(valid.ndim)
        total = "any" if table.dtype == BOOL else "sum"
        return apply(
            np.add, table, operations.reduce(total, terms, [len(places) + a for a in axes])
        )
    if operation != "set":
        values = operations.elementwise(operation, table.dtype, table, values)
    return where(hits, values, table)


def _as_item(item: Any) -> Any:
    if isinstance(item, list | tuple | range | np.ndarray):
        item = (
            plain_array(item) if np.size(item) or hasattr(item, "dtype") else np.array(item, INDEX)
        )
    if isinstance(item, bool | np.bool_) or (_is_mask(item) and not item.ndim):
        raise IndexError("True and False are not indices here. Use None for a new axis.")
    return item


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == BOOL


def _axes_used(item: Any) -> int:
    return int(item.ndim) if _is_mask(item) else item is not None and item is not Ellipsis


def _expanded(key: Sequence[Any], shape: Shape) -> list[Any]:
    """With an item for every axis, and constant masks as their positions."""
    key = list(map(_as_item, key))
    spare = len(shape) - sum(map(_axes_used, key))
    ellipses = [at for at, item in enumerate(key) if item is Ellipsis]
    if spare < 0 or len(ellipses) > 1:
        raise IndexError(
            f"too many indices for a value with {len(shape)} axes. A fused function sees one "
            "problem, without the batch axes."
        )
    at = ellipses[0] if ellipses else len(key)
    items: list[Any] = []
    whole_axes: list[Any] = [slice(None)] * spare
    for item in *key[:at], *whole_axes, *key[at + 1 :]:
        axes, shape = shape[: _axes_used(item)], shape[_axes_used(item) :]
        if _is_mask(item) and item.shape != axes:
            raise IndexError(f"a mask of shape {item.shape} does not match axes of shape {axes}.")
        items += item.nonzero() if _is_mask(item) else [item]
    return items


def _items(node: Node, key: Sequence[Any]) -> list[Item]:
    items: list[Item] = []
    axis = 0
    for item in _expanded(key, node.shape):
        if isinstance(item, Node):
            item = as_index(item)
        elif isinstance(item, np.ndarray) and item.dtype.kind in "iu":
            item = constant(_position(item.astype(INDEX), axis, node.shape[axis]))
        elif item is not None and not isinstance(item, slice):
            if not hasattr(item, "__index__") or isinstance(item, np.ndarray):
                raise IndexError(f"an index is an integer, a slice, None or ..., not {item!r}.")
            item = _position(operator.index(item), axis, node.shape[axis])
        items.append(item)
        axis += item is not None
    return items


def is_spacer(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def index(node: Node, key: Sequence[Any]) -> Node:
    items = _items(node, key)
    shape: list[int] = []
    coordinates, picked, indices = [], [], []
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, int):
            coordinates.append(views.fixed(item))
        else:
            steps = range(node.shape[len(coordinates)])
            if isinstance(item, slice):
                steps = steps[item]
            else:
                picked.append(len(shape))
                indices.append(item)
            coordinates.append(views.along(len(shape), steps.start, steps.step))
            shape.append(len(steps))
    sliced = views.remap(node, tuple(shape), coordinates)
    if not indices:
        return sliced
    is_constant = not any(isinstance(item, Node) for item in key)
    found = gather(views.moved(sliced, picked, 0), indices, trusted=is_constant)
    # As in NumPy, the indices' axes stay in place unless a slice, None or ... comes between them.
    places = [at for at, item in enumerate(key) if not is_spacer(item)]
    adjacent = places[-1] - places[0] == len(places) - 1
    return views.moved(found, range(len(views.common_shape(*indices))), picked[0] * adjacent)


def _flat_positions(node: Node) -> Node:
    return views.reshape(positions((node.size,), 0), node.shape)


def _is_basic(items: Sequence[Item]) -> bool:
    return not any(isinstance(item, Node) and item.ndim for item in items)


def _through_slices(node: Node, items: Sequence[Item], values: Node) -> tuple[Node, Node]:
    """For each element of the node, whether it is picked, and if so the value meant for it."""
    picked, indices, axis = scalar(True, BOOL), [], 0
    for item in items:
        if item is None:
            indices.append(scalar(0, INDEX))
            continue
        here = positions(node.shape, axis)
        if isinstance(item, slice):
            steps = range(node.shape[axis])[item]
            offset = apply(np.subtract, here, scalar(steps.start, INDEX))
            tests = []
            if steps.step != 1:
                tests.append(
                    apply(np.logical_not, apply(np.fmod, offset, scalar(steps.step, INDEX)))
                )
                offset = apply(np.floor_divide, offset, scalar(steps.step, INDEX))
            if len(steps) < node.shape[axis]:
                tests.append(apply(np.greater_equal, offset, scalar(0, INDEX)))
                tests.append(apply(np.less, offset, scalar(len(steps), INDEX)))
            indices.append(offset)
        else:
            tests = [apply(np.equal, here, item if isinstance(item, Node) else scalar(item, INDEX))]
        for test in tests:
            picked = apply(np.logical_and, picked, test)
        axis += 1
    return picked, gather(values, indices, picked, trusted=True) if indices else values


def _through_positions(node: Node, targets: Node, values: Node, add: bool) -> tuple[Node, Node]:
    """The same for any index. Where it repeats, the values add up, or else the last one holds."""
    here = views.reshape(_flat_positions(node), (*node.shape, 1))
    targets, values = (views.reshape(part, (part.size,)) for part in (targets, values))
    hits, last_axis = apply(np.equal, here, targets), [node.ndim]
    order = where(hits, positions(targets.shape, 0), scalar(-1, INDEX))
    last = operations.reduce("max", order, last_axis)
    picked = apply(np.greater_equal, last, scalar(0, INDEX))
    if not add:
        return picked, gather(values, [last], picked, trusted=True)
    terms = where(hits, values, scalar(0, node.dtype))
    return picked, operations.reduce("any" if node.dtype == BOOL else "sum", terms, last_axis)


def _is_worth_a_scatter(node: Node, items: Sequence[Item], count: int) -> bool:
    """Otherwise a pass over the whole node picks between its elements and the `count` new ones."""
    if node.size <= 2 * _FEW_PLACES:
        return False
    is_repeated = node.scope.depth > 0 and count * _FEW_PLACES < node.size
    return is_repeated or any(isinstance(item, Node) for item in items)


def _scattered(node: Node, key: Sequence[Any], values: Node, add: bool) -> Node:
    """An index that is out of range fails the problem."""
    used = sum(_axes_used(_as_item(item)) for item in key)
    places = node.shape if any(item is Ellipsis for item in key) else node.shape[:used]
    items, operation = _items(node, key), "add" if add else "set"
    if all(isinstance(item, Node) for item in key):
        indices = [item for item in items if isinstance(item, Node)]
        return scatter(
            node, indices, values, _checked(node, indices, scalar(True, BOOL)), operation
        )
    indices = [index(positions(places, axis), key) for axis in range(len(places))]
    return scatter(node, indices, values, None, operation, _is_basic(items))


def fitted(values: Node, shape: Shape) -> Node:
    """Broadcast as for an assignment, which also drops leading axes of length 1."""
    extra = max(0, values.ndim - len(shape))
    if set(values.shape[:extra]) == {1}:
        values = views.reshape(values, values.shape[extra:])
    return views.broadcast(values, shape)


def _through_mask(node: Node, mask: Node, values: Node, add: bool) -> Node:
    """For a traced mask, every place that it picks must take the same values."""
    own, rest = node.shape[: mask.ndim], node.shape[mask.ndim :]
    if mask.shape != own:
        raise IndexError(f"a mask of shape {mask.shape} does not match axes of shape {own}.")
    values = fitted(values, rest)
    picked = views.reshape(mask, (*own, *[1] * len(rest)))
    return where(picked, apply(np.add, node, values) if add else values, node)


def storable(values: Node, dtype: DType) -> Node:
    if not np.can_cast(values.dtype, dtype, "same_kind") and not (
        values.is_weak and values.dtype.kind == "i" and dtype.kind == "u"
    ):
        raise TypeError(f"{values.dtype} values do not fit in {dtype}. Use .astype on one.")
    return cast(values, dtype)


def updated(node: Node, key: Sequence[Any], values: Node, add: bool) -> Node:
    """The node with `values` put in, or added to, the part that `key` picks."""
    values = storable(values, node.dtype)
    if len(key) == 1 and isinstance(mask := key[0], Node) and mask.dtype == BOOL:
        return _through_mask(node, mask, values, add)
    targets = index(_flat_positions(node), key)  # which also checks traced indices
    values = fitted(values, targets.shape)
    if not targets.size:
        return node
    if all(map(is_spacer, key)) and targets.size == node.size:  # which at most reverses axes
        forward = [item for item in key if item is not None]
        placed = index(views.reshape(values, node.shape), forward)
        return apply(np.add, node, placed) if add else placed
    if _is_worth_a_scatter(node, items := _items(node, key), targets.size):
        return _scattered(node, key, values, add)
    if _is_basic(items):
        picked, placed = _through_slices(node, items, values)
    else:
        picked, placed = _through_positions(node, targets, values, add)
    return where(picked, apply(np.add, node, placed) if add else placed, node)
