"""Reverse mode: one walk from a graph's outputs back to its sources."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ..ir import graph as g
from ..ir import loops, scopes, views
from ..ir.constants import full, positions
from ..ir.graph import Node
from ..ir.location import located
from ..ir.replaying import most_passes
from .activity import between
from .coincidences import revealed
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
    active, since = between(sources, (output for output, _ in seeds)), g.next_number()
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
                found = _Reversal(node, incoming[node], active, stores[node], tables).parts()
            elif isinstance(node, g.Apply):
                found = _apply(node, incoming[node], since)
            else:
                gradient, rule = total(node, parts[node]), TRANSPOSES[type(node)]
                changed = [(at, arg) for at, arg in enumerate(node.args) if arg in active]
                if isinstance(node, g.Elementwise):
                    changed = [(at, arg) for at, arg in changed if slopes_of(node)[at]]
                found = [(arg, rule(node, at, gradient)) for at, arg in changed]
        for arg, part in found:
            parts[arg].append(part)
    return {source: parts[source] for source in sources}


def _apply(
    node: g.Apply, incoming: Mapping[int, list[Part]], since: int
) -> list[tuple[Node, Part]]:
    node.is_differentiated, results = True, node.results()
    gradients = {at: total(results[at], parts) for at, parts in incoming.items()}
    given = [gradients[at].exact if at in gradients else None for at in range(len(results))]
    given = revealed(node, given, since)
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


def _is_computed(node: Node) -> bool:
    """If it is not, no slope lies behind it, and a mask would be of no use."""
    is_source = isinstance(node, g.Elementwise) and node.operation == "positive"
    return not is_source and not isinstance(node, g.Input | g.Gather)


class _Reversal:
    """A loop that carries back the state's gradient, the sums of the gradients of what the body
    takes from outside, and where those are used."""

    def __init__(
        self,
        loop: g.Loop,
        incoming: Mapping[int, list[Part]],
        active: Collection[Node],
        store: Store,
        tables: Collection[Node],
    ) -> None:
        self._loop, self._store, self._tables = loop, store, tables
        own, count = (*loop.state, *loop.kept), len(loop.state)
        self._last = {at: total(own[at], parts) for at, parts in incoming.items()}
        self._state = [at for at, part in enumerate(loop.state) if part in active]
        taken = (_viewed(x, active) for x in loop.args[1 + count :] if x in active)
        self._outer = list(dict.fromkeys(taken))
        self._is_masked: dict[Node, bool] = {}  # of the outer nodes whose sums get a term
        self._listed: list[tuple[Node, int]] = []  # the table and the indices of each kept Rows

    def _seeds(self, counter: Node, carried: Sequence[Node]) -> dict[int, Dense]:
        is_not_last = (array(counter) + 1 < array(self._store.passes)).node
        seeds = {at: Dense(gradient.exact) for at, gradient in self._last.items()}
        for at, gradient in zip(self._state, carried, strict=False):
            seeds[at] = Dense(gradient, None if at in self._last else is_not_last)
        return seeds

    def _keeps(self, parts: Parts, counter: Node) -> list[Node]:
        """Takes the tables' rows out of `parts`."""
        keeps, count = [], max(1, most_passes(self._loop))
        for table in filter(self._tables.__contains__, self._outer):
            for rows in [part for part in parts[table] if isinstance(part, Rows)]:
                self._listed.append((table, len(rows.indices)))
                kept = rows.values, rows.valid, *rows.indices
                keeps += [loops.keep(each, counter, count) for each in kept]
            parts[table] = [part for part in parts[table] if isinstance(part, Dense)]
        return keeps

    def _step(self, given: Given, saved: Saved, carried: Sequence[Node]) -> list[Node]:
        loop, tape, counter = self._loop, Tape(given, saved=saved), given[self._loop.counter]
        seeds, before = self._seeds(counter, carried), [given[loop.state[at]] for at in self._state]
        ends = zip(tape([loop.ends[at] for at in seeds]), seeds.values(), strict=True)
        parts = backward(ends, [*before, *self._outer], tape.stores, self._tables)
        keeps = [] if self._store.stride else self._keeps(parts, counter)
        made, sums = [total(x, parts[x]).exact for x in before], iter(carried[len(before) :])
        for x, onto, was_used in zip(self._outer, sums, sums, strict=False):
            used = either(*(part.used for part in parts[x]))
            if parts[x]:
                self._is_masked[x] = bool(used) and _is_computed(x)
            made += [total(x, parts[x], onto).value, either(was_used, used) or was_used]
        return made + keeps

    def parts(self) -> list[tuple[Node, Part]]:
        loop, last, passes = self._loop, self._last, self._store.passes
        starts = [last.get(at, total(loop.state[at], [])).exact for at in self._state]
        for x in self._outer:
            starts += [nothing(x.shape, x.dtype), full(x.shape, False, g.BOOL)]
        made = iter(unwound(loop, self._store, starts, self._step))

        used = either(*(gradient.is_any_used for gradient in last.values()))
        if_run = both(used, None if isinstance(passes, g.Constant) else (array(passes) > 0).node)
        found: list[tuple[Node, Part]] = [
            (loop.initial[at], Dense(next(made), used if at in last else if_run))
            for at in self._state
        ]
        for x, gradient, mask in zip(self._outer, made, made, strict=False):
            if x in self._is_masked:
                found.append(
                    (x, Dense(gradient, both(if_run, mask if self._is_masked[x] else None)))
                )
        for table, count in self._listed:
            values, valid, *indices = (next(made) for _ in range(2 + count))
            is_made = array(positions(valid.shape, 0)) < array(passes)
            valid = both((is_made & array(valid)).node, used) or valid
            found.append((table, Rows(values, valid, tuple(indices), used)))
        return found
