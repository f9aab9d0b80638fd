"""Forward mode: a graph is made again, with each node's change along several directions."""

from collections.abc import Collection, Mapping, Sequence

from ..ir import graph as g
from ..ir import scopes, views
from ..ir.constants import full
from ..ir.graph import Node
from ..ir.location import located
from ..ir.replaying import Replay, copied
from .activity import between, is_inexact
from .changes import Changes, change_of, or_zero
from .gradients import Dense, fitted, total
from .marks import marked
from .reverse import backward
from .tapes import Tape


def source(node: Node) -> Node:
    """The same value in a node of its own, which only what is made from now on can use."""
    new = marked("positive", node)
    new.scope, new.is_weak = scopes.current(), node.is_weak
    return new


def _transposed(node: g.Apply, directions: Sequence[Changes]) -> list[Changes]:
    """A pullback is linear in the results' gradients, so its own pullback gives their changes."""
    node.is_differentiated, results = True, node.results()
    incoming = [source(full(x.shape, 0, x.dtype)) if is_inexact(x) else None for x in results]
    tape, sources = Tape(since=g.next_number()), list(filter(None, incoming))
    found = node.function.pullback(node.operands, results, incoming)
    pairs = [(at, x) for at, x in enumerate(found) if x and any(each[at] for each in directions)]
    fit = [views.broadcast(fitted(x, node.args[at].dtype), node.args[at].shape) for at, x in pairs]
    gradients = dict(zip((at for at, _ in pairs), tape(fit), strict=True))
    changes: list[Changes] = []
    for direction in directions:
        seeds = [(x, Dense(change)) for at, x in gradients.items() if (change := direction[at])]
        parts = backward(seeds, sources, tape.stores)
        changes.append([total(x, parts[x]).exact if x and parts[x] else None for x in incoming])
    return changes


class _Forward(Replay):
    def __init__(
        self, directions: Sequence[Mapping[Node, Node]], active: Collection[Node], since: int
    ) -> None:
        super().__init__(since=since)
        self.changes: list[dict[Node, Node | None]] = [dict(each) for each in directions]
        self._active = active
        self._of_results: dict[Node, list[Mapping[int, Node | None]]] = {}

    def node(self, old: Node) -> None:
        super().node(old)
        if old not in self._active:
            return
        new, given = self.new[old], [list(map(each.get, old.args)) for each in self.changes]
        with located(old.location), scopes.without_faults():
            if isinstance(new, g.Apply):
                self._of_results[old] = [dict(enumerate(x)) for x in _transposed(new, given)]
                return
            for at, (known, changes) in enumerate(zip(self.changes, given, strict=True)):
                if isinstance(old, g.Result):
                    known[old] = self._of_results[old.args[0]][at][old.position]
                elif any(changes):
                    known[old] = change_of(new, changes)

    def _parts(self, parts: Sequence[Node], start: int = 0) -> list[tuple[int, int]]:
        """Pairs of a direction and a position among a loop's results."""
        moving = [at for at, part in enumerate(parts, start) if part in self._active]
        return [(direction, at) for direction in range(len(self.changes)) for at in moving]

    def enter(self, old: g.Loop, state: Sequence[Node]) -> None:
        for (direction, at), variable in zip(self._parts(old.state), state, strict=True):
            self.changes[direction][old.state[at]] = variable

    def loop(self, old: g.Loop) -> None:
        state, kept = self._parts(old.state), self._parts(old.kept, len(old.state))

        def change(direction: int, node: Node) -> Node:
            return or_zero(self.changes[direction].get(node), node)

        def more(counter: Node, variables: Sequence[Node]) -> list[Node]:
            keeps = [(direction, old.ends[at]) for direction, at in kept]
            return [change(direction, old.updates[at]) for direction, at in state] + [
                copied(x, [change(direction, x.args[0]), *self.new[x].args[1:]])
                for direction, x in keeps
            ]

        made = self.extended(old, [change(d, old.initial[at]) for d, at in state], more)
        found = list(zip(state + kept, made, strict=True))
        self._of_results[old] = [
            {at: result for (own, at), result in found if own == direction}
            for direction in range(len(self.changes))
        ]


def forward(
    outputs: Sequence[Node], directions: Sequence[Mapping[Node, Node]], since: int
) -> list[list[Node]]:
    """For each direction, which maps sources to their changes, the changes of the outputs."""
    sources = {node for direction in directions for node in direction}
    walk = _Forward(directions, between(sources, outputs), since)
    walk(outputs)
    return [[or_zero(known.get(output), output) for output in outputs] for known in walk.changes]
