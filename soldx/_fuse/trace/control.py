"""Loops and ragged reads, which Python's own syntax cannot trace."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from ..._arrays import trees
from ..ir import indexing, operations, ranges, scopes
from ..ir.constants import scalar
from ..ir.graph import BOOL, INDEX, Input, Length, Node
from .looping import Passes, counted_back, traced_loop, unchanging
from .tracer import SharedTracer, Tracer, is_traced, node_of, traced

State = TypeVar("State")


def take(table: Any, indices: Any, valid: Any = True) -> Any:
    """`table[indices]` where `valid` holds. Elsewhere it gives zeros, and reads nothing.

    In a fused function, a valid index that is negative or too large fails the problem, whose
    results are then NaN or -1. Outside one it takes NumPy arrays, and raises IndexError.

    >>> take(np.array([10, 20, 30]), np.array([2, 99]), np.array([True, False]))
    array([30,  0])
    """
    if not np.ndim(table):
        raise IndexError("take needs a table with at least one axis.")
    if scopes.is_tracing():
        index, wanted = indexing.as_index(node_of(indices)), operations.cast(node_of(valid), BOOL)
        return Tracer(indexing.gather(traced(table).table, [index], wanted))
    table, (indices, valid) = np.asarray(table), np.broadcast_arrays(indices, np.bool_(valid))
    if (indices[valid] < 0).any():
        raise IndexError("take needs indices that are not negative.")
    rows = np.zeros((*indices.shape, *table.shape[1:]), table.dtype)
    rows[valid] = table[indices[valid]]
    return rows


def _private(state: Any) -> Any:
    """As a traced loop sees it: each array is a copy in C order, and one with no axes a scalar."""
    parts = trees.leaves(state)
    return trees.rebuilt(state, (x.copy()[()] if isinstance(x, np.ndarray) else x for x in parts))


def loop(
    count: Any,
    body: Callable[[Any, State], State],
    state: State,
    until: Callable[[State], Any] | None = None,
) -> State:
    """`for i in range(count): state = body(i, state)`, with a count for each problem.

    It stops early once `until(state)` holds, which is tested before each pass, the first included.
    The state is an array, or tuples and dicts of them, of fixed shapes and dtypes. Each pass gets
    its own copy of it. Outside a fused function it runs on NumPy arrays.

    >>> loop(10, lambda i, total: total + i, 0, until=lambda total: total > 5)
    6
    """
    if not scopes.is_tracing():
        for i in range(count):
            if until and until(state):
                break
            state = body(i, _private(state))
        return cast(State, _private(state))
    if (passes := node_of(count)).ndim or passes.dtype.kind not in "iu":
        raise TypeError(
            f"a loop's count must be an integer scalar, not {passes.dtype} with shape "
            f"{passes.shape}."
        )
    whole = operations.cast(passes, INDEX)

    def step(i: Node, state: Any) -> tuple[Any, None]:
        return unchanging(body, Tracer(i), state), None

    found = traced_loop(Passes(step, lambda _: whole, ranges.of(passes)[1], until), state)
    return cast(State, found[0])


def _pair(returned: Any) -> tuple[Any, Any]:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise TypeError(
            f"a scan's body must return (state, y), but it returns {trees.outline(returned)}. "
            "y may be None."
        )
    return returned[0], returned[1]


def _common_length(shapes: Sequence[Sequence[int]], length: Any) -> int:
    if is_traced(length):
        raise TypeError(
            "a scan's length is the first axis of its results, so it must be a constant. Name an "
            "argument in fuse(static=...), or use soldx.loop, whose count may vary."
        )
    if not all(shapes):
        raise ValueError("each array of a scan's xs needs a first axis, to be scanned along.")
    lengths = [shape[0] for shape in shapes] + ([] if length is None else [operator.index(length)])
    if len(set(lengths)) != 1 or lengths[0] < 0:
        raise ValueError(
            "a scan needs one length, from `length` or the first axes of xs, and it cannot be "
            f"negative. It was given {lengths or 'none'}."
        )
    return lengths[0]


def _stacked(*rows: Any) -> np.ndarray[Any, Any]:
    """Python's numbers take the type of the other rows, as they do in the state."""
    samples = {getattr(x, "dtype", type(x)): x for x in rows}
    return np.array(rows, np.result_type(*samples.values()))


