"""Puts a barrier between two steps only if they touch the same memory."""

from collections.abc import Sequence

from ..plan.model import FusedPlan
from ..plan.steps import Buffer, Put, flattened
from .expressions import Writer


class Barriers:
    """Tracks what a team has read and written of its arrays since it last met."""

    def __init__(self, plan: FusedPlan, writer: Writer) -> None:
        self._plan, self._writer = plan, writer
        self._read = self._written = 0  # as Place.parts
        self._has_arrays = self.has_copies = False
        puts = (step for step in flattened(plan.program.steps) if isinstance(step, Put))
        far = dict.fromkeys(put.target.home for put in puts if put.target.is_global)
        self._far = {home: 1 << at for at, home in enumerate(far)}  # in global memory

    def _parts(self, buffers: Sequence[Buffer]) -> int:
        parts = 0
        for buffer in buffers:
            if buffer.kind == "array":
                parts |= self._plan.placement.places[buffer.home].parts << len(self._far)
            parts |= self._far.get(buffer.home, 0)
        return parts

    def before(self, read: Sequence[Buffer], written: Sequence[Buffer]) -> None:
        reads, writes = self._parts(read), self._parts(written)
        if (reads | writes) & self._written or writes & self._read:
            self.sync()
        self._read |= reads
        self._written |= writes
        self._has_arrays |= any(b.kind == "array" or b.home in self._far for b in (*read, *written))

    def sync(self) -> None:
        if self.has_copies:
            self._writer.line("wait_for_copies();")
        if self._plan.team > 1 and self._has_arrays:
            self._writer.line("team.sync();")
        self._read = self._written = 0
        self._has_arrays = self.has_copies = False
