"""Chooses one team for a whole fused kernel, and a schedule for each of its routines."""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..._architectures import WARP, Architecture, register_limit
from ..._plan.candidates import MAX_STATIC_SHARED, candidates
from ..._plan.choose import TRUST, choose, choose_native
from ..._plan.estimate import FEW
from ..._plan.memo import remembered
from ..._plan.model import Plan, PlanRequest
from ..._plan.staging import ALIGNMENT
from ..._spec import Spec
from ..ir.graph import Node
from . import cost, spreading, streaming, trays
from .lowering import lower, peak_bytes
from .model import FusedPlan
from .placement import Choice, Placement, place, place_with_pool
from .steps import Program, Run, Stream, flattened
from .streaming import Streams

TEAMS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_BLOCK_SIZES = (128, 64, 32)  # for teams within a warp
# If one problem's values crowd out others, and computing some again leaves this share of them.
_CROWDED_BYTES, _LEAN_SHARE = 8192, 2 / 3
_POOLED_TEAMS = (128, 256, 512)


def _embedded(spec: Spec, execution: str) -> Spec:
    arrangements, defaults = ("row_major",) * 3, (None,) * 3
    return replace(
        spec, execution=execution, arrangements=arrangements, leading_dimensions=defaults, sm=None
    )


def _choice(request: PlanRequest, plan: Plan, discount: float = 1) -> Choice:
    return Choice(request, plan.schedule, plan.scratch.elements, discount)


@functools.lru_cache(maxsize=256)
def _every_schedule(request: PlanRequest) -> list[Choice]:
    """But those with a second phase, since here a team stays with one problem to its end."""
    plans = {plan.schedule: plan for plan in candidates(request) if not plan.schedule.second_phase}
    return [_choice(request, plan) for plan in plans.values()]


def _options(spec: Spec, architecture: Architecture, alone: bool) -> tuple[Choice, ...]:
    """The planner's own choice, and then every schedule in the order of promise."""
    request = PlanRequest.for_execute(_embedded(spec, "thread" if alone else "block"), architecture)
    options, chosen = [*_every_schedule(request)], choose(request)
    if not chosen.schedule.second_phase:
        options.insert(0, _choice(request, chosen, 1 / TRUST))
    # If a batched call is quickest with no shared memory, so is a routine that starts a function.
    batched = choose(PlanRequest(spec, architecture, request.by_rows))
    if not alone and not batched.stages and batched.schedule.streamed:
        options.insert(0, _choice(request, batched, 1 / TRUST)._replace(is_streamed=True))
    return tuple(options)


@remembered(256)
def _pooled_options(spec: Spec, architecture: Architecture) -> tuple[Choice, ...]:
    """If its operands cannot lie on chip, the schedules that a batched call runs where they lie."""
    embedded = PlanRequest.for_execute(_embedded(spec, "block"), architecture)
    if own := _every_schedule(embedded):
        return tuple(own)
    request = PlanRequest(embedded.spec, architecture, embedded.by_rows)
    return tuple(
        _choice(request, plan)
        for plan in (choose(request), *candidates(request))
        if not (plan.stages or plan.schedule.second_phase)
        and plan.schedule.team not in request.uneven_teams
    )


def _stream(possible: Streams, run: Run, choice: Choice) -> Stream | None:
    if not choice.is_streamed:
        return None
    names = [argument.name for argument in run.call.spec.arguments]
    return possible.get((run, run.operands[names.index(str(choice.schedule.streamed))]))


def _best(options: Sequence[Choice], team: int, frugal: bool) -> Choice:
    """The quickest that the team can run, or if `frugal` the one that needs the least memory."""
    limit = register_limit(max(team, _BLOCK_SIZES[0]))

    def rank(choice: Choice) -> tuple[float, ...]:
        effort, schedule = cost.routine_effort(choice), choice.schedule
        memory = choice.workspace * choice.request.spec.dtype.itemsize + schedule.static_shared
        warps = max(1, schedule.team / WARP)
        time = effort.latency + effort.issued * warps**0.5
        return memory // 1024 * frugal, schedule.registers > limit, time

    able = [choice for choice in options if choice.schedule.team <= team]
    firsts = {choice.schedule.team: choice for choice in reversed(able)}
    best = min(able if frugal else firsts.values(), key=rank)
    # Among other steps, a substitution is quickest in slabs, and a wide one on all the lanes.
    slabs = [c for c in able if c.schedule.name == "slabs" and c.schedule.registers <= limit]
    is_wide = best in slabs and dict(best.schedule.parameters)["columns"] > 1
    if slabs and team > 1 and (is_wide or best.schedule.name == "general"):
        return min(slabs, key=lambda c: (-c.schedule.team, c.schedule.effort.issued))
    return best


def _choose(
    possible: Streams, run: Run, architecture: Architecture, team: int, frugal: bool, is_lean: bool
) -> Choice:
    """A lean program is bound by its instructions, so it leaves no lanes idle on trust."""
    able = [
        choice
        for choice in _options(run.call.spec, architecture, team == 1)
        if choice.schedule.team <= team
        and not (is_lean and choice.discount != 1 and choice.schedule.team < team)
        and (not choice.is_streamed or _stream(possible, run, choice))
    ]
    return _best(able or _options(run.call.spec, architecture, alone=True), team, frugal)


def _runs(program: Program) -> list[Run]:
    return [step for step in flattened(program.steps) if isinstance(step, Run)]