def _plain_scan(body: Any, state: Any, xs: Any, length: Any, reverse: bool) -> tuple[Any, Any]:
    tables = [np.array(table, order="C") for table in trees.leaves(xs)]
    if not (length := _common_length([table.shape for table in tables], length)):
        zeros = (np.zeros(table.shape[1:], table.dtype)[()] for table in tables)
        with np.errstate(all="ignore"):  # only a pass can tell the shapes
            _, y = _pair(body(_private(state), trees.rebuilt(xs, zeros)))
        return _private(state), trees.rebuilt(y, (_stacked(x)[:0] for x in trees.leaves(y)))
    ys, order = list[Any](), slice(None, None, -1 if reverse else 1)
    for i in range(length)[order]:
        state, y = _pair(body(_private(state), trees.rebuilt(xs, (table[i] for table in tables))))
        ys.append(_private(y))
    rows = (trees.leaves(trees.ordered_like(y, ys[0])) for y in ys[order])
    columns = (_stacked(*column) for column in zip(*rows, strict=True))
    return _private(state), trees.rebuilt(ys[0], columns)


def _traced_scan(body: Any, state: Any, xs: Any, length: Any, reverse: bool) -> tuple[Any, Any]:
    """Over shared arrays alone, a scan that keeps nothing serves any length."""
    arrays = list(map(traced, trees.leaves(xs)))
    tables = [array.table for array in arrays]
    fixed = scalar(rows := _common_length([table.shape for table in tables], length), INDEX)
    varying = [
        Length(shape=(), dtype=INDEX, of=table)
        for array, table in zip(arrays, tables, strict=True)
        if isinstance(array, SharedTracer) and isinstance(table, Input)
    ]
    may_vary = length is None and len(varying) == len(tables)
    shortest = varying[0] if may_vary else fixed
    for other in varying[1:] * may_vary:
        shortest = operations.apply(np.minimum, shortest, other)

    def count(keeps: bool) -> Node:
        if keeps or not may_vary:
            for array in arrays:
                len(array)  # which ties the trace to it
            return fixed
        for other in varying[1:]:
            is_unequal = operations.apply(np.not_equal, other, varying[0])
            scopes.fail_if(is_unequal, ValueError, "the arrays of a scan's xs differ in length")
        return shortest

    def step(i: Node, state: Any) -> tuple[Any, Any]:
        row = counted_back(i, shortest) if reverse else i
        parts = (Tracer(indexing.gather(table, [row], trusted=True)).copy() for table in tables)
        return _pair(unchanging(body, state, trees.rebuilt(xs, parts)))

    most = ranges.of(shortest)[1] if may_vary else rows
    return traced_loop(Passes(step, count, most, is_reversed=reverse), state)


def scan(
    body: Callable[[State, Any], tuple[State, Any]],
    state: State,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[State, Any]:
    """`for x in xs: state, y = body(state, x)`. It gives the last state, and each y stacked.

    The state, xs and y are arrays, None, or tuples and dicts of them. `length` counts the passes if
    there is no xs. With `reverse` they go from the last x to the first, and ys[i] still belongs to
    xs[i]. Outside a fused function it runs on NumPy arrays.

    >>> scan(lambda total, x: (total + x, total), 0, np.array([1, 2, 3]))[1]
    array([0, 1, 3])
    """
    run = _traced_scan if scopes.is_tracing() else _plain_scan
    return run(body, state, xs, length, bool(reverse))
