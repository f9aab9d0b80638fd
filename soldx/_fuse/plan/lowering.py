"""Turns a graph into steps, in the order in which the user wrote them."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace

from ..ir import graph as g
from ..ir.constants import full
from ..ir.graph import Node
from .holding import accumulations
from .placement import peak
from .steps import Buffer, Fill, Program, Put, Repeat, Run, Step, flattened, lifetimes
from .stores import with_stores
from .usage import Pass, Usage, analyse


def _buffer_for(node: Node) -> Buffer:
    return Buffer(node.shape, node.dtype, node.location, "array" if node.ndim else "scalar")


class _Lowering:
    def __init__(self, usage: Usage) -> None:
        self._usage = usage
        self.buffers: dict[Node, Buffer] = {}
        self._results: dict[Node, list[Buffer]] = {}
        self._bodies: dict[g.Scope, list[Step]] = defaultdict(list)
        self.steps: list[Step] = []

    def _steps_in(self, scope: g.Scope) -> list[Step]:
        return self._bodies[scope] if scope.depth > 0 else self.steps

    def _sources(self, value: Node) -> dict[Buffer, bool]:
        sources: dict[Buffer, bool] = {}
        seen = set(pending := [(value, True)])
        while pending:
            node, in_place = pending.pop()
            if buffer := self.buffers.get(node):
                sources[buffer] = in_place and sources.get(buffer, True)
            elif node.size:
                keeps = in_place and isinstance(node, g.Elementwise)
                args = [(arg, keeps and arg.shape == node.shape) for arg in node.args]
                pending += [pair for pair in args if pair not in seen]
                seen.update(args)
        return sources

    def fill(self, target: Buffer, started: Pass) -> Fill:
        value = started.value
        sources, copied = self._sources(value), self.buffers.get(value)
        return Fill(target, value, started.part, started.driver, sources, copied)

    def add(self, node: Node) -> None:
        steps = self._steps_in(node.scope)
        if isinstance(node, g.Call):
            self._add_call(node, steps)
        elif isinstance(node, g.Loop):
            self._add_loop(node, steps)
        elif isinstance(node, g.Result):
            self.buffers[node] = found = self._results[node.args[0]][node.position]
            if found.kind == "array" and not node.ndim:
                self.buffers[node] = _buffer_for(node)
                steps.append(Fill(self.buffers[node], node, sources={found: True}, copied=found))
        elif isinstance(node, g.Keep | g.Scatter):
            self._add_put(node, steps)
        elif isinstance(node, g.Variable):
            self.buffers[node] = _buffer_for(node)
        elif held := self._usage.held.get(node):
            steps.append(step := self.fill(_buffer_for(node), held))
            self.buffers[node] = step.target

    def _add_put(self, node: g.Keep | g.Scatter, steps: list[Step]) -> None:
        self.buffers[node] = target = _buffer_for(node)
        if not (started := self._usage.puts.get(node)):
            return
        if isinstance(node, g.Keep):
            values, valid, *indices = node.args
        else:
            _, valid, values, *indices = node.args
            steps.append(self.fill(target, started))
        sources = [s for part in (valid, values, *indices) for s in self._sources(part)]
        steps.append(put := Put(target, node, valid, values, indices, sources))
        if isinstance(node, g.Scatter):
            put.operation, put.is_unique = node.operation, node.is_unique

    def _add_call(self, call: g.Call, steps: list[Step]) -> None:
        inputs = {argument.name: node for argument, node in call.inputs}
        operands = []
        for position, argument in enumerate(call.spec.arguments):
            given = inputs.get(argument.name)
            buffer = Buffer(given.shape if given else argument.shape, argument.dtype, call.location)
            if started := self._usage.operands.get((call, position)):
                steps.append(self.fill(buffer, started))
            elif given:
                buffer = self.buffers[given]
            elif argument.operand.zero_filled:
                steps.append(Fill(buffer, full(buffer.shape, 0, buffer.dtype)))
            operands.append(buffer)
        steps.append(Run(call, operands, Buffer((), call.spec.dtype, call.location)))
        self._results[call] = operands

    def _add_loop(self, loop: g.Loop, steps: list[Step]) -> None:
        self._results[loop] = [self.buffers[node] for node in (*loop.state, *loop.kept)]
        steps += [self.fill(self.buffers[v], self._usage.initial[v]) for v in loop.state]
        updates = [self.fill(self.buffers[v], self._usage.updates[v]) for v in loop.state]
        body = self._bodies.pop(loop.body, [])
        body += _ordered([u for u in updates if u.copied != u.target])
        steps.append(
            Repeat(loop, body, [self.buffers[k] for k in loop.kept if k in self._usage.puts])
        )


def _ordered(updates: list[Fill]) -> list[Fill]:
    """Each update must read the old state. It goes straight there once no other needs that part."""
    early, late, waiting = [], [], dict.fromkeys(updates)
    readers = Counter(s for update in updates for s in update.sources if s is not update.target)
    while waiting:
        free = (u for u in waiting if u.sources.get(u.target, True) and not readers[u.target])
        if step := next(free, None):
            step.is_update, state = True, step.target
        else:
            step = min(waiting, key=lambda update: update.target.size)
            state = step.target
            step.target = spare = Buffer(state.shape, state.dtype, step.value.location, state.kind)
            late.append(Fill(state, step.value, step.part, None, {spare: True}, spare, True))
        del waiting[step]
        readers.subtract(source for source in step.sources if source is not state)
        early.append(step)
    return early + late


def _reuse_in_place(steps: list[Step]) -> None:
    """A new array takes the place of one that it is made from, if nothing needs that afterwards."""
    spans = lifetimes(steps)
    for at, step in enumerate(flattened(steps)):
        if not isinstance(step, Fill) or step.is_update or (new := step.target).kind != "array":
            continue
        for old in step.sources:
            is_alike = (old.kind, old.shape, old.dtype) == (new.kind, new.shape, new.dtype)
            if is_alike and step.sources[old] and spans[old][1] == at:
                new.inherits = old.home
                break


def _is_idle(step: Step) -> bool:
    if not isinstance(step, Fill):
        return False
    return not step.target.size or bool(step.copied and step.copied.home is step.target.home)


def _pruned(steps: list[Step]) -> list[Step]:
    return [
        replace(step, body=_pruned(step.body)) if isinstance(step, Repeat) else step
        for step in steps
        if not _is_idle(step)
    ]


def _lowered(
    nodes: Sequence[Node], outputs: Sequence[Node], usage: Usage, early: Container[Node]
) -> Program:
    """The outputs in `early` are written as soon as they are known, and the others at the end."""
    lowering = _Lowering(usage)
    targets = [Buffer(node.shape, node.dtype, node.location, "output") for node in outputs]
    writes = list(zip(targets, usage.outputs, strict=True))
    for node in nodes:
        lowering.add(node)
        if node in early:
            lowering.steps += [lowering.fill(*w) for w in writes if w[1].value is node]
    steps = [*lowering.steps, *(lowering.fill(*w) for w in writes if w[1].value not in early)]
    _reuse_in_place(steps)
    program = with_stores(Program(steps, lowering.buffers, targets))
    return replace(program, steps=_pruned(program.steps), reread=usage.reread)


def peak_bytes(program: Program) -> int:
    spans = {home: span for home, span in lifetimes(program.steps).items() if home.kind == "array"}
    return peak(spans, {home: home.size * home.dtype.itemsize for home in spans})[0]


def _before_a_routine(nodes: Sequence[Node], outputs: Sequence[Node]) -> set[Node]:
    """The outputs that are known before the last one runs. A result that is written in parts must
    wait to the end (stores.py), so then there are none."""
    if any(isinstance(node, g.Keep | g.Scatter) for node in nodes):
        return set()
    last = max((at for at, node in enumerate(nodes) if isinstance(node, g.Call)), default=0)
    return {node for node in set(nodes[:last]) & set(outputs) if node.ndim}


def lower(outputs: Sequence[Node], frugal: bool, staged: frozenset[Node] = frozenset()) -> Program:
    """Accumulations are held, and outputs written early, only if that saves memory."""
    nodes = g.reachable(outputs)
    options: list[set[Node]] = [set(), *filter(None, [accumulations(nodes, outputs)])]
    usages = (analyse(nodes, outputs, frugal, held | staged) for held in options)
    orders: list[set[Node]] = [set(), *filter(None, [_before_a_routine(nodes, outputs)])]
    programs = (_lowered(nodes, outputs, usage, early) for usage in usages for early in orders)
    return replace(min(programs, key=peak_bytes), staged=staged)
