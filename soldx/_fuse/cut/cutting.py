"""Cuts a graph into fused stages and routines, and finds a home for what passes between them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from ..._operators import Function, Precision, Size, Type
from ..._spec import Spec
from ..ir import graph as g
from ..ir import views
from ..ir.constants import scalar
from ..ir.graph import Node
from ..ir.operations import real_dtype
from ..ir.rewriting import rewrite
from ..ir.views import viewed
from .ordering import Group, operands_of
from .route import Route, Solve, Stage, memory_for

_MANY = -1


def _only_outputs(outputs: Sequence[Node]) -> dict[Node, int]:
    """For each node, the one output that reads it, each element just for the one in its place."""
    found: dict[Node, int] = {}

    def note(node: Node, output: int) -> None:
        found[node] = output if found.get(node, output) == output else _MANY

    for at, output in enumerate(outputs):
        note(output, at)
    for node in reversed(g.reachable(outputs)):
        for arg in node.args:
            is_in_place = isinstance(node, g.Elementwise) and arg.ndim
            note(arg, found.get(node, _MANY) if is_in_place else _MANY)
    return {node: output for node, output in found.items() if output != _MANY and node.ndim}


def gemm_of(product: Node) -> Spec:
    (m, n), k, dtype = product.shape, product.args[0].shape[1], product.dtype
    kind = Type("complex" if dtype.kind == "c" else "real")
    return (Function("gemm") + Size(m, n, k) + Precision(real_dtype(dtype)) + kind)._complete(
        "a plan"
    )


class _Cutter:
    """Takes the launches from the last back, so a value with no home yet is read for the last time.
    It then lies where the value that is made from it will."""

    def __init__(self, outputs: Sequence[Node], launches: Sequence[Group | Node]) -> None:
        self._outputs, self.results = outputs, list(map(memory_for, outputs))
        self._homes: dict[Node, Node] = {}
        self._returned: dict[Node, dict[int, Node]] = defaultdict(dict)  # by calls, by position
        self._faces: dict[Node, list[Node]] = defaultdict(list)  # itself, and what rearranges it
        for node in g.reachable(outputs):
            self._faces[views.rearranged(node)].append(node)
            if isinstance(node, g.Result):
                self._returned[node.args[0]][node.position] = node
        # What the launches before the present one make.
        self._stored = {face for launch in launches for face in self._made_by(launch)}
        copied = {at for launch in launches if isinstance(launch, Group) for at in launch.outputs}
        for at, output in enumerate(outputs):
            if at not in copied and output in self._stored:
                self._settle(output, self.results[at])

    def _made_by(self, launch: Group | Node) -> list[Node]:
        made = (
            launch.anchors
            if isinstance(launch, Group)
            else [launch, *self._returned[launch].values()]
        )
        return [face for node in made for face in self._faces[node]]

    def _settle(self, face: Node, home: Node) -> None:
        self._homes[views.rearranged(face)] = views.rearranged_back(home, face)

    def _home(self, node: Node) -> Node:
        """Of an argument, a stored value, or a view of either."""
        if node in self._stored and views.rearranged(node) is node:
            return self._homes.setdefault(node, memory_for(node))
        if isinstance(node, g.Remap):
            return views.remap(self._home(node.args[0]), node.shape, node.coordinates)
        return node

    def _spent(self, read: Sequence[Node]) -> set[Node]:
        """Of all that a launch reads, what it alone still needs, and in one form only."""
        counts = Counter(map(viewed, read)) + Counter(n for n in read if viewed(n) is not n)
        wholes = {node: views.rearranged(node) for node in read if node in self._stored}
        return {n for n, whole in wholes.items() if whole not in self._homes and counts[whole] == 1}

    def _solve(self, call: g.Call) -> Solve:
        sources, targets = [], []
        given, spent = dict(call.inputs), self._spent(operands_of(call))
        for position, argument in enumerate(call.spec.arguments):
            operand, target = given.get(argument), None
            if argument.is_written:
                room = operand or Node(shape=argument.shape, dtype=argument.dtype)
                target = self._homes.get(self._returned[call].get(position, call))
                if not target and (not operand or operand in spent or not argument.is_destroyed):
                    target = memory_for(room)
                if target and operand in spent:
                    self._settle(operand, target)
            sources.append(operand and self._home(operand))
            targets.append(target)
        wanted = call.wanted and self._home(call.wanted)
        return Solve(call.spec, sources, targets, call.values, call.location, wanted, call.odds)

    def _multiply(self, product: Node) -> Solve:
        home, factors = self._homes[product], map(self._home, product.args)
        scales = tuple(scalar(value, product.dtype) for value in (1, 0))
        return Solve(
            gemm_of(product), [*factors, home], [None, None, home], scales, product.location
        )

    def _stage(self, group: Group) -> Stage:
        written = [(node, self._homes[node]) for node in group.anchors if node in self._homes]
        written += [(self._outputs[at], self.results[at]) for at in group.outputs]
        values, targets = [node for node, _ in written], [home for _, home in written]
        read = [node for node in g.reachable(values, ends=self._stored) if node in self._stored]
        inputs = {node: memory_for(node) for node in read}
        outputs = rewrite(values, given=inputs)

        readers, spent, overwritten = _only_outputs(outputs), self._spent(read), {}
        for node in read:
            at = readers.get(inputs[node])
            if (
                node in spent
                and at is not None
                and at not in overwritten
                and values[at].dtype == node.dtype
            ):
                overwritten[at] = inputs.pop(node)
                self._settle(node, targets[at])
        sources = {stand_in: self._home(node) for node, stand_in in inputs.items()}
        return Stage(outputs, targets, sources=sources, overwritten=overwritten)

    def task(self, launch: Group | Node) -> Stage | Solve:
        self._stored.difference_update(self._made_by(launch))
        if isinstance(launch, Group):
            return self._stage(launch)
        return self._solve(launch) if isinstance(launch, g.Call) else self._multiply(launch)


def whole(outputs: Sequence[Node]) -> Route:
    results = list(map(memory_for, outputs))
    return Route([Stage(list(outputs), list(results), is_part=False)], results)


def cut(outputs: Sequence[Node], launches: Sequence[Group | Node]) -> Route:
    """`launches` are what `ordered` gives for the outputs."""
    cutter = _Cutter(outputs, launches)
    tasks = [cutter.task(launch) for launch in reversed(launches)]
    return Route(tasks[::-1], cutter.results)
