"""Makes a graph again so that its loops store what their reverse passes will need."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..ir import graph as g
from ..ir import loops
from ..ir.constants import scalar
from ..ir.graph import INDEX, Node
from ..ir.replaying import Replay, Rule, most_passes
from ..trace.tracer import node_of
from .marks import array

WHOLE_BYTES = 1 << 16  # for one problem: a loop whose states take more has checkpoints
FEWEST_ROWS, MOST_ROWS = 128, 1024  # of a store that is too short for its loop's checkpoints


class Store(NamedTuple):
    """What is known of a loop that has run."""

    passes: Node
    states: Sequence[Node]  # each part, before every `stride`-th pass
    # If that is every pass, the results of the functions in its body that make a choice.
    choices: Mapping[Node, Sequence[Node]]
    block: int = 0  # otherwise, how many passes are run again and stored at a time
    stride: Node | None = None  # a multiple of that


def _block(loop: g.Loop, size: int) -> int:
    """Two stores of this many rows serve its square of passes. Past that, the time grows faster."""
    if (most := most_passes(loop)) * size <= WHOLE_BYTES or most <= 4:
        return 0
    return min(math.isqrt(most - 1) + 1, max(FEWEST_ROWS, min(MOST_ROWS, WHOLE_BYTES // 4 // size)))


def choosing(nodes: Sequence[Node], scope: g.Scope) -> list[g.Apply]:
    return [
        node
        for node in nodes
        if isinstance(node, g.Apply) and node.scope is scope
        if node.function.chooses and not node.is_saved
    ]


def with_results(function: g.Apply, results: Sequence[Node]) -> Node:
    return g.Apply(
        shape=(),
        dtype=function.dtype,
        args=(*function.args, *results),
        location=function.location,
        function=function.function,
        is_saved=True,
    )


class Tape(Replay):
    """Whatever no reverse pass reads is dropped in the end. `saved` has results of functions."""

    def __init__(
        self,
        given: Mapping[Node, Node] | None = None,
        since: int = 0,
        rule: Rule | None = None,
        saved: Mapping[Node, Sequence[Node]] | None = None,
    ) -> None:
        super().__init__(given, since, rule)
        self.stores: dict[Node, Store] = {}
        self._saved, self._depth = saved or {}, 0

    def node(self, old: Node) -> None:
        super().node(old)
        if old in self._saved:
            new = self.new[old]
            assert isinstance(new, g.Apply)
            self.new[old] = with_results(new, self._saved[old])

    def loop(self, old: g.Loop) -> None:
        if self._depth:  # it is run again with the body that it is in
            super().loop(old)
            return
        state = [part for part in old.state if part in self.live]
        block = _block(old, sum(part.size * part.dtype.itemsize for part in state))
        count, rows, stride = array(self.new[old.count]), block or max(1, most_passes(old)), None
        if block:
            is_long = most_passes(old) > block**2
            stride = block * (np.maximum(count - 1, 0) // block**2 + 1) if is_long else block
        functions = [] if block else choosing(sorted(self.live, key=lambda n: n.number), old.body)

        def more(counter: Node, passes: Sequence[Node]) -> list[Node]:
            row, valid, kept = counter, None, [self.new[part] for part in state]
            if stride is not None:
                row, valid = (array(counter) // stride).node, (array(counter) % stride == 0).node
            kept += [result for each in functions for result in results_of(self.new[each])]
            return [(array(passes[0]) + 1).node, *(loops.keep(x, row, rows, valid) for x in kept)]

        self._depth += 1
        passes, *kept = self.extended(old, [scalar(0, INDEX)], more)
        self._depth -= 1
        loop, later = passes.args[0], iter(kept[len(state) :])
        if not old.stop:
            passes = count.node
        choices = {self.new[f]: [next(later) for _ in f.function.results] for f in functions}
        between = None if stride is None else node_of(np.int64(1) * stride)
        self.stores[loop] = Store(passes, kept[: len(state)], choices, block, between)


def results_of(function: Node) -> list[Node]:
    assert isinstance(function, g.Apply)
    return function.results()
