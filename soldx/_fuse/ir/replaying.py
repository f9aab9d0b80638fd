"""Makes a graph again in the scope that is being traced, with loops of its own.

Unlike `rewrite`, it leaves out the parts of a loop that nothing needs, and lets a rule trace.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from . import graph as g
from . import loops, ranges, scopes
from .constants import scalar
from .graph import Node
from .location import located

# Takes a new node. It gives that node or one to stand for it, or else a function's results.
Rule = Callable[[Node], Node | Sequence[Node]]
# Takes the counter and the state. It gives the next state, and then the Keeps.
Body = Callable[[Node, Sequence[Node]], Sequence[Node]]


def most_passes(loop: g.Loop) -> int:
    return max(0, min(ranges.of(loop.count)[1], ranges.of(loop.counter)[1] + 1))


def repeated(
    count: Node, most: int, initial: Sequence[Node], body: Body, stop: int | None = None
) -> list[Node]:
    """A new loop's results. It makes at most `most` passes, and `stop` is a place in its state."""
    with scopes.entered(nested=True) as scope:
        counter = g.Variable(shape=(), dtype=g.INDEX, scope=scope)
        ranges.limited(counter, (0, max(0, most - 1)))
        state = [g.Variable(shape=x.shape, dtype=x.dtype, scope=scope) for x in initial]
        ends = body(counter, state)
    updates, kept, flag = (
        ends[: len(state)],
        ends[len(state) :],
        None if stop is None else state[stop],
    )
    return loops.results(
        count, initial, counter, state, updates, flag, kept, outer=scopes.current()
    )


def copied(node: Node, args: Iterable[Node]) -> Node:
    """The same step on other arguments."""
    new = copy.copy(node)
    new.number, new.args = g.next_number(), tuple(args)
    new.scope = max((arg.scope for arg in new.args), key=lambda scope: scope.depth)
    return new


def needed(
    roots: Iterable[Node], ends: Container[Node], inputs: Callable[[Node], Iterable[Node]]
) -> dict[Node, list[Node]]:
    """All that `roots` need, each with what it needs itself. Nothing behind `ends` is visited.

    A loop's result needs its own part of the loop, and a part of the state needs its first value
    and its update. For any other node, `inputs` says.
    """
    found: dict[Node, list[Node]] = {}
    feeds: dict[Node, tuple[Node, Node]] = {}
    pending = list(roots)
    while pending:
        if (node := pending.pop()) in found:
            continue
        if node in ends:
            found[node] = []
        elif isinstance(node, g.Result) and isinstance(loop := node.args[0], g.Loop):
            if loop.state and loop.state[0] not in feeds:
                feeds.update(
                    zip(loop.state, zip(loop.initial, loop.updates, strict=True), strict=True)
                )
            found[node] = [loop, (*loop.state, *loop.kept)[node.position]]
        else:
            found[node] = list(feeds.get(node) or inputs(node))
        pending += found[node]
    return found


def _inputs(node: Node) -> Sequence[Node]:
    if isinstance(node, g.Loop):
        return [node.count, node.stop] if node.stop else [node.count]
    return node.args


class _Ends:
    def __init__(self, given: Container[Node], since: int) -> None:
        self._given, self._since = given, since

    def __contains__(self, node: object) -> bool:
        return node in self._given or (isinstance(node, Node) and node.number < self._since)


class Replay:
    """The nodes in `given` are replaced as it says. Leaves, and nodes whose numbers are below
    `since`, stay as they are. A subclass may add to what is made for a node or a loop."""

    def __init__(
        self, given: Mapping[Node, Node] | None = None, since: int = 0, rule: Rule | None = None
    ) -> None:
        self.new, self._rule = dict(given or {}), rule
        self._ends = _Ends(set(self.new), since)
        self.results: dict[Node, Mapping[int, Node]] = {}  # of old loops and functions
        self._bodies: dict[g.Scope, list[Node]] = defaultdict(list)

    def __call__(self, roots: Sequence[Node]) -> list[Node]:
        self.live = needed(roots, self._ends, _inputs)
        inner = {node.body for node in self.live if isinstance(node, g.Loop)}
        for node in sorted(self.live, key=lambda node: node.number):
            if node in self._ends:
                self.new.setdefault(node, node)
            else:
                self._bodies[node.scope if node.scope in inner else g.ANYWHERE].append(node)
        self._visit(g.ANYWHERE)
        return [self.new[root] for root in roots]

    def _visit(self, scope: g.Scope) -> None:
        for old in self._bodies[scope]:
            if isinstance(old, g.Loop):
                with located(old.location):
                    self.loop(old)
            elif old not in self.new:
                self.node(old)

    def node(self, old: Node) -> None:
        if isinstance(old, g.Result) and old.args[0] in self.results:
            self.new[old] = self.results[old.args[0]][old.position]
            return
        new = copied(old, map(self.new.__getitem__, old.args)) if old.args else self._leaf(old)
        made = self._rule(new) if self._rule else new
        if isinstance(made, Node):
            self.new[old] = made
        else:
            self.results[old] = dict(enumerate(made))

    def _leaf(self, old: Node) -> Node:
        if not isinstance(old, g.Length) or (of := self.new.get(old.of, old.of)) is old.of:
            return old
        if isinstance(of, g.Input) and of.is_shared:
            return g.Length(shape=(), dtype=g.INDEX, of=of)
        return scalar(of.shape[0], g.INDEX)

    def loop(self, old: g.Loop) -> None:
        self.extended(old, [], lambda counter, state: [])

    def extended(self, old: g.Loop, initial: Sequence[Node], more: Body) -> list[Node]:
        """Makes the loop with more state, and gives the results for that and for more Keeps."""
        own = [at for at, part in enumerate((*old.state, *old.kept)) if part in self.live]
        state = [at for at in own if at < len(old.state)]
        count, size = len(state), len(state) + len(initial)

        def body(counter: Node, variables: Sequence[Node]) -> list[Node]:
            self.new[old.counter] = counter
            self.new.update(zip((old.state[at] for at in state), variables, strict=False))
            self.enter(old, variables[count:])
            self._visit(old.body)
            ends, added = [self.new[old.ends[at]] for at in own], more(counter, variables[count:])
            return [*ends[:count], *added[: len(initial)], *ends[count:], *added[len(initial) :]]

        starts = [*(self.new[old.initial[at]] for at in state), *initial]
        stop = state.index(old.state.index(old.stop)) if old.stop else None
        made = repeated(self.new[old.count], most_passes(old), starts, body, stop)
        last = size + len(own) - count
        self.results[old] = dict(zip(own, made[:count] + made[size:last], strict=True))
        return made[count:size] + made[last:]

    def enter(self, old: g.Loop, state: Sequence[Node]) -> None:
        """Called before a body is made, with the state that was added to it."""
