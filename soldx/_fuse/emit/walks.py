"""The text for a loop's walks along long arrays, which plan/walks.py finds."""

import math
from collections.abc import Mapping

from ..._plan.model import ceil_div
from ..ir import graph as g
from ..ir.graph import Node
from ..ir.ufuncs import TYPES
from ..plan.model import FusedPlan
from ..plan.placement import packed_strides
from ..plan.steps import Repeat
from ..plan.walks import Walk, constant_count, walks_of
from .expressions import Memory, Writer, affine, bare, source_index, unflattened

_SECTOR, _LEAD = 32, 128  # bytes
_MOST_PREFETCHES = 64  # of one thread, for one row


def _spacing(walk: Walk, memory: Memory) -> int:
    """Of the array's elements in C order, or 0 if they are not evenly spaced."""
    *_, last = strides = tuple(memory.strides or ())
    if not isinstance(last, int) or last <= 0:
        return 0
    return last * (strides == tuple(last * stride for stride in packed_strides(walk.array.shape)))


def _window_type(walk: Walk, memory: Memory, spacing: int) -> str:
    assert walk.first is not None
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
        self._team, self._memories, self._writer = plan.team, memories, writer
        self._counter, self._count = memories[step.loop.counter].name, constant_count(step.loop)
        self._windows: list[tuple[Walk, str, str]] = []  # each with its name and its array's
        self._prefetched: dict[tuple[Node, int], Walk] = {}
        walks, self.unrolling = walks_of(plan, step)
        for walk in walks:
            memory = memories[walk.array]
            spacing = _spacing(walk, memory) if walk.passes else 0
            if spacing == 1 or (spacing and walk.is_read):
                self._declare(walk, memory, spacing)
            elif walk.is_read:
                self._prefetched[walk.table, walk.direction] = walk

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
        for walk in self._prefetched.values():
            self._prefetch(walk)

    def finish(self) -> None:
        for walk, name, array in self._windows:
            if not walk.is_read:
                self._writer.line(f"{name}.finish<{self._count}>({array});")

    def _prefetch(self, walk: Walk) -> None:
        writer, table, memory = self._writer, walk.table, self._memories[walk.array]
        is_packed = table is walk.array and _spacing(walk, memory) == 1
        apart = max(1, _SECTOR // table.dtype.itemsize) if is_packed else 1
        if (count := ceil_div(walk.row_size, apart)) > _MOST_PREFETCHES * self._team:
            return
        lead = walk.direction * max(2, ceil_div(_LEAD, walk.row_bytes))
        place = ["row", *unflattened("e", table.shape[1:])]
        if isinstance(table, g.Remap) and table is not walk.array:
            place = source_index(table, place)
        with writer.block(f"for_each<{count}>(team, [&](unsigned piece) {{", "});"):
            writer.line(f"[[maybe_unused]] const int e = piece * {apart};")
            row = affine(lead, [(writer.element(walk.row, ()), 1)])
            writer.line(f"const Offset row = {bare(row)};")
            writer.line(f"if (0 <= row && row < {table.shape[0]}) prefetch(&{memory.at(place)});")
