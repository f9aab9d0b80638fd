"""The text for a loop's walks along long arrays, which plan/walks.py finds."""

import math
from collections.abc import Mapping

from ..ir.graph import Node
from ..ir.ufuncs import TYPES
from ..plan.model import FusedPlan
from ..plan.placement import packed_strides
from ..plan.steps import Repeat
from ..plan.walks import Walk, constant_count, walks_of
from .expressions import Memory, Writer


def _spacing(walk: Walk, memory: Memory) -> int:
    """Of the array's elements in C order, or 0 if they are not evenly spaced."""
    *_, last = strides = tuple(memory.strides or ())
    if not isinstance(last, int) or last <= 0:
        return 0
    return last * (strides == tuple(last * stride for stride in packed_strides(walk.array.shape)))


def _window_type(walk: Walk, memory: Memory, spacing: int) -> str:
    dtype, row = walk.array.dtype, walk.row_size
    aligned = max(1, memory.alignment // dtype.itemsize) if spacing == 1 else 1
    edge = (walk.first + (walk.direction < 0)) * row
    width = math.gcd(aligned, walk.passes * row, edge, walk.array.size)
    common = f"{TYPES[dtype]}, {row}, {walk.passes}, {walk.first}, {walk.direction}, {width}"
    if walk.is_read:
        return f"RowReader<{common}, {walk.array.size}, {spacing}>"
    return f"RowWriter<{common}>"


class Walker:
    """For one loop. Making it writes what comes before the loop."""

    def __init__(
        self, plan: FusedPlan, step: Repeat, memories: Mapping[Node, Memory], writer: Writer
    ) -> None:
        self._writer = writer
        self._counter, self._count = memories[step.loop.counter].name, constant_count(step.loop)
        self._windows: list[tuple[Walk, str, str]] = []  # each with its name and its array's
        walks, self.unrolling = walks_of(plan, step)
        for walk in walks:
            memory = memories[walk.array]
            spacing = _spacing(walk, memory)
            if spacing == 1 or (spacing and walk.is_read):
                self._declare(walk, memory, spacing)

    def _declare(self, walk: Walk, memory: Memory, spacing: int) -> None:
        writer, name = self._writer, f"window{len(self._writer.windows)}"
        writer.line(f"{_window_type(walk, memory, spacing)} {name};")
        if walk.is_read:
            writer.line(f"{name}.load({memory.name}, 0);")
        last = (walk.passes - 1) * walk.row_size
        start = f"{name}.rows" if walk.is_read else f"({name}.rows + {last})"
        writer.windows[walk.access] = Memory(start, (0, *packed_strides(walk.array.shape[1:])))
        self._windows.append((walk, name, memory.name))

    def _advance(self, reads: bool) -> None:
        for walk, name, array in self._windows:
            if walk.is_read == reads:
                self._writer.line(f"{name}.advance({array}, {self._counter});")

    def begin_pass(self) -> None:
        self._advance(reads=True)

    def end_pass(self) -> None:
        self._advance(reads=False)

    def finish(self) -> None:
        for walk, name, array in self._windows:
            if not walk.is_read:
                self._writer.line(f"{name}.finish<{self._count}>({array});")
