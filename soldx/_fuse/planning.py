"""Chooses one team for a whole fused function, and a schedule for each of its routines."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .._architectures import WARP, Architecture, register_limit
from .._plan import estimate
from .._plan.candidates import MAX_STATIC_SHARED, candidates
from .._plan.choose import TRUST, choose, choose_native
from .._plan.model import Plan, Setting, Work
from .._plan.staging import ALIGNMENT
from .._spec import Spec
from . import graph as g
from . import streaming
from .graph import Node
from .lowering import lower
from .placement import Choice, Placement, place
from .sharing import tiling_of, work_of
from .steps import Fill, Program, Repeat, Run, Step, Stream, flattened

TEAMS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_BLOCK_SIZES = (128, 64, 32)  # for teams within a warp
# Of live values, for one thread to take a problem alone: in registers, and at all.
_MAX_REGISTER_BYTES, _MAX_THREAD_BYTES = 768, 4096
_MAX_SEPARATE_BYTES = 1 << 16  # on a host, beyond which arrays share one region as on a GPU
_LOOP_PASSES = 6  # a guess, where the count is not a constant
_BASE_REGISTERS = 40


class DoesNotFitError(ValueError):
    """The values that one problem needs at once do not fit on chip."""


@dataclass(frozen=True, eq=False)
class FusedPlan:
    program: Program
    architecture: Architecture
    team: int
    threads: int
    choices: dict[Run, Choice]
    placement: Placement
    is_host: bool = False  # a plain loop on a CPU

    @property
    def problems(self) -> int:
        """For each block."""
        return self.threads // self.team

    @property
    def is_lockstep(self) -> bool:
        return 1 < self.team < WARP

    @property
    def has_arena(self) -> bool:
        """Whether the arrays lie in one region, and are not variables of their own."""
        separate = sum(p.elements * b.dtype.itemsize for b, p in self.placement.places.items())
        return self.shared_bytes > 0 or (self.is_host and separate > _MAX_SEPARATE_BYTES)

    @property
    def shared_bytes(self) -> int:
        """Dynamic shared memory."""
        return self.placement.bytes * self.problems * (self.team > 1)

    @property
    def static_shared_bytes(self) -> int:
        """At most: routines of one kind share theirs."""
        schedules = {(c.setting.spec, c.schedule) for c in self.choices.values()}
        lanes = min(self.team, WARP)
        return self.problems * sum(s.static_shared * max(1, lanes // s.team) for _, s in schedules)

    @property
    def bytes_needed(self) -> int:
        return self.shared_bytes + self.static_shared_bytes

    @property
    def fits(self) -> bool:
        if self.team == 1:
            return self.placement.bytes <= _MAX_THREAD_BYTES
        is_within = self.bytes_needed <= self.architecture.shared_bytes
        return is_within and self.static_shared_bytes <= MAX_STATIC_SHARED


def _embedded(spec: Spec, execution: str) -> Spec:
    arrangements, defaults = ("row_major",) * 3, (None,) * 3
    return replace(
        spec, execution=execution, arrangements=arrangements, leading_dimensions=defaults, sm=None
    )


def _choice(setting: Setting, plan: Plan, discount: float = 1) -> Choice:
    return Choice(setting, plan.schedule, plan.scratch.elements, discount)


@functools.lru_cache(maxsize=256)
def _every_schedule(setting: Setting) -> list[Choice]:
    plans = {plan.schedule: plan for plan in candidates(setting)}
    return [_choice(setting, plan) for plan in plans.values()]


def _options(spec: Spec, architecture: Architecture, alone: bool) -> tuple[Choice, ...]:
    """The planner's own choice, and then every schedule in the order of promise."""
    setting = Setting.for_execute(_embedded(spec, "thread" if alone else "block"), architecture)
    options = [_choice(setting, choose(setting), 1 / TRUST), *_every_schedule(setting)]
    # If a batched call is quickest with no shared memory, so is a routine that starts a function.
    batched = choose(Setting(spec, architecture, setting.by_rows))
    if not alone and not batched.stages and batched.schedule.streamed:
        options.insert(0, _choice(setting, batched, 1 / TRUST)._replace(is_streamed=True))
    return tuple(options)


def _stream(program: Program, run: Run, choice: Choice) -> Stream | None:
    if not choice.is_streamed:
        return None
    names = [argument.name for argument in run.call.spec.arguments]
    return streaming.possible(
        program, run, run.operands[names.index(str(choice.schedule.streamed))]
    )


def _work(choice: Choice) -> Work:
    setting = choice.setting
    work = estimate.instructions(choice.schedule.work, setting.spec.dtype, setting.architecture)
    return _scaled(work, choice.discount)


def _scaled(work: Work, factor: float) -> Work:
    return Work(work.arithmetic * factor, work.exchanges * factor, work.latency * factor)


def _choose(
    program: Program, run: Run, architecture: Architecture, team: int, frugal: bool
) -> Choice:
    """The quickest that the team can run, or if `frugal` the one that needs the least memory."""
    options = _options(run.call.spec, architecture, team == 1)
    limit = register_limit(max(team, _BLOCK_SIZES[0]))
    able = [
        choice
        for choice in options
        if choice.schedule.team <= team
        and (not choice.is_streamed or _stream(program, run, choice))
    ]
    able = able or list(_options(run.call.spec, architecture, alone=True))

    def cost(choice: Choice) -> tuple[float, ...]:
        work, schedule = _work(choice), choice.schedule
        memory = choice.workspace * run.work.dtype.itemsize + schedule.static_shared
        warps = max(1, schedule.team / WARP)
        time = work.latency + (work.arithmetic + 2 * work.exchanges) * warps**0.5
        return memory // 1024 * frugal, schedule.registers > limit, time

    firsts = {choice.schedule.team: choice for choice in reversed(able)}
    return min(able if frugal else firsts.values(), key=cost)