def _for_team(program: Program, architecture: Architecture, team: int, frugal: bool) -> FusedPlan:
    possible = streaming.possible(program)
    choices = {
        run: _choose(possible, run, architecture, team, frugal, program.is_lean)
        for run in _runs(program)
    }
    streams = {run: s for run, choice in choices.items() if (s := _stream(possible, run, choice))}
    program = streaming.with_streams(program, streams)
    placement = place(program, choices, team, pad=team > 1 and not frugal)
    is_even = placement.bytes and placement.bytes % (2 * ALIGNMENT) == 0
    if 1 < team < WARP and is_even:  # an odd step puts neighbouring teams in other banks
        placement = replace(placement, bytes=placement.bytes + ALIGNMENT)
    return FusedPlan(program, architecture, team, max(team, WARP), choices, placement)


def _with_pool(program: Program, architecture: Architecture, team: int, frugal: bool) -> FusedPlan:
    """It leaves room on chip for a second block."""
    choices = {
        run: _best(_pooled_options(run.call.spec, architecture), team, frugal)
        for run in _runs(program)
    }
    plan = FusedPlan(program, architecture, team, team, choices, Placement({}, 0))
    room = max(0, architecture.shared_bytes // 2 - plan.static_shared_bytes)
    return replace(plan, placement=place_with_pool(program, choices, team, room))


def shapes_of(plan: FusedPlan) -> list[FusedPlan]:
    """The same in each size of block that fits."""
    sizes = _BLOCK_SIZES if plan.team <= WARP else (plan.team,)
    return [shaped for threads in sizes if (shaped := replace(plan, threads=threads)).fits]


def _ranked(teams: Iterable[FusedPlan], traffic: int, batch: float) -> list[FusedPlan]:
    """Those that fit, each in its best block."""
    costs = {}
    for least in teams:
        if shapes := shapes_of(least):
            load = cost.load_of(least, least.program.steps)
            each = {plan: cost.cycles(plan, load, traffic, batch) for plan in shapes}
            best = min(each, key=each.__getitem__)
            costs[best] = each[best]
    return sorted(costs, key=costs.__getitem__)


def _may_be_staged(node: Node, architecture: Architecture) -> bool:
    return node.size * node.dtype.itemsize <= architecture.shared_bytes // 2


def _with_trays(plans: Iterable[FusedPlan], outputs: Sequence[Node]) -> list[FusedPlan]:
    lone = (plan for plan in plans if plan.team == 1 and plan.fits)
    return [replace(p, trays=found) for p in lone if (found := trays.laid_out(p.program, outputs))]


def on_chip(
    outputs: Sequence[Node], architecture: Architecture, is_for_few: bool, has_trays: bool = False
) -> list[FusedPlan]:
    """For each team that fits, one that leaves its inputs where they lie, and perhaps one that
    stages those it reads again and a lean one. The most promising is first, but a spread one may
    lead them. Lone threads come with trays too, if the kernel `has_trays` to offer."""
    traffic, batch = cost.traffic(outputs), FEW if is_for_few else math.inf
    for frugal in False, True:
        programs = [plain := lower(outputs, frugal)]
        if staged := frozenset(n for n in plain.reread if _may_be_staged(n, architecture)):
            programs.append(lower(outputs, frugal, staged))
        if not frugal and (held := peak_bytes(plain)) > _CROWDED_BYTES:
            lean = replace(lower(outputs, frugal=True), is_lean=True)
            programs += [lean] * (peak_bytes(lean) <= _LEAN_SHARE * held)
        teams = [_for_team(p, architecture, team, frugal) for p in programs for team in TEAMS]
        teams += _with_trays(teams, outputs) if has_trays else []
        if found := _ranked(teams, traffic, batch):
            wide = (p for p in found if p.team == spreading.TEAM and not p.program.staged)
            return [*filter(None, map(spreading.spread, wide)), *found]
    return []


def pooled(outputs: Sequence[Node], architecture: Architecture) -> list[FusedPlan]:
    """The same for values that do not fit. Problems so large come in small batches."""
    program, traffic = lower(outputs, frugal=False), cost.traffic(outputs)
    for frugal in False, True:
        teams = (_with_pool(program, architecture, team, frugal) for team in _POOLED_TEAMS)
        if found := _ranked(teams, traffic, FEW):
            return found
    raise ValueError(
        f"the routines in one loop need more than {MAX_STATIC_SHARED} bytes of shared memory of "
        "their own. Call routines of fewer kinds and sizes in it."
    )


def smallest(outputs: Sequence[Node], architecture: Architecture, team: int) -> FusedPlan:
    """The one on chip that needs the least memory, whether or not it fits."""
    return _for_team(lower(outputs, frugal=True), architecture, team, frugal=True)


def on_host(outputs: Sequence[Node], architecture: Architecture) -> FusedPlan:
    """For a plain loop on a CPU. Values lie on a thread's stack, and large ones in a pool."""
    choices, program = {}, lower(outputs, frugal=False)
    for run in _runs(program):
        request = PlanRequest.for_execute(_embedded(run.call.spec, "thread"), architecture)
        choices[run] = _choice(request, choose_native(request.spec, request.by_rows))
    placement = place_with_pool(program, choices, 1, architecture.shared_bytes)
    threads = 1 if placement.pool_bytes else WARP
    return FusedPlan(program, architecture, 1, threads, choices, placement, is_host=True)
