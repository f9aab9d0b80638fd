"""Takes the passes of a loop that has run, from the last to the first, each with its state."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..ir import graph as g
from ..ir import indexing, loops
from ..ir.graph import Node
from ..ir.replaying import Replay, most_passes, repeated
from ..trace.tracer import node_of
from .marks import array
from .tapes import Store, choosing, results_of

Given = dict[Node, Node]  # a pass's counter, its state, and what it takes from outside
Saved = Mapping[Node, Sequence[Node]]
# Takes a pass and what is carried back to it. It gives what is carried on, and then any Keeps.
Step = Callable[[Given, Saved, Sequence[Node]], Sequence[Node]]


def _given(loop: g.Loop, counter: Node, state: Sequence[Node]) -> Given:
    outer = {node: node for node in loop.args}
    return outer | {loop.counter: counter} | dict(zip(loop.state, state, strict=False))


def _backwards(
    count: Node,
    most: int,
    carried: Sequence[Node],
    body: Callable[[Node, Callable[[Sequence[Node]], list[Node]], Sequence[Node]], Sequence[Node]],
) -> list[Node]:
    """`body` takes a row, a function that reads that row of some stores, and what is carried.

    A problem that has finished may still make its neighbours' passes, and must read nothing then.
    """

    def each(counter: Node, state: Sequence[Node]) -> Sequence[Node]:
        row, valid = array(count) - 1 - array(counter), None
        if not isinstance(count, g.Constant):
            row, valid = np.where(row < 0, 0, row), node_of((row >= 0) & (array(count) > 0))

        def read(stores: Sequence[Node]) -> list[Node]:
            return [indexing.gather(store, [row.node], valid, trusted=True) for store in stores]

        return body(row.node, read, state)

    return repeated(count, most, carried, each)


def _within(loop: g.Loop, first: Node, offset: Node) -> Node:
    """A counter stays in its range, on which indices rely."""
    return node_of(np.clip(array(first) + array(offset), 0, most_passes(loop) - 1))


def _run_again(
    loop: g.Loop, start: Node, state: Sequence[Node], first: Node, count: Node, rows: int
) -> Store:
    """From the state before pass `start`, a store of `count` passes from the `first` on."""
    own = loop.updates[: len(state)]
    functions = choosing(g.reachable([*own, *loop.kept], loop.body.depth), loop.body)
    skipped = array(first) - array(start)

    def each(counter: Node, variables: Sequence[Node]) -> list[Node]:
        replay = Replay(_given(loop, _within(loop, start, counter), variables))
        made = replay([*own, *functions])
        kept = [*variables, *(result for f in made[len(own) :] for result in results_of(f))]
        row = array(counter) - skipped
        valid = node_of((row >= 0) & (row < rows))
        return [*made[: len(own)], *(loops.keep(x, row.node, rows, valid) for x in kept)]

    kept = repeated((skipped + array(count)).node, most_passes(loop), state, each)[len(state) :]
    later = iter(kept[len(state) :])
    choices: Saved = {f: [next(later) for _ in f.function.results] for f in functions}
    return Store(count, kept[: len(state)], choices)


def unwound(loop: g.Loop, store: Store, carried: Sequence[Node], step: Step) -> list[Node]:
    """What the first pass carries back. Only without checkpoints may `step` keep anything."""

    def through(whole: Store, most: int, first: Node | None, carried: Sequence[Node]) -> list[Node]:
        def one(
            row: Node, read: Callable[..., list[Node]], later: Sequence[Node]
        ) -> Sequence[Node]:
            given = _given(loop, _within(loop, first, row) if first else row, read(whole.states))
            return step(given, {f: read(kept) for f, kept in whole.choices.items()}, later)

        return _backwards(whole.passes, most, carried, one)

    if not store.stride:
        return through(store, most_passes(loop), None, carried)
    passes, stride, size = np.maximum(array(store.passes), 0), array(store.stride), store.block

    def block(number: Node, read: Callable[..., list[Node]], later: Sequence[Node]) -> list[Node]:
        first = array(number) * size
        row, valid = (first // stride).node, (passes > 0).node
        state = [indexing.gather(kept, [row], valid, trusted=True) for kept in store.states]
        start, count = first - first % stride, np.minimum(passes - first, size)
        again = _run_again(loop, start.node, state, first.node, count.node, size)
        return through(again, size, first.node, later)

    blocks = (passes + (size - 1)) // size
    return _backwards(blocks.node, -(-most_passes(loop) // size), carried, block)
