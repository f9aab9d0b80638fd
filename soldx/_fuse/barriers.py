"""Puts a barrier between two steps only if they touch the same shared memory."""

import itertools
from collections.abc import Sequence

from .expressions import Writer
from .model import FusedPlan
from .steps import Buffer


class Barriers:
    """Tracks what a team has read and written in shared memory since it last met."""

    def __init__(self, plan: FusedPlan, writer: Writer) -> None:
        self._plan, self._writer = plan, writer
        self._read: set[Buffer] = set()
        self._written: set[Buffer] = set()
        self.has_copies = False

    def _span(self, home: Buffer) -> tuple[int, int]:
        place = self._plan.placement.places[home]
        return place.offset, place.offset + place.elements * home.dtype.itemsize

    def _meet(self, some: set[Buffer], others: set[Buffer]) -> bool:
        pairs = itertools.product(map(self._span, some), map(self._span, others))
        return any(a[0] < b[1] and b[0] < a[1] for a, b in pairs)

    def before(self, read: Sequence[Buffer], written: Sequence[Buffer]) -> None:
        reads, writes = ({b.home for b in each if b.kind == "array"} for each in (read, written))
        if self._meet(reads | writes, self._written) or self._meet(writes, self._read):
            self.sync()
        self._read |= reads
        self._written |= writes

    def sync(self) -> None:
        if self.has_copies:
            self._writer.line("wait_for_copies();")
        if self._plan.team > 1 and (self._read or self._written):
            self._writer.line("team.sync();")
        self._read, self._written, self.has_copies = set(), set(), False
