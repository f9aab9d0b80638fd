"""Traces a loop's body, and finds the types that its state settles in."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..._arrays import trees
from ..guards.captures import guard_of
from ..ir import loops, operations, ranges, scopes
from ..ir.constants import scalar
from ..ir.graph import BOOL, INDEX, Node, Scope, Variable
from . import first_pass, storage
from .python_numbers import InvertedBoolError, Operand
from .tracer import Tracer, node_of, operand_of

_MOST_PASSES = 2**48  # which no loop lives to reach


def unchanging(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function that is traced once, and stands for any number of calls."""
    guard = guard_of(function)
    returned = function(*arguments)
    if label := guard.changed():
        raise TypeError(
            f"a loop's function changes `{label}`, which would happen once and not on each pass. "
            "Make it part of the state, or an array made with like=x that is updated in place."
        )
    return returned


def _whole(name: str, a: Node, b: Node | int) -> Node:
    b = b if isinstance(b, Node) else scalar(b, INDEX)
    return operations.elementwise(name, INDEX, a, b, is_weak=True)


def counted_back(counter: Node, count: Node) -> Node:
    return _whole("subtract", _whole("subtract", count, 1), counter)


@dataclass(frozen=True)
class Passes:
    """What a loop is to do. `step` takes a pass's number and the state, and gives the new state
    and a tree of values to keep."""

    step: Callable[[Node, Any], tuple[Any, Any]]
    count: Callable[[bool], Node]  # given whether anything is kept, which needs a constant
    most: int  # passes
    until: Callable[[Any], Any] | None = None
    is_reversed: bool = False  # the last pass keeps the first row


@dataclass
class _Body:
    """One trace of it. Behind the state come the outer arrays that it updates."""

    scope: Scope
    counter: Variable
    initial: list[Node]
    variables: list[Variable]
    is_bool: list[bool]  # for each part of the state, whether it is Python's
    cells: list[storage.Cell]
    given: list[Tracer] = field(default_factory=list)
    updates: list[Node] = field(default_factory=list)
    kept: Any = None  # a tree of nodes
    stops: list[Node] = field(default_factory=list)
    inverts_bool: bool = False  # one that is Python's on the first pass

    @property
    def ends(self) -> list[Node]:
        return [*self.updates, *trees.leaves(self.kept), *self.stops, *self.scope.faults]


def _variable(model: Node, scope: Scope) -> Variable:
    return Variable(
        shape=model.shape,
        dtype=model.dtype,
        is_weak=model.is_weak,
        is_typed_by_constants=model.is_typed_by_constants,
        scope=scope,
    )


def _is_python_bool(value: Any) -> bool:
    return isinstance(value, bool | Tracer) and not np.ndim(value) and operand_of(value).is_bool


def _state(
    model: Any, nodes: Sequence[Node], is_bool: Sequence[bool], own: Mapping[int, Any]
) -> Any:
    """The parts in `own` are given as they are."""
    parts = [Tracer(node).copy() for node in nodes[: len(is_bool)]]
    for part, flag in zip(parts, is_bool, strict=True):
        part._number = Operand(part.node, is_bool=True) if flag else None
    return trees.rebuilt(model, (own.get(at, part) for at, part in enumerate(parts)))


def _holds(until: Callable[[Any], Any], state: Any) -> Node:
    with storage.only_reading("until must not update an array in place."):
        node = node_of(unchanging(until, state))
    if node.ndim:
        raise ValueError(f"until must give a scalar, not shape {node.shape}. Use .all() or .any().")
    return operations.cast(node, BOOL)


def _parts(returned: Any, state: Any) -> list[Any]:
    if trees.outline(returned := trees.ordered_like(returned, state)) != trees.outline(state):
        raise TypeError(
            f"a loop's body must return the new state, {trees.outline(state)}, but it "
            f"returns {trees.outline(returned)}."
        )
    return trees.leaves(returned)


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


def _settled(old: Node, new: Node, is_bool: bool) -> Node:
    """A Python number takes the type that the body gives it, as it would in a plain loop."""
    if is_bool and new.dtype == BOOL:
        return old
    if is_bool or (old.is_weak and not (new.is_weak and np.can_cast(new.dtype, old.dtype))):
        dtype = np.result_type(new.dtype, old.dtype.type(0).item())
        if new.is_weak:
            return operations.elementwise("cast", dtype, old, is_weak=True)
        return operations.cast(old, dtype)
    return old


def _bodies(passes: Passes, state: Any, own: Mapping[int, Any]) -> list[_Body]:
    """The body is traced again until the state's types, and the outer arrays that it updates, are
    known. This gives a trace for each set of types, and the last one holds."""
    starts = trees.leaves(state)
    settled, is_bool = list(map(node_of, starts)), list(map(_is_python_bool, starts))
    carried, bodies, refusal = dict[storage.Cell, Node](), list[_Body](), None
    while True:
        with scopes.entered(nested=True) as scope:
            counter = Variable(shape=(), dtype=INDEX, is_weak=True, scope=scope)
            ranges.limited(counter, (0, max(0, min(passes.most - 1, _MOST_PASSES))))
            initial = [*settled, *carried.values()]
            variables = [_variable(node, scope) for node in initial]
            body = _Body(scope, counter, initial, variables, is_bool, list(carried))
            for cell, variable in zip(carried, variables[len(starts) :], strict=True):
                cell.write(variable)
            body.given = trees.leaves(before := _state(state, variables, is_bool, own))
            try:
                returned, kept = passes.step(counter, before)
            except InvertedBoolError as error:  # which is NumPy's after the first pass, perhaps
                if not any(is_bool):
                    raise
                storage.undo_outer_updates(scope)
                is_bool, refusal = [False] * len(starts), error
                continue
            parts = _parts(returned, state)
            if refusal and any(map(_is_python_bool, parts)):
                raise refusal
            body.updates = [*map(node_of, parts), *(cell.node for cell in carried)]
            body.kept = trees.rebuilt(kept, map(node_of, trees.leaves(kept)))
            if len(updated := storage.undo_outer_updates(scope)) > len(carried):
                carried = updated
                continue
            settled = list(map(_settled, settled, body.updates, is_bool))
            is_bool = [flag and _is_python_bool(x) for flag, x in zip(is_bool, parts, strict=True)]
            if settled != initial[: len(starts)] or is_bool != body.is_bool:
                bodies.append(body)
            else:
                body.inverts_bool = refusal is not None
                body.updates = list(map(_conforming, body.updates, initial, range(len(initial))))
                for cell, update in zip(carried, body.updates[len(starts) :], strict=True):
                    cell.write(update)
                if passes.until:
                    body.stops = [_holds(passes.until, _state(state, body.updates, is_bool, {}))]
                storage.undo_outer_updates(scope)
                return [*bodies, body]


