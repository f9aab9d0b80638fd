"""Lists the plans that are legal in a request."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from .._architectures import WARP
from .._spec import Argument
from . import estimate, schedules
from .model import Effort, Plan, PlanRequest, Schedule, ceil_div
from .staging import lay_out, shared_scratch

MAX_STATIC_SHARED_EMBEDDED = 4096  # a kernel has 48 KiB for all its solvers together
MAX_STATIC_SHARED = 48 * 1024
BLOCK_SIZES = (32, 64, 128, 256)  # tried for teams within a warp
MIN_SECOND_PHASE_PROBLEMS = 8  # in a block; with fewer, most lanes would idle in it too
OUTSIDE_SCRATCH_COST = 2  # how much slower a plan is taken to be with `work` in global memory


def _obeys_execution(request: PlanRequest, schedule: Schedule) -> bool:
    spec = request.spec
    if schedule.team > (spec.threads or schedule.team):
        return False
    if spec.execution == "thread":
        return schedule.team == 1
    return spec.execution is None or (spec.execution == "cluster") == bool(schedule.distribution)


def _block_shapes(request: PlanRequest, schedule: Schedule) -> Iterator[tuple[int, int]]:
    """Threads and problems."""
    spec = request.spec
    if request.embedded and spec.execution == "thread":
        yield 1, 1
        return
    one_team = schedule.team > WARP or schedule.distribution
    free_sizes = (schedule.team,) if one_team else BLOCK_SIZES
    for threads in (spec.threads,) if spec.threads else free_sizes:
        if schedule.second_phase:
            stated = spec.batches_per_block
            usual = {MIN_SECOND_PHASE_PROBLEMS if one_team else threads, WARP // 2, WARP}
            for problems in (stated,) if stated else sorted(usual):
                if problems >= MIN_SECOND_PHASE_PROBLEMS:
                    yield threads, problems
            continue
        if spec.batches_per_block or one_team:
            yield threads, spec.batches_per_block or 1
            continue
        problems = schedule.teams(threads, threads)
        yield threads, problems
        while spec.threads and (problems := problems // 2):  # in case a full block does not fit
            yield threads, problems


def _stagings(request: PlanRequest, schedule: Schedule) -> list[tuple[Argument, ...]]:
    """The sets of operands that may pass through shared memory."""
    operands = tuple(a for a in request.spec.arguments if not a.is_status)
    if schedule.distribution or (request.embedded and request.spec.execution == "thread"):
        return [()]
    if request.embedded or schedule.is_always_staged:
        return [operands]
    operands = tuple(a for a in operands if not a.operand.length)
    inputs = tuple(a for a in operands if not a.is_delivered)
    # A second phase needs more problems in a block than there may be room to stage the inputs of.
    results = tuple(a for a in operands if schedule.second_phase and not a.is_read)
    first = operands[: schedule.is_crossed or schedule.rereads_first]
    return list(dict.fromkeys([(), results, inputs, first, operands]))


def _with_second_phase_counted(schedule: Schedule, threads: int, problems: int) -> Schedule:
    """Spreads its work over the warps and the rounds of the first, which the estimate counts."""
    if not schedule.second_phase:
        return schedule
    first, second = schedule.effort, schedule.second_phase.effort
    teams = schedule.teams(threads, problems)
    rounds = ceil_div(problems, teams)
    share = ceil_div(problems, WARP) / (ceil_div(teams * schedule.team, WARP) * rounds)
    effort = Effort(
        first.arithmetic + second.arithmetic * share,
        first.exchanges + second.exchanges * share,
        first.latency + second.latency * ceil_div(problems, threads) / rounds,
        first.rereads + second.rereads,
    )
    return replace(schedule, effort=effort)


def _plan(
    request: PlanRequest,
    schedule: Schedule,
    threads: int,
    problems: int,
    staged: tuple[Argument, ...],
) -> Plan:
    schedule = _with_second_phase_counted(schedule, threads, problems)
    stages = lay_out(request, schedule, staged, problems)
    plan = Plan(schedule, threads, problems, stages, shared_scratch(request, schedule, problems))
    if not plan.scratch.elements:
        return plan
    is_worth_room = not schedule.workspace_for(request.spec).is_seldom_used and fits(request, plan)
    shared = request.spec.execution != "thread" if request.embedded else is_worth_room
    return plan if shared else plan.with_outside_scratch()


def _cost(request: PlanRequest, plan: Plan) -> float:
    is_far = (
        plan.has_outside_scratch and not plan.schedule.workspace_for(request.spec).is_seldom_used
    )
    return (OUTSIDE_SCRATCH_COST if is_far else 1) * estimate.cycles(request, plan)


@functools.lru_cache(maxsize=64)
def every_plan(request: PlanRequest) -> tuple[Plan, ...]:
    """All that obey the spec, fitting in shared memory or not; the most promising first."""
    static_limit = MAX_STATIC_SHARED_EMBEDDED if request.embedded else MAX_STATIC_SHARED
    plans = (
        _plan(request, schedule, threads, problems, staged)
        for schedule in schedules.of(request)
        if _obeys_execution(request, schedule)
        for threads, problems in _block_shapes(request, schedule)
        for staged in _stagings(request, schedule)
    )
    legal = (plan for plan in plans if plan.static_shared_bytes <= static_limit)
    return tuple(sorted(legal, key=functools.partial(_cost, request)))


def bytes_needed(plan: Plan) -> int:
    return plan.shared_bytes + plan.static_shared_bytes


def fits(request: PlanRequest, plan: Plan) -> bool:
    return bytes_needed(plan) <= request.architecture.shared_bytes


def candidates(request: PlanRequest) -> list[Plan]:
    """Those that fit, the most promising first."""
    return [plan for plan in every_plan(request) if fits(request, plan)]
