"""The gradient and the Jacobian of outputs that have just been traced from their sources."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ..ir import graph as g
from ..ir import loops, operations, scopes, views
from ..ir.constants import constant, positions, scalar
from ..ir.graph import INDEX, Node
from ..ir.replaying import repeated
from ..ir.simplifying import merged
from .activity import between
from .forward import forward
from .gradients import Dense, final, plus
from .marks import array, marked
from .reverse import backward
from .smoothing import smoothed
from .tapes import Tape

# A Jacobian with more lines than this, or more nodes in all of them, is made by a loop.
_MOST_LINES, _MOST_NODES = 16, 1000

Lines = Callable[[Sequence[dict[Node, Node]]], list[list[Node]]]


def gradient(
    loss: Node, others: Sequence[Node], sources: Sequence[Node], since: int
) -> tuple[list[Node], list[Node]]:
    """The loss and the others, from the same pass as the sources' gradients, and then those.

    All that depends on the sources has a number from `since` on.
    """
    tape = Tape(since=since)
    values = tape(smoothed([loss, *others], since))
    parts = backward([(values[0], Dense(scalar(1, loss.dtype)))], sources, tape.stores)
    made = merged([*values, *(final(x, parts[x]) for x in sources)], since)
    return made[: len(values)], made[len(values) :]


def _stacked(lines: Lines, varied: Sequence[Node], unrolls: bool) -> list[Node]:
    """Along a new first axis, what `lines` gives for each element of the `varied` nodes."""
    starts = [0, *itertools.accumulate(x.size for x in varied)]
    if unrolls:
        units = (
            {x: constant(unit.reshape(x.shape))}
            for x in varied
            for unit in np.eye(x.size, dtype=x.dtype)
        )
        rows = [[views.reshape(x, (1, *x.shape)) for x in line] for line in lines(list(units))]
        return [operations.concatenate(each, 0) for each in zip(*rows, strict=True)]

    def one(counter: Node, state: Sequence[Node]) -> list[Node]:
        unit = {}
        for x, start in zip(varied, starts, strict=False):
            is_own = array(positions((x.size,), 0)) == array(counter) - start
            unit[x] = views.reshape(operations.cast(is_own.node, x.dtype), x.shape)
        return [loops.keep(x, counter, starts[-1]) for x in lines([unit])[0]]

    return repeated(scalar(starts[-1], INDEX), starts[-1], [], one)


def _block(whole: Node, varied: Sequence[Node], at: int, is_last: bool) -> Node:
    """The lines for one of the varied nodes, with its axes first or last."""
    own, start = varied[at], sum(x.size for x in varied[:at])
    lines = array(whole)[start : start + own.size].node
    block = views.reshape(lines, (*own.shape, *whole.shape[1:]))
    return views.moved(block, range(own.ndim), (whole.ndim - 1) * is_last)


def jacobian(outputs: Sequence[Node], sources: Sequence[Node], since: int) -> list[list[Node]]:
    """For each output and each source, an array with the axes of both. The outputs are real."""
    outputs = smoothed(outputs, since)
    active = between(sources, outputs)
    columns, rows = (sum(x.size for x in nodes) for nodes in (sources, outputs))
    if not rows or not columns:
        return [[constant(np.zeros(y.shape + x.shape, x.dtype)) for x in sources] for y in outputs]
    # Only a gradient can tell that a choice, such as of vectors at a tie, does not matter.
    chooses = any(isinstance(node, g.Apply) and node.function.chooses for node in active)
    is_forward = columns <= rows and not chooses and all(x.dtype.kind == "f" for x in sources)
    count = columns if is_forward else rows
    has_loops = not is_forward and any(isinstance(node, g.Loop) for node in active)
    unrolls = count == 1 or (
        count <= _MOST_LINES and count * len(active) <= _MOST_NODES and not has_loops
    )
    with scopes.without_faults():
        if is_forward:
            wholes = _stacked(lambda units: forward(outputs, units, since), sources, unrolls)
            blocks = [
                [_block(whole, sources, at, True) for at in range(len(sources))] for whole in wholes
            ]
            return [[plus(x, scalar(0, x.dtype)) for x in row] for row in blocks]
        tape = Tape(since=since)
        varied = [marked("positive", output) for output in tape(outputs)]

        def pulled(unit: dict[Node, Node]) -> list[Node]:
            parts = backward([(y, Dense(one)) for y, one in unit.items()], sources, tape.stores)
            return [final(x, parts[x]) for x in sources]

        wholes = _stacked(lambda units: list(map(pulled, units)), varied, unrolls)
        return [[_block(whole, varied, at, False) for whole in wholes] for at in range(len(varied))]
