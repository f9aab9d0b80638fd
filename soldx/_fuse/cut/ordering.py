"""Decides which launch makes each value, when a function is cut.

An anchor is a node that one launch makes, and that later ones read from memory. Any other node is
folded into whatever reads it. Launches follow the user's own order. Those of fused kernels
alternate: in a narrow one a team goes through small values, loops and routines, and in a wide one
many blocks share large values, none of which depends on another.
"""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from ..ir import graph as g
from ..ir import views
from ..ir.graph import Node
from ..ir.views import viewed
from ..plan.lowering import lower
from ..plan.spreading import elements
from ..plan.usage import COLLECTIVE, LEAVES

LARGE = 8192  # elements: from here on a value is made by many blocks
_LIGHT = 2048  # elements that each block of a wide launch may make for itself, to save a launch
# In a kernel beside large values. A loop that is written out has some for each pass, and the
# compiler takes minutes over hundreds.
_MOST_ANCHORS = 32

_NARROW, _WIDE = 0, 1
_SERIAL = g.Call | g.Loop


@dataclass(eq=False)
class Group:
    """What one fused kernel makes."""

    anchors: list[Node] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)  # of the function, by position


def is_large(node: Node) -> bool:
    if isinstance(node, g.Call):
        return any(argument.elements >= LARGE for argument in node.spec.arguments)
    if isinstance(node, g.Product):
        return any(each.size >= LARGE for each in (node, *node.args))
    return elements(node) >= LARGE


def operands_of(node: Node) -> Sequence[Node]:
    """Of a call or a product."""
    if not isinstance(node, g.Call):
        return node.args
    return [*(operand for _, operand in node.inputs), *filter(None, [node.wanted])]


def _anchors(nodes: Sequence[Node], outputs: Sequence[Node], apart: Container[Node]) -> set[Node]:
    """None of them only rearranges another node."""
    found: set[Node] = {node for node in nodes if isinstance(node, COLLECTIVE | _SERIAL | g.Result)}
    held = lower(outputs, frugal=False).buffers
    for node in nodes:
        shown = node.args[0] if isinstance(node, g.Remap | g.Reshape) else node
        if node in held and shown not in found and not isinstance(shown, LEAVES):
            found.add(views.rearranged(node))
    for operand in (each for node in nodes if node in apart for each in operands_of(node)):
        if viewed(operand) not in found and not isinstance(viewed(operand), g.Input):
            found.add(views.rearranged(operand))
    return found


class _Timeline:
    def __init__(self, most_anchors: float) -> None:
        self._most_anchors = most_anchors
        self.launches: dict[int, Group | Node] = {}
        self._floor = 0  # the first time after the last routine

    def add_routine(self, node: Node) -> int:
        time = max(self.launches, default=0) + 1
        self.launches[time], self._floor = node, time + 1
        return time

    def group(self, node: Node, earliest: int) -> tuple[int, Group]:
        time = max(earliest, self._floor)
        kind = _WIDE if not isinstance(node, _SERIAL) and is_large(node) else _NARROW
        time += (time - kind) % 2
        group = self.launches.setdefault(time, Group())
        assert isinstance(group, Group)
        is_full = len(group.anchors) >= self._most_anchors
        return self.group(node, time + 2) if is_full else (time, group)


def _is_light(group: Group, outputs: Sequence[Node]) -> bool:
    made = [*group.anchors, *(outputs[at] for at in group.outputs)]
    return not any(isinstance(n, _SERIAL) for n in made) and sum(map(elements, made)) <= _LIGHT


def ordered(outputs: Sequence[Node], apart: Container[Node]) -> list[Group | Node]:
    """Fused kernels, and the calls and products that are `apart`, to run by their own plans.

    An output is in no group if it is empty, or is the first to be an anchor or to rearrange one.
    """
    nodes = [node for node in g.reachable(outputs) if node.scope.depth <= 0]
    anchors = _anchors(nodes, outputs, apart)
    timeline = _Timeline(_MOST_ANCHORS if any(map(is_large, anchors)) else len(nodes))
    ready: dict[Node, int] = defaultdict(int)  # the first time at which it can be read
    for node in nodes:
        ready[node] = max((ready[arg] for arg in node.args), default=0)
        if node in apart:
            ready[node] = timeline.add_routine(node) + 1
        elif isinstance(node, g.Result):
            if node.args[0] not in apart:
                maker = timeline.launches[ready[node]]
                assert isinstance(maker, Group)
                maker.anchors.append(node)
        elif node in anchors:
            time, group = timeline.group(node, ready[node])
            group.anchors.append(node)
            ready[node] = time + (time % 2 == _WIDE)
    for at, output in enumerate(outputs):
        if (whole := views.rearranged(output)) in anchors:
            anchors.remove(whole)
        elif output.size:
            timeline.group(output, ready[output])[1].outputs.append(at)

    launches = timeline.launches
    for time in [time for time in launches if time % 2 == _NARROW]:
        narrow, wide = launches[time], launches.get(time + 1)
        if isinstance(narrow, Group) and isinstance(wide, Group) and _is_light(narrow, outputs):
            launches[time + 1] = Group(narrow.anchors + wide.anchors, narrow.outputs + wide.outputs)
            del launches[time]
    return [launches[time] for time in sorted(launches)]
