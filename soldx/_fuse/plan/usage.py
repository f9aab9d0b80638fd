"""Decides which values are held in memory, and which are computed again wherever they are read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..._routines.record import Part
from ..ir import graph as g
from ..ir.graph import Node
from ..ir.ufuncs import FORMULAS
from .holding import branching, factors_in_loops, is_for_an_exception, read_before_changes
from .triangles import selected_part

_WORTH_HOLDING = 6  # instructions for an element, if it is read more than once
_WORTH_STAGING = 1.2  # reads of each element of an input
_MAX_DEPTH = 24  # of an expression, which bounds the recursion over it
_LOOP_PASSES = 4  # a guess
_FRUGAL_BYTES = 1024
_PRODUCT_REUSE = 8  # results that one read of a factor serves, roughly

STORED = g.Result | g.Variable | g.Scatter | g.Keep  # these lie in memory by their nature
LEAVES = g.Input | g.Number | g.Length | g.Constant | g.Positions
COLLECTIVE = g.Reduce | g.Product


@dataclass(eq=False)
class Pass:
    """One pass over the elements of a value, which writes them somewhere."""

    value: Node
    scope: g.Scope
    part: Part = "whole"
    # A reduction or product within the value, which hands each element straight to the rest of it.
    driver: Node | None = None


def own_cost(node: Node) -> int:
    """Instructions for one element, without those of its arguments."""
    if isinstance(node, g.Elementwise):
        return FORMULAS[node.args[0].dtype.kind][node.operation].cost
    if isinstance(node, g.Remap | g.Positions) or (isinstance(node, g.Constant) and not node.ndim):
        return 0
    return 4 if isinstance(node, g.Gather) else 1


def _reads_per_element(node: Node) -> Iterator[tuple[Node, float]]:
    """Each argument, and how many of its elements one element of the node reads."""
    for position, arg in enumerate(node.args):
        if isinstance(node, g.Reduce):
            yield arg, arg.shape[-1]
        elif isinstance(node, g.Product):
            yield arg, node.args[0].shape[1] / min(_PRODUCT_REUSE, node.shape[1 - position])
        elif isinstance(node, g.Concatenate):
            yield arg, arg.size / max(1, node.size)
        else:
            yield arg, 1


@dataclass
class Usage:
    held: dict[Node, Pass] = field(default_factory=dict)
    outputs: list[Pass] = field(default_factory=list)
    # Of a call, by position among its spec's arguments. One that is read where it lies has none.
    operands: dict[tuple[Node, int], Pass] = field(default_factory=dict)
    initial: dict[Node, Pass] = field(default_factory=dict)  # by a loop's variable
    updates: dict[Node, Pass] = field(default_factory=dict)
    puts: dict[Node, Pass] = field(default_factory=dict)  # a Scatter's copies its table
    reread: list[Node] = field(default_factory=list)  # as in Program


class _Analysis:
    """Walks from the results back, so that all of a node's readers are settled before it."""

    def __init__(
        self, nodes: Sequence[Node], frugal: bool, whole: set[Node], held: set[Node]
    ) -> None:
        self.usage = Usage()
        self._frugal, self._whole = frugal, whole
        # How often each element is computed for each reader. A reader is a pass, if it reads each
        # element just for the one in the same place, and else the node that moves elements about.
        self._readers: dict[Node, dict[object, float]] = defaultdict(dict)
        self._needed = held | read_before_changes(nodes)  # where it lies, by a routine or a loop
        self._needed |= set() if frugal else factors_in_loops(nodes)
        self._branching = branching(nodes)
        self._rare = {n.body for n in nodes if isinstance(n, g.Loop) and is_for_an_exception(n)}
        self._result_parts: dict[tuple[Node, int], Part] = {}
        self._costs: dict[Node, int] = {}
        depths: dict[Node, int] = {}
        for node in nodes:
            args = (
                set() if isinstance(node, STORED | COLLECTIVE | g.Call | g.Loop) else set(node.args)
            )
            cost = own_cost(node) + sum(self._costs[arg] for arg in args)
            depths[node] = 1 + max((depths[arg] for arg in args), default=0)
            if depths[node] > _MAX_DEPTH:
                self._needed.add(node)
                depths[node] = cost = 1
            self._costs[node] = min(cost, _WORTH_HOLDING) * bool(node.ndim)

    def _read(self, node: Node, reader: object, times: float, scope: g.Scope) -> None:
        if node.scope.depth >= 0:
            times *= _LOOP_PASSES ** max(0, scope.depth - node.scope.depth)
        readers = self._readers[node]
        readers[reader] = max(times, readers.get(reader, 0))

    def start(self, value: Node, scope: g.Scope, part: Part = "whole") -> Pass:
        self._read(value, started := Pass(value, scope, part), 1, scope)
        return started

    def _use_scalar(self, node: Node) -> None:
        """Outside any pass, where it must be a leaf or have a variable."""
        self._read(node, None, 1, node.scope)

    def _part(self, node: Node) -> Part | None:
        """What is read of it, if anything is."""
        parts = {r.part if isinstance(r, Pass) else "whole" for r in self._readers[node]}
        return "whole" if len(parts) > 1 else next(iter(parts), None)

    def _drives(self, node: Node) -> bool:
        reader, *others = self._readers[node]
        if others or not isinstance(reader, Pass) or reader.driver or not node.ndim:
            return False
        if reader.scope.depth > max(0, node.scope.depth) or node in self._needed:
            return False
        reader.driver = node
        return True

    def _is_worth_holding(self, node: Node) -> bool:
        if node in self._needed:
            return True
        if not node.ndim:
            reader, *others = self._readers[node]
            if isinstance(reader, Pass) and not reader.value.ndim and not others:
                return reader.scope is not node.scope and not isinstance(node, LEAVES)
            return not isinstance(node, LEAVES)
        if self._frugal and node.size * node.dtype.itemsize > _FRUGAL_BYTES:
            return False
        if node in self._branching:  # unless its one reader stores just that
            reader, *others = self._readers[node]
            return bool(others) or not isinstance(reader, Pass) or reader.value is not node
        if isinstance(node, g.Remap | g.Reshape) or self._costs[node] < _WORTH_HOLDING:
            return False
        if node.scope in self._rare and node.size > max(node.shape):
            return False  # every problem would pay for the room
        return sum(self._readers[node].values()) > 1.5

    def visit(self, node: Node) -> None:
        if isinstance(node, g.Call):
            self._visit_call(node)
        elif isinstance(node, g.Loop):
            self._visit_loop(node)
        elif isinstance(node, g.Keep | g.Scatter):
            self._visit_put(node)
        elif isinstance(node, g.Result):
            loop = node.args[0]
            if isinstance(loop, g.Loop) and node.position >= len(loop.state):
                self._needed.add(loop.ends[node.position])
            if part := self._part(node):
                self._result_parts[node.args[0], node.position] = part
        elif isinstance(node, g.Variable):
            update = self.usage.updates.get(node)
            if update and update.part not in ("whole", self._part(node) or update.part):
                self._whole.add(node)
        elif self._readers[node] and node.size:
            self._visit_expression(node)
        elif node in self._needed and not node.size:
            self.usage.held[node] = Pass(node, node.scope)

    def _visit_expression(self, node: Node) -> None:
        is_collective = isinstance(node, COLLECTIVE)
        if not self._drives(node) if is_collective else self._is_worth_holding(node):
            held = Pass(node, node.scope, self._part(node) or "whole")
            held.driver = node if is_collective else None
            self.usage.held[node], self._readers[node] = held, {held: 1}
        elif isinstance(node, g.Input) and node.ndim and not node.is_shared:
            reads = self._readers[node].items()  # a plain pass loses nothing by reading it there
            scattered = sum(times for by, times in reads if times > 1 or not isinstance(by, Pass))
            is_copied = any(isinstance(by, Pass) and by.value is node for by, _ in reads)
            self.usage.reread += [node] * (scattered + is_copied > _WORTH_STAGING)
        readers = self._readers[node]
        for position, (arg, count) in enumerate(_reads_per_element(node)):
            part = selected_part(node) if position == 1 else "whole"
            if part != "whole" and isinstance(arg, g.Result) and isinstance(arg.args[0], g.Call):
                self.start(arg, node.scope, part)
            elif isinstance(node, g.Elementwise) and arg.shape == node.shape:
                for reader, times in readers.items():
                    self._read(arg, reader, times, node.scope)
            else:
                times = sum(readers.values()) * count * node.size / max(1, arg.size)
                self._read(arg, (node, position), times, node.scope)

    def _visit_put(self, node: g.Keep | g.Scatter) -> None:
        if not node.size or not (self._readers[node] or node in self._needed):
            return
        is_keep = isinstance(node, g.Keep)
        first = Pass(node, node.scope) if is_keep else self.start(node.args[0], node.scope)
        self.usage.puts[node] = first
        for position, arg in list(enumerate(node.args))[not is_keep :]:
            self._read(arg, (node, position), 1, node.scope)

    def _visit_call(self, call: g.Call) -> None:
        for argument, operand in call.inputs:
            position = call.spec.arguments.index(argument)
            # The result holds the input's other triangle, if anything reads that.
            is_alone = self._result_parts.get((call, position), argument.part) == argument.part
            started = self.start(operand, call.scope, argument.part if is_alone else "whole")
            if argument.is_written or not operand.ndim:
                self.usage.operands[call, position] = started
            else:
                self._needed.add(operand)
        for value in call.args[len(call.inputs) :]:
            self._use_scalar(value)

    def _visit_loop(self, loop: g.Loop) -> None:
        self._use_scalar(loop.count)
        for position, variable in enumerate(loop.state):
            part = self._result_parts.get((loop, position), "whole")
            part = "whole" if variable in self._whole else part
            self.usage.initial[variable] = self.start(loop.initial[position], loop.scope, part)
            self.usage.updates[variable] = self.start(loop.updates[position], loop.body, part)


def analyse(nodes: Sequence[Node], outputs: Sequence[Node], frugal: bool, held: set[Node]) -> Usage:
    """`frugal` computes large values again rather than holding them. Those in `held` are held."""
    whole: set[Node] = set()  # loop variables of which the body reads more than what follows does
    while True:
        known, analysis = len(whole), _Analysis(nodes, frugal, whole, held)
        analysis.usage.outputs = [analysis.start(output, g.Scope()) for output in outputs]
        for node in reversed(nodes):
            analysis.visit(node)
        if len(whole) == known:
            return analysis.usage
