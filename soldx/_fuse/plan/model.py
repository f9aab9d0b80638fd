"""The plan of a fused function."""

from dataclasses import dataclass, field

from ..._architectures import WARP, Architecture
from ..._plan.candidates import MAX_STATIC_SHARED
from ..._system.forks import cached_property
from .placement import Choice, Placement
from .steps import Fill, Program, Run
from .trays import Trays, bytes_of

_MAX_THREAD_BYTES = 4096  # of live values, for one thread to take a problem alone
_MAX_SEPARATE_BYTES = 1 << 16  # on a host, beyond which arrays share one region as on a GPU


@dataclass(frozen=True, eq=False)
class FusedPlan:
    program: Program
    architecture: Architecture
    team: int
    threads: int
    choices: dict[Run, Choice]
    placement: Placement
    is_host: bool = False  # a plain loop on a CPU
    is_embedded: bool = False  # in a user's kernel, whose arrays may lie in any memory
    # If it is spread, how many blocks share each output. Each makes all else for itself.
    shares: dict[Fill, int] = field(default_factory=dict)
    trays: Trays = field(default_factory=dict)  # of lone threads

    @cached_property
    def blocks(self) -> int:
        """For each group of `problems`."""
        return max(self.shares.values(), default=1)

    def members(self, step: Fill) -> int:
        """The threads that share it."""
        return self.team * self.shares.get(step, 1)

    @property
    def problems(self) -> int:
        """For each block."""
        return self.threads // self.team

    @property
    def is_lockstep(self) -> bool:
        return 1 < self.team < WARP

    @cached_property
    def has_arena(self) -> bool:
        """Whether the arrays on chip lie in one region, and are not variables of their own."""
        places = self.placement.places.items()
        separate = sum(p.elements * b.dtype.itemsize for b, p in places if not p.is_pooled)
        is_shared = self.team > 1 and self.placement.bytes > 0
        return is_shared or (self.is_host and separate > _MAX_SEPARATE_BYTES)

    @property
    def shared_bytes(self) -> int:
        """Dynamic shared memory."""
        return self.problems * (self.placement.bytes if self.team > 1 else bytes_of(self.trays))

    @property
    def static_shared_bytes(self) -> int:
        """At most: routines of one kind share theirs."""
        schedules = {(c.request.spec, c.schedule) for c in self.choices.values()}
        lanes = min(self.team, WARP)
        return self.problems * sum(s.static_shared * max(1, lanes // s.team) for _, s in schedules)

    @property
    def bytes_needed(self) -> int:
        return self.shared_bytes + self.static_shared_bytes

    @property
    def label(self) -> str:
        team = f"{self.blocks} blocks" if self.shares else f"{self.team} thread(s)"
        pool = f", with {self.placement.pool_bytes} bytes of scratch" * bool(
            self.placement.pool_bytes
        )
        staged = ", with inputs staged" * bool(self.program.staged)
        return f"{team} for each problem{pool}{staged}" + ", coalesced" * bool(self.trays)

    @property
    def fits(self) -> bool:
        if self.team == 1 and self.placement.bytes > _MAX_THREAD_BYTES:
            return False
        is_within = self.bytes_needed <= self.architecture.shared_bytes
        return is_within and self.static_shared_bytes <= MAX_STATIC_SHARED
