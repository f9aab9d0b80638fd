"""A rough model of a fused plan's cost, on top of that of a routine's (_plan/estimate.py)."""

import math
from collections.abc import Iterator, Sequence

from ..._architectures import WARP, register_limit
from ..._plan import estimate
from ..._plan.model import Effort
from ..ir import graph as g
from .model import FusedPlan
from .placement import Choice
from .steps import Fill, Put, Repeat, Run, Step, flattened
from .stores import put_effort
from .teamwork import effort_of, tiling_of

_MAX_REGISTER_BYTES = 768  # of a lone thread's live values
_LOOP_PASSES = 6  # a guess, where the count is not a constant
_BASE_REGISTERS = 40


def routine_effort(choice: Choice) -> Effort:
    request = choice.request
    effort = estimate.instructions(choice.schedule.effort, request.spec.dtype, request.architecture)
    return effort.times(choice.discount)


def efforts(
    plan: FusedPlan, steps: Sequence[Step], passes: float = 1
) -> Iterator[tuple[Effort, float]]:
    """Each step's, with the share of the team's warps that do it."""
    held = plan.program.buffers
    for step in steps:
        if isinstance(step, Repeat):
            count = step.loop.count
            known = min(float(count.value), 1e4) if isinstance(count, g.Constant) else _LOOP_PASSES
            yield from efforts(plan, step.body, passes * max(1, known))
        elif isinstance(step, Put):
            yield put_effort(step, held, plan.team, plan.architecture).times(passes), 1
        elif isinstance(step, Run):
            choice = plan.choices[step]
            share = max(WARP, choice.schedule.team) / max(WARP, plan.team)
            yield routine_effort(choice).times(passes), share
        else:
            yield effort_of(step, held, plan.members(step), plan.architecture).times(passes), 1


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


def resident_blocks(plan: FusedPlan) -> int:
    """On one processor."""
    if plan.is_host:
        return 1
    registers, shared = _registers(plan), plan.bytes_needed
    return estimate.resident_blocks(plan.architecture, plan.threads, registers, shared)


def traffic(outputs: Sequence[g.Node]) -> int:
    """The bytes that one problem reads and writes."""
    own = [n for n in g.reachable(outputs) if isinstance(n, g.Input) and not n.is_shared]
    return sum(node.size * node.dtype.itemsize for node in (*own, *outputs))


def cycles(
    plan: FusedPlan, effort: Sequence[tuple[Effort, float]], traffic: float, batch: float = math.inf
) -> float:
    """For one problem of a batch, given its `works` and the bytes that it moves."""
    if plan.team == 1 and plan.placement.bytes > _MAX_REGISTER_BYTES:
        return math.inf
    arithmetic, exchanges = (
        sum(getattr(w, kind) * share for w, share in effort) for kind in ("arithmetic", "exchanges")
    )
    latency = sum(w.latency + (1 - share) * w.issued for w, share in effort)
    registers = _registers(plan)
    exchanges += 4 * arithmetic * max(0, 1 - register_limit(plan.threads) / registers)
    launched = batch * plan.blocks / plan.problems
    blocks = min(resident_blocks(plan), launched / estimate.PROCESSORS)
    total = Effort(arithmetic, exchanges, latency)
    memory = traffic / plan.blocks / estimate.BYTES_PER_CYCLE
    each = estimate.bounded(total, plan.team / WARP, 1, plan.problems, memory, 0, blocks)
    return each * plan.blocks
