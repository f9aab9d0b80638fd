"""Lets lone threads reach their small arrays through shared memory.

Each would otherwise touch cache lines of its own with every access. Instead, the block moves all
its problems' inputs into trays with wide, coalesced copies, and moves their results out likewise.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._plan.staging import ALIGNMENT
from ..ir import graph as g
from ..ir.graph import Node
from .steps import Buffer, Fill, Program, Put, flattened, touched

_MOST_BYTES = 1024  # of one array


class Tray(NamedTuple):
    """One array of each of a block's problems."""

    start: int  # bytes for each problem, in the trays before it
    stride: int  # elements from one problem to the next
    itemsize: int

    @property
    def end(self) -> int:
        return self.start + self.stride * self.itemsize

    @property
    def alignment(self) -> int:
        """Of each problem's part, in bytes."""
        return math.gcd(ALIGNMENT, self.stride * self.itemsize)


Trays = dict[Node | Buffer, Tray]


def _gains(array: Node | Buffer) -> bool:
    """One that a thread moves in one access is coalesced as it is."""
    size = array.size * array.dtype.itemsize
    return array.dtype.itemsize >= 4 and 0 < size <= _MOST_BYTES and ALIGNMENT % size != 0


def _after(trays: Trays, array: Node | Buffer) -> Tray:
    """An odd number of accesses from one problem to the next puts them in different banks."""
    itemsize = array.dtype.itemsize
    is_even = array.size * itemsize % (2 * ALIGNMENT) == 0
    return Tray(bytes_of(trays), array.size + is_even * ALIGNMENT // itemsize, itemsize)


def _unread_from(program: Program, inputs: set[Node]) -> dict[Buffer, set[Node]]:
    """For each output, the inputs that neither its step nor any later one reads."""
    unread, seen = {}, set[Node](program.buffers)
    for step in reversed(list(flattened(program.steps))):
        if isinstance(step, Put):
            pending = [step.valid, step.values, *step.indices]
        elif isinstance(step, Fill) and not step.copied:
            seen.discard(step.value)
            pending = [step.value]
        else:
            pending = []
        while pending:
            if (node := pending.pop()) not in seen:
                seen.add(node)
                inputs = inputs - {node} if node in inputs else inputs
                pending += node.args
        if isinstance(step, Fill) and step.target.kind == "output":
            unread[step.target] = inputs
    return unread


def _written_at_once(program: Program) -> Iterable[Buffer]:
    used = (buffer for step in flattened(program.steps) for buffer in touched(step))
    shared = {buffer.home for buffer in used if buffer.inherits}
    return (output for output in program.outputs if output not in shared)


def bytes_of(trays: Trays) -> int:
    """For each problem."""
    return max((tray.end for tray in trays.values()), default=0)


def laid_out(program: Program, outputs: Sequence[Node]) -> Trays:
    """A result takes over the tray of a like input that has been read by then. Each thread then
    writes just where it has read, so no barrier is needed."""
    trays: Trays = {}
    own = (n for n in g.reachable(outputs) if isinstance(n, g.Input) and not n.is_shared)
    free: list[Node] = list(filter(_gains, own))
    for node in free:
        trays[node] = _after(trays, node)
    unread = _unread_from(program, set(free))
    for output in filter(_gains, _written_at_once(program)):
        spent = (node for node in free if node in unread[output])
        if alike := [n for n in spent if (n.size, n.dtype) == (output.size, output.dtype)]:
            free.remove(alike[0])
        trays[output] = trays[alike[0]] if alike else _after(trays, output)
    return trays
