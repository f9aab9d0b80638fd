"""What the planner takes and what it gives."""

from dataclasses import dataclass, replace

from .._architectures import REGISTERS_PER_SM, SCHEDULERS, WARP, Architecture
from .._routines.workspace import Workspace
from .._spec import Argument, Spec
from .._system.forks import cached_property


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


@dataclass(frozen=True)
class PlanRequest:
    """Everything that a plan is a function of."""

    spec: Spec
    architecture: Architecture
    by_rows: tuple[bool, ...]  # how each argument lies
    embedded: bool = False  # for `execute`, whose operands lie as the spec's slots say
    is_for_few: bool = False  # so few problems that what counts is how soon one is finished

    @classmethod
    def for_execute(cls, spec: Spec, architecture: Architecture) -> "PlanRequest":
        slots = map(spec.slot_of, spec.arguments)
        return cls(spec, architecture, tuple(bool(s and s.by_rows) for s in slots), embedded=True)

    @classmethod
    def for_packed(cls, spec: Spec, architecture: Architecture, by_rows: bool) -> "PlanRequest":
        """For a batched call whose matrices all lie one way."""
        orders = (by_rows and min(a.rows, a.cols) > 1 for a in spec.arguments)
        return cls(spec, architecture, tuple(orders))

    @cached_property
    def main(self) -> Argument:
        """The largest operand that is written, which a schedule is shaped around."""
        return max((a for a in self.spec.arguments if a.is_written), key=lambda a: a.elements)

    def lies_by_rows(self, argument: Argument) -> bool:
        return self.by_rows[self.spec.arguments.index(argument)]

    def seen_by_rows(self, argument: Argument) -> bool:
        """How an argument lies once the routine has reduced its options to one case."""
        return self.lies_by_rows(argument) != argument.mirrored

    @property
    def words(self) -> int:
        """Registers that one element takes."""
        return self.spec.dtype.itemsize // 4

    @property
    def uneven_teams(self) -> tuple[int, ...]:
        """Sizes of which a warp holds more than of the next power of two. `execute` has none, since
        its callers count on whole warps of powers of two."""
        return () if self.embedded else (3, 5, 6, 10)

    @property
    def team_sizes(self) -> list[int]:
        """The teams of whole warps that are worth trying."""
        stated = self.spec.threads
        sizes = {32, 64, 128, 256, 512} | ({stated // WARP * WARP} if stated else set())
        return sorted(size for size in sizes if size <= (stated or size))


@dataclass(frozen=True)
class Effort:
    """A rough count of what one warp of a team does, to rank candidates that were never timed."""

    arithmetic: float  # multiply-adds on elements, and the like
    exchanges: float  # elements shuffled, loaded or stored
    latency: float  # cycles spent waiting on the critical path
    rereads: float = 0  # elements that the whole team reads again from where the operands lie

    @property
    def issued(self) -> float:
        """Cycles that a warp spends on its instructions. An exchange counts double."""
        return self.arithmetic + 2 * self.exchanges

    def times(self, count: float) -> "Effort":
        return Effort(*(count * amount for amount in vars(self).values()))


def total(*parts: Effort) -> Effort:
    return Effort(
        sum(part.arithmetic for part in parts),
        sum(part.exchanges for part in parts),
        sum(part.latency for part in parts),
        sum(part.rereads for part in parts),
    )


@dataclass(frozen=True)
class Distribution:
    """How a cluster holds the first operand."""

    blocks: int
    bytes_per_block: int
    tile_size: int | None = None


@dataclass(frozen=True)
class SecondPhase:
    """A serial part, which waits until a block's teams have been through all its problems. Then
    each thread calls the routine again, as a team of one, for a problem of its own."""

    tag: str
    effort: Effort  # for a warp with a problem in each lane


@dataclass(frozen=True)
class Schedule:
    """One way for a team to run a routine: a C++ tag type, and what the planner must know of it."""

    name: str
    parameters: tuple[tuple[str, int], ...]
    tag: str  # with `{detail}` before each name
    header: str
    team: int  # threads for one problem; under Cluster, in each block
    registers: int  # an estimate, for each thread
    effort: Effort
    # For each argument, the rows and columns that a team's lanes touch in one access, as the
    # routine sees them. The planner pads against it, and judges coalescing.
    patches: tuple[tuple[int, int], ...] = ()
    is_crossed: bool = False  # lanes go along each matrix's lines, and across them as often
    rereads_first: bool = False  # and no other operand, so it may be staged alone
    is_always_staged: bool = False  # its accesses scatter more than its patches say
    static_shared: int = 0  # bytes for each team
    register_cap: int = 0  # for a batched kernel, if more resident blocks are worth a cap
    distribution: Distribution | None = None
    workspace: Workspace | None = None  # if not what the record says
    # An operand that is loaded once and stored once, so that it need not lie in memory between.
    streamed: str | None = None
    second_phase: SecondPhase | None = None  # what it needs of the first is left in `work`
    spares_inputs: bool = False  # it only reads what the routine is allowed to destroy

    def workspace_for(self, spec: Spec) -> Workspace:
        stated = spec.routine.workspace
        return self.workspace or Workspace(tuple(stated(spec)) if stated else ())

    @cached_property
    def label(self) -> str:
        return f"{self.name}({', '.join(f'{name}={value}' for name, value in self.parameters)})"

    def teams(self, threads: int, problems: int) -> int:
        """How many teams a block forms. This mirrors Teams in core/team.cuh."""
        if self.team == 1:
            return min(threads, problems)
        if self.team > WARP:
            return 1
        per_warp = WARP // self.team
        return per_warp * min(threads // WARP, ceil_div(problems, per_warp))


@dataclass(frozen=True)
class Stage:
    """Where an operand of a block's problems lies in shared memory."""

    name: str
    offset: int  # bytes
    bytes: int
    ld: int
    stride: int  # elements from one problem to the next


@dataclass(frozen=True)
class WorkArea:
    """`work`: in shared memory after the stages, or else in memory that the launch provides."""

    elements: int  # for each problem
    shared_bytes: int = 0


@dataclass(frozen=True, repr=False)
class Plan:
    schedule: Schedule
    threads: int
    problems: int  # for each block
    stages: tuple[Stage, ...] = ()
    scratch: WorkArea = WorkArea(0)

    @property
    def has_outside_scratch(self) -> bool:
        return self.scratch.elements > 0 and not self.scratch.shared_bytes

    def spares(self, argument: Argument) -> bool:
        """Whether an input that the routine may destroy is left as it lies in global memory."""
        is_staged = any(stage.name == argument.name for stage in self.stages)
        is_destroyed = argument.is_read and argument.is_destroyed
        return is_destroyed and (is_staged or self.schedule.spares_inputs)

    def with_outside_scratch(self) -> "Plan":
        return replace(self, scratch=WorkArea(self.scratch.elements))

    @property
    def is_cluster(self) -> bool:
        return self.schedule.distribution is not None

    @property
    def blocks(self) -> int:
        """For each group of `problems`."""
        return self.schedule.distribution.blocks if self.schedule.distribution else 1

    @property
    def shared_bytes(self) -> int:
        """Dynamic shared memory."""
        if self.schedule.distribution:
            return self.schedule.distribution.bytes_per_block
        return self.staged_bytes + self.scratch.shared_bytes

    @property
    def staged_bytes(self) -> int:
        return sum(stage.bytes for stage in self.stages)

    @property
    def static_shared_bytes(self) -> int:
        return self.schedule.static_shared * self.schedule.teams(self.threads, self.problems)

    @property
    def min_resident_blocks(self) -> int:
        """The second argument of __launch_bounds__, or 0 for none."""
        if not (cap := self.schedule.register_cap):
            return 0
        for_each_scheduler = REGISTERS_PER_SM // (SCHEDULERS * WARP * cap)
        return SCHEDULERS * for_each_scheduler // ceil_div(self.threads, WARP)

    @property
    def recipe(self) -> str:
        """The part of the label that does not depend on the block's shape."""
        return f"{self.schedule.label} staged={'+'.join(s.name for s in self.stages) or 'none'}"

    @property
    def label(self) -> str:
        """Unique among the candidates of one request."""
        return f"{self.recipe} threads={self.threads} problems={self.problems}"

    def __repr__(self) -> str:
        lines = [
            f"schedule       {self.schedule.label}",
            f"team           {self.schedule.team * self.blocks} thread(s) for each problem",
            f"block          {self.threads} thread(s), {self.problems} problem(s)",
            *[f"cluster        {self.blocks} block(s)"] * self.is_cluster,
            f"shared memory  {self.shared_bytes} bytes",
            *(
                f"  {s.name:<12} at {s.offset}, {s.bytes} bytes, ld {s.ld}, stride {s.stride}"
                for s in self.stages
            ),
        ]
        if self.scratch.elements:
            place = "outside" if self.has_outside_scratch else "in"
            lines.append(f"work           {self.scratch.elements} elements, {place} shared memory")
        return "\n".join(lines)
