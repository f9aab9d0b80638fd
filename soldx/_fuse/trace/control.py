"""Loops and ragged reads, which Python's own syntax cannot trace."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from ..._arrays import trees
from ..guards.captures import guard_of
from ..ir import indexing, operations, ranges, scopes
from ..ir.constants import scalar
from ..ir.graph import BOOL, INDEX, Loop, Node, Result, Scope, Variable, taken_from_outside
from . import storage
from .tracer import Tracer, node_of, traced

State = TypeVar("State")

_MOST_PASSES = 2**48  # which no loop lives to reach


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


def _any_of(flags: Sequence[Node]) -> Node:
    return functools.reduce(functools.partial(operations.apply, np.logical_or), flags)


def _variable(model: Node, scope: Scope) -> Variable:
    return Variable(
        shape=model.shape,
        dtype=model.dtype,
        is_weak=model.is_weak,
        is_typed_by_constants=model.is_typed_by_constants,
        scope=scope,
    )


def _unchanging(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function that is traced once, and stands for any number of calls."""
    guard = guard_of(function)
    returned = function(*arguments)
    if label := guard.changed():
        raise TypeError(
            f"a loop's function changes `{label}`, which would happen once and not on each pass. "
            "Make it part of the state, or an array made with like=x that is updated in place."
        )
    return returned


def _holds(until: Callable[[Any], Any], state: Any) -> Node:
    with storage.only_reading("until must not update an array in place."):
        node = node_of(_unchanging(until, state))
    if node.ndim:
        raise ValueError(f"until must give a scalar, not shape {node.shape}. Use .all() or .any().")
    return operations.cast(node, BOOL)


def _conforming(new: Node, old: Node, position: int) -> Node:
    if new.is_weak and np.can_cast(new.dtype, old.dtype, "same_kind"):
        new = operations.cast(new, old.dtype)
    if (new.shape, new.dtype) != (old.shape, old.dtype):
        raise (ValueError if new.shape != old.shape else TypeError)(
            f"a loop's state must keep its shapes and dtypes, but part {position} starts as "
            f"{old.dtype} with shape {old.shape}, and the body returns {new.dtype} with shape "
            f"{new.shape}. Start it as the body returns it, or use .astype."
        )
    return new


def _settled(old: Node, new: Node) -> Node:
    """A Python number takes the type that the body gives it, as it would in a plain loop."""
    if old.is_weak and not (new.is_weak and np.can_cast(new.dtype, old.dtype)):
        dtype = np.result_type(new.dtype, old.dtype.type(0).item())
        if new.is_weak:
            return operations.elementwise("cast", dtype, old, is_weak=True)
        return operations.cast(old, dtype)
    return old


def _forget_starts(starts: Sequence[Any], given: Sequence[Tracer], nodes: Sequence[Node]) -> None:
    """A `for` loop would have changed the arrays that the state started as. This one has not."""
    for start, own, node in zip(starts, given, nodes, strict=False):
        if isinstance(start, Tracer) and start.view and own.view and own.view.cell.node is not node:
            start.view.cell.root.forget(
                "this array began a loop's state, which the body updates in place. The updates "
                "are in the loop's result: use that, or start the loop from a .copy()."
            )


def _traced_loop(
    count: Node, body: Callable[[Any, Any], Any], state: Any, until: Callable[[Any], Any] | None
) -> Any:
    """The body is traced again until the state's types, and the outer arrays that it updates, are
    known. Those arrays are carried from pass to pass behind the state."""

    def tree(nodes: Sequence[Node]) -> Any:
        return trees.rebuilt(state, (Tracer(node).copy() for node in nodes))

    starts, passes = trees.leaves(state), operations.cast(count, INDEX)
    settled, carried = list(map(node_of, starts)), dict[storage.Cell, Node]()
    while True:
        initial = [*settled, *carried.values()]
        with scopes.entered(nested=True) as scope:
            counter = Variable(shape=(), dtype=INDEX, is_weak=True, scope=scope)
            ranges.limited(counter, (0, max(0, min(ranges.of(count)[1] - 1, _MOST_PASSES))))
            variables = [_variable(node, scope) for node in initial]
            for cell, variable in zip(carried, variables[len(starts) :], strict=True):
                cell.write(variable)
            given = trees.leaves(before := tree(variables))
            returned = _unchanging(body, Tracer(counter), before)
            if trees.outline(returned) != trees.outline(state):
                raise TypeError(
                    f"a loop's body must return the new state, {trees.outline(state)}, but it "
                    f"returns {trees.outline(returned)}."
                )
            updates = list(map(node_of, trees.leaves(returned)))
            settled = list(map(_settled, settled, updates))
            updates += [cell.node for cell in carried]
            updated = storage.undo_outer_updates(scope)
            if settled == initial[: len(starts)] and len(updated) == len(carried):
                updates = list(map(_conforming, updates, initial, range(len(initial))))
                for cell, update in zip(carried, updates[len(starts) :], strict=True):
                    cell.write(update)
                stops = [_holds(until, tree(updates))] if until else []
                storage.undo_outer_updates(scope)
                break
            carried = updated

    stop = None
    if until:
        initial.append(_holds(until, tree(initial)))
        variables.append(stop := _variable(initial[-1], scope))
        updates += stops
    if scope.faults:
        initial.append(scalar(False, BOOL))
        variables.append(_variable(initial[-1], scope))
        updates.append(_any_of([variables[-1], *scope.faults]))
    node = Loop(
        shape=(),
        dtype=INDEX,
        args=(passes, *initial, *taken_from_outside(updates, scope)),
        body=scope,
        counter=counter,
        state=tuple(variables),
        updates=tuple(updates),
        stop=stop,
    )
    node.scope = scopes.current()  # its body is one deeper, so it cannot move out
    results = [
        Result(shape=v.shape, dtype=v.dtype, is_weak=v.is_weak, args=(node,), position=position)
        for position, v in enumerate(variables)
    ]
    if scope.faults:
        scopes.current().faults.append(results[-1])
    for cell, result in zip(carried, results[len(starts) :], strict=False):
        cell.write(result)
    _forget_starts(starts, given, variables)
    return tree(results)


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
    The state is an array or a tuple of them, whose shapes and dtypes stay fixed, and each pass gets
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
    result: State = _traced_loop(passes, body, state, until)
    return result