def _forget_starts(starts: Sequence[Any], body: _Body) -> None:
    """A `for` loop would have changed the arrays that the state started as. This one has not."""
    for start, own, node in zip(starts, body.given, body.variables, strict=False):
        if isinstance(start, Tracer) and start.view and own.view and own.view.cell.node is not node:
            start.view.cell.root.forget(
                "this array began a loop's state, which the body updates in place. The updates "
                "are in the loop's result: use that, or start the loop from a .copy()."
            )


def _python_parts(state: Any) -> dict[int, Any]:
    parts = enumerate(trees.leaves(state))
    return {at: x for at, x in parts if not np.ndim(x) and operand_of(x).is_python}


def _finished(passes: Passes, state: Any, body: _Body, own: Mapping[int, Any]) -> tuple[Any, Any]:
    """The last state, and a tree of the nodes that were kept."""
    scope, values = body.scope, trees.leaves(body.kept)
    initial, variables, updates = [*body.initial], [*body.variables], [*body.updates, *body.stops]
    count, stop = passes.count(bool(values)), None
    if passes.until:
        initial.append(_holds(passes.until, _state(state, initial, body.is_bool, own)))
        variables.append(stop := _variable(initial[-1], scope))
    if scope.faults:
        initial.append(scalar(False, BOOL))
        variables.append(_variable(initial[-1], scope))
        either = functools.partial(operations.apply, np.logical_or)
        updates.append(functools.reduce(either, [variables[-1], *scope.faults]))
    row = counted_back(body.counter, count) if passes.is_reversed else body.counter
    kept = [loops.keep(value, row, ranges.of(count)[1]) for value in values]
    results = loops.results(
        count, initial, body.counter, variables, updates, stop, kept, outer=scopes.current()
    )
    if scope.faults:
        scopes.current().faults.append(results[len(variables) - 1])
    for cell, result in zip(body.cells, results[len(body.is_bool) :], strict=False):
        cell.write(result)
    _forget_starts(trees.leaves(state), body)
    rows = trees.rebuilt(body.kept, iter(results[len(variables) :]))
    return _state(state, results, body.is_bool, {}), rows


def _part_of(passes: Passes, first: int, limit: int) -> Passes:
    """At most `limit` of them, from number `first` on."""
    most = max(0, min(passes.most - first, limit))

    def step(counter: Node, state: Any) -> tuple[Any, Any]:
        number = _whole("add", counter, first)
        return passes.step(ranges.limited(number, (first, first + max(0, most - 1))), state)

    def count(keeps: bool) -> Node:
        least, largest = ranges.of(whole := passes.count(keeps))
        if least == largest:
            return scalar(max(0, min(least - first, limit)), INDEX)
        rest = _whole("subtract", _whole("maximum", whole, first), first)
        return ranges.limited(_whole("minimum", rest, limit), (0, most))

    return replace(passes, step=step, count=count, most=most)


def _with_first_pass_apart(passes: Passes, state: Any, last: _Body) -> tuple[Any, Any]:
    """That pass sees Python's numbers as they were given. Its result has the types of `last`."""
    own, parts = _python_parts(state), trees.leaves(state)
    typed = trees.leaves(_state(state, last.initial, last.is_bool, {}))
    state = trees.rebuilt(state, (typed[at] if at in own else x for at, x in enumerate(parts)))
    first = _part_of(passes, 0, 1)
    state, head = _finished(first, state, _bodies(first, state, own)[-1], own)
    rest = _part_of(passes, 1, _MOST_PASSES)
    state, tail = _finished(rest, state, _bodies(rest, state, {})[-1], {})

    def joined(start: Node, others: Node) -> Node:
        both = [operations.cast(start, others.dtype), others]
        return operations.concatenate(both[::-1] if passes.is_reversed else both, 0)

    return state, trees.rebuilt(tail, map(joined, trees.leaves(head), trees.leaves(tail)))


def traced_loop(passes: Passes, state: Any) -> tuple[Any, Any]:
    """The last state, and what was kept, with a row for each pass."""
    *early, last = _bodies(passes, state, {})
    differing = [
        at
        for at, body in enumerate(early)
        if first_pass.differs(body.initial, body.variables, body.is_bool, body.ends, last.variables)
    ]
    if any(differing):
        raise TypeError(
            "a part of a loop's state is a Python integer for several passes, and then takes "
            "another type. Start it in that type, as in np.int32(0)."
        )
    if differing or last.inverts_bool:
        state, rows = _with_first_pass_apart(passes, state, last)
    else:
        state, rows = _finished(passes, state, last, _python_parts(state))
    return state, trees.rebuilt(rows, (Tracer(node).copy() for node in trees.leaves(rows)))