def _works(plan: FusedPlan, steps: Sequence[Step], passes: float) -> Iterator[tuple[Work, float]]:
    """Each step's, with the share of the team's warps that do it."""
    held = set(plan.program.buffers)
    for step in steps:
        if isinstance(step, Repeat):
            count = step.loop.count
            known = min(float(count.value), 1e4) if isinstance(count, g.Constant) else _LOOP_PASSES
            yield from _works(plan, step.body, passes * max(1, known))
        elif isinstance(step, Run):
            choice = plan.choices[step]
            share = max(WARP, choice.schedule.team) / max(WARP, plan.team)
            yield _scaled(_work(choice), passes), share
        else:
            yield _scaled(work_of(step, held, plan.team, plan.architecture), passes), 1


def _registers(plan: FusedPlan) -> int:
    needs = [_BASE_REGISTERS, *(choice.schedule.registers for choice in plan.choices.values())]
    if plan.team == 1:
        return max(*needs, _BASE_REGISTERS + plan.placement.bytes // 4)
    for step in flattened(plan.program.steps):
        if isinstance(step, Fill) and isinstance(step.driver, g.Product):
            tiles = tiling_of(step, plan.team, plan.architecture)
            words = step.driver.dtype.itemsize // 4
            sums = tiles.rows * tiles.cols * (max(2, words) / WARP if tiles.by_warps else words)
            needs.append(_BASE_REGISTERS + int(1.5 * sums))
    return max(needs)


def _cycles(plan: FusedPlan, work: Sequence[tuple[Work, float]], traffic: float) -> float:
    if plan.team == 1 and plan.placement.bytes > _MAX_REGISTER_BYTES:
        return math.inf
    arithmetic, exchanges = (
        sum(getattr(w, kind) * share for w, share in work) for kind in ("arithmetic", "exchanges")
    )
    latency = sum(w.latency + (1 - share) * (w.arithmetic + 2 * w.exchanges) for w, share in work)
    registers = _registers(plan)
    exchanges += 4 * arithmetic * max(0, 1 - register_limit(plan.threads) / registers)
    blocks = estimate.resident_blocks(plan.architecture, plan.threads, registers, plan.bytes_needed)
    total, memory = Work(arithmetic, exchanges, latency), traffic / estimate.BYTES_PER_CYCLE
    return estimate.bounded(total, plan.team / WARP, 1, plan.problems, memory, 0, blocks)


def _runs(program: Program) -> list[Run]:
    return [step for step in flattened(program.steps) if isinstance(step, Run)]


def _for_team(program: Program, architecture: Architecture, team: int, frugal: bool) -> FusedPlan:
    choices = {run: _choose(program, run, architecture, team, frugal) for run in _runs(program)}
    for run, choice in choices.items():
        if stream := _stream(program, run, choice):
            program = streaming.with_stream(program, run, stream)
    placement = place(program, choices, team, pad=team > 1 and not frugal)
    is_even = placement.bytes and placement.bytes % (2 * ALIGNMENT) == 0
    if 1 < team < WARP and is_even:  # an odd step puts neighbouring teams in other banks
        placement = replace(placement, bytes=placement.bytes + ALIGNMENT)
    return FusedPlan(program, architecture, team, max(team, WARP), choices, placement)


def _refusal(plan: FusedPlan) -> DoesNotFitError:
    lines = [
        f"the values that one problem needs at once take {plan.bytes_needed} bytes of shared "
        f"memory, and {plan.architecture.target} allows {plan.architecture.shared_bytes}:"
    ]
    for buffer in plan.placement.peak:
        count = plan.placement.places[buffer].elements
        kind = f"{buffer.dtype}{list(buffer.shape)}" if buffer.shape else "a routine's scratch"
        origin = f", at {buffer.location}" if buffer.location else ""
        lines.append(f"  {count * buffer.dtype.itemsize:>8} bytes: {kind}{origin}")
    lines.append("Use smaller sizes or single precision, or split the function in two.")
    return DoesNotFitError("\n".join(lines))


def plans(outputs: Sequence[Node], architecture: Architecture) -> list[FusedPlan]:
    """One for each team that fits, the most promising first."""
    own = [n for n in g.reachable(outputs) if isinstance(n, g.Input) and not n.is_shared]
    traffic = sum(node.size * node.dtype.itemsize for node in (*own, *outputs))
    for frugal in False, True:
        program, costs = lower(outputs, frugal), {}
        for team in TEAMS:
            least = _for_team(program, architecture, team, frugal)
            shapes = [replace(least, threads=n) for n in _BLOCK_SIZES if team <= WARP] or [least]
            if shapes := [plan for plan in shapes if plan.fits]:
                work = list(_works(least, least.program.steps, 1))
                each = {plan: _cycles(plan, work, traffic) for plan in shapes}
                best = min(each, key=each.__getitem__)
                costs[best] = each[best]
        if costs:
            return sorted(costs, key=costs.__getitem__)
    raise _refusal(_for_team(program, architecture, WARP, frugal=True))


def on_host(outputs: Sequence[Node], architecture: Architecture) -> FusedPlan:
    """For a plain loop on a CPU, where the values lie on a thread's stack."""
    for frugal in False, True:
        choices, program = {}, lower(outputs, frugal)
        for run in _runs(program):
            setting = Setting.for_execute(_embedded(run.call.spec, "thread"), architecture)
            choices[run] = _choice(setting, choose_native(setting.spec, setting.by_rows))
        placement = place(program, choices, 1, pad=False)
        if placement.bytes <= architecture.shared_bytes:
            break
    return FusedPlan(program, architecture, 1, WARP, choices, placement, is_host=True)
