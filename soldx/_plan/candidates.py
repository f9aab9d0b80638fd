"""Lists the plans that are legal in a setting."""

import functools
from collections.abc import Iterator
from dataclasses import replace

from .._architectures import WARP
from .._spec import Argument
from . import estimate, schedules
from .model import Plan, Schedule, Setting, Work, ceil_div
from .staging import lay_out, shared_scratch

MAX_STATIC_SHARED_EMBEDDED = 4096  # a kernel has 48 KiB for all its solvers together
MAX_STATIC_SHARED = 48 * 1024
BLOCK_SIZES = (32, 64, 128, 256)  # tried for teams within a warp
MIN_SECOND_PHASE_PROBLEMS = 8  # in a block; with fewer, most lanes would idle in it too
OUTSIDE_SCRATCH_COST = 2  # how much slower a plan is taken to be with `work` in global memory


def _obeys_execution(setting: Setting, schedule: Schedule) -> bool:
    spec = setting.spec
    if schedule.team > (spec.threads or schedule.team):
        return False
    if spec.execution == "thread":
        return schedule.team == 1
    return spec.execution is None or (spec.execution == "cluster") == bool(schedule.distribution)


def _block_shapes(setting: Setting, schedule: Schedule) -> Iterator[tuple[int, int]]:
    """Threads and problems."""
    spec = setting.spec
    if setting.embedded and spec.execution == "thread":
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


def _stagings(setting: Setting, schedule: Schedule) -> list[tuple[Argument, ...]]:
    """The sets of operands that may pass through shared memory."""
    operands = tuple(a for a in setting.spec.arguments if not a.is_status)
    if schedule.distribution or (setting.embedded and setting.spec.execution == "thread"):
        return [()]
    if setting.embedded:
        return [operands]
    operands = tuple(a for a in operands if not a.operand.length)
    inputs = tuple(a for a in operands if not a.is_delivered)
    # A second phase needs more problems in a block than there may be room to stage the inputs of.
    results = tuple(a for a in operands if schedule.second_phase and not a.is_read)
    return list(dict.fromkeys([(), results, inputs, operands]))


def _with_second_phase_counted(schedule: Schedule, threads: int, problems: int) -> Schedule:
    """Spreads its work over the warps and the rounds of the first, which the estimate counts."""
    if not schedule.second_phase:
        return schedule
    first, second = schedule.work, schedule.second_phase.work
    teams = schedule.teams(threads, problems)
    rounds = ceil_div(problems, teams)
    share = ceil_div(problems, WARP) / (ceil_div(teams * schedule.team, WARP) * rounds)
    work = Work(
        first.arithmetic + second.arithmetic * share,
        first.exchanges + second.exchanges * share,
        first.latency + second.latency * ceil_div(problems, threads) / rounds,
        first.rereads + second.rereads,
    )
    return replace(schedule, work=work)


def _plan(
    setting: Setting, schedule: Schedule, threads: int, problems: int, staged: tuple[Argument, ...]
) -> Plan:
    schedule = _with_second_phase_counted(schedule, threads, problems)
    stages = lay_out(setting, schedule, staged, problems)
    plan = Plan(schedule, threads, problems, stages, shared_scratch(setting, schedule, problems))
    if not plan.scratch.elements:
        return plan
    shared = setting.spec.execution != "thread" if setting.embedded else fits(setting, plan)
    return plan if shared else plan.with_outside_scratch()


def _cost(setting: Setting, plan: Plan) -> float:
    penalty = OUTSIDE_SCRATCH_COST if plan.has_outside_scratch else 1
    return penalty * estimate.cycles(setting, plan)


@functools.lru_cache(maxsize=64)
def every_plan(setting: Setting) -> tuple[Plan, ...]:
    """All that obey the spec, fitting in shared memory or not; the most promising first."""
    static_limit = MAX_STATIC_SHARED_EMBEDDED if setting.embedded else MAX_STATIC_SHARED
    plans = (
        _plan(setting, schedule, threads, problems, staged)
        for schedule in schedules.of(setting)
        if _obeys_execution(setting, schedule)
        for threads, problems in _block_shapes(setting, schedule)
        for staged in _stagings(setting, schedule)
    )
    legal = (plan for plan in plans if plan.static_shared_bytes <= static_limit)
    return tuple(sorted(legal, key=functools.partial(_cost, setting)))


def bytes_needed(plan: Plan) -> int:
    return plan.shared_bytes + plan.static_shared_bytes


def fits(setting: Setting, plan: Plan) -> bool:
    return bytes_needed(plan) <= setting.architecture.shared_bytes


def candidates(setting: Setting) -> list[Plan]:
    """Those that fit, the most promising first."""
    return [plan for plan in every_plan(setting) if fits(setting, plan)]
