"""Reverse mode: one walk from a graph's outputs back to its sources."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ..ir import graph as g
from ..ir import loops, scopes, views
from ..ir.constants import positions
from ..ir.graph import Node
from ..ir.location import located
from ..ir.replaying import most_passes
from .activity import between
from .gradients import Dense, Part, Rows, both, either, fitted, nothing, total
from .marks import array
from .slopes import slopes_of
from .tapes import Store, Tape
from .transposes import TRANSPOSES
from .unwinding import Given, Saved, unwound

Parts = dict[Node, list[Part]]


def backward(
    seeds: Iterable[tuple[Node, Dense]],
    sources: Collection[Node],
    stores: Mapping[Node, Store],
    tables: Collection[Node] = (),
) -> Parts:
    """The parts of each source's gradient, given those of outputs that a `Tape` has made.

    The gradient of one of the `tables` stays in `Rows` wherever it can.
    """
    seeds, parts = list(seeds), defaultdict[Node, list[Part]](list)
    active = between(sources, (output for output, _ in seeds))
    incoming: dict[Node, dict[int, list[Part]]] = defaultdict(dict)  # by position
    for output, gradient in seeds:
        parts[output].append(gradient)
    for node in sorted(active.difference(sources), key=lambda node: -node.number):
        if not (parts[node] or incoming[node]):
            continue
        with located(node.location), scopes.without_faults():
            if isinstance(node, g.Result):
                incoming[node.args[0]].setdefault(node.position, []).extend(parts[node])
                continue
            if isinstance(node, g.Loop):
                found = _loop(node, incoming[node], active, stores[node], tables)
            elif isinstance(node, g.Apply):
                found = _apply(node, incoming[node])
            else:
                gradient, rule = total(node, parts[node]), TRANSPOSES[type(node)]
                changed = [(at, arg) for at, arg in enumerate(node.args) if arg in active]
                if isinstance(node, g.Elementwise):
                    changed = [(at, arg) for at, arg in changed if slopes_of(node)[at]]
                found = [(arg, rule(node, at, gradient)) for at, arg in changed]
        for arg, part in found:
            parts[arg].append(part)
    return {source: parts[source] for source in sources}


def _apply(node: g.Apply, incoming: Mapping[int, list[Part]]) -> list[tuple[Node, Part]]:
    node.is_differentiated, results = True, node.results()
    gradients = {at: total(results[at], parts) for at, parts in incoming.items()}
    given = [gradients[at].exact if at in gradients else None for at in range(len(results))]
    used = either(*(gradient.is_any_used for gradient in gradients.values()))
    return [
        (operand, Dense(views.broadcast(fitted(found, operand.dtype), operand.shape), used))
        for operand, found in zip(
            node.operands, node.function.pullback(node.operands, results, given), strict=True
        )
        if found and operand.dtype.kind in "fc"
    ]


def _viewed(node: Node, active: Collection[Node]) -> Node:
    """One sum over the passes serves an array and its transpose, and what broadcasts it."""
    is_view = isinstance(node, g.Remap | g.Reshape) and node.args[0] in active
    return node.args[0] if is_view and node.args[0].size <= node.size else node


def _loop(
    loop: g.Loop,
    incoming: Mapping[int, list[Part]],
    active: Collection[Node],
    store: Store,
    tables: Collection[Node],
) -> list[tuple[Node, Part]]:
    """It carries back the state's gradient, and the sums of those of what the body takes."""
    own = (*loop.state, *loop.kept)
    last = {at: total(own[at], parts) for at, parts in incoming.items()}
    used = either(*(gradient.is_any_used for gradient in last.values()))
    state = [at for at, part in enumerate(loop.state) if part in active]
    kept = [at for at in last if at >= len(loop.state)]
    taken = (_viewed(x, active) for x in loop.args[1 + len(loop.state) :] if x in active)
    outer, rows = list(dict.fromkeys(taken)), max(1, most_passes(loop))
    listed: list[tuple[Node, int]] = []  # for each Rows that is kept, its table and its indices
    summed: set[Node] = set()

    def step(given: Given, saved: Saved, carried: Sequence[Node]) -> list[Node]:
        tape, counter = Tape(given, saved=saved), given[loop.counter]
        ends = tape([loop.ends[at] for at in (*state, *kept)])
        is_not_last = (array(counter) + 1 < array(store.passes)).node
        seeds = [
            Dense(gradient, None if at in last else is_not_last)
            for at, gradient in zip(state, carried, strict=False)
        ]
        seeds += [Dense(last[at].exact) for at in kept]
        before = [given[loop.state[at]] for at in state]
        parts = backward(zip(ends, seeds, strict=True), [*before, *outer], tape.stores, tables)
        keeps = []
        for table in [] if store.stride else filter(tables.__contains__, outer):
            for part in [part for part in parts[table] if isinstance(part, Rows)]:
                parts[table].remove(part)
                listed.append((table, len(part.indices)))
                keeps += [loops.keep(x, counter, rows) for x in (*part[:2], *part.indices)]
        summed.update(x for x in outer if parts[x])
        sums = zip(outer, carried[len(state) :], strict=True)
        return [
            *(total(x, parts[x]).exact if parts[x] else nothing(x.shape, x.dtype) for x in before),
            *(total(x, parts[x], onto).value for x, onto in sums),
            *keeps,
        ]

    starts = [
        last[at].exact if at in last else nothing(own[at].shape, own[at].dtype) for at in state
    ]
    starts += [nothing(x.shape, x.dtype) for x in outer]
    made = iter(unwound(loop, store, starts, step))
    has_run = (array(store.passes) > 0).node if not isinstance(store.passes, g.Constant) else None
    found: list[tuple[Node, Part]] = [
        (loop.initial[at], Dense(next(made), used if at in last else both(used, has_run)))
        for at in state
    ]
    found += [
        (x, Dense(sum_, both(used, has_run)))
        for x, sum_ in zip(outer, made, strict=False)
        if x in summed
    ]
    for table, count in listed:
        values, valid, *indices = (next(made) for _ in range(2 + count))
        is_made = array(positions(valid.shape, 0)) < array(store.passes)
        valid = both((is_made & array(valid)).node, used) or valid
        found.append((table, Rows(values, valid, tuple(indices), used)))
    return found
