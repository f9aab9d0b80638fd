"""Picks one plan from the candidates."""

import functools
from dataclasses import replace

from .._architectures import ARCHITECTURES, DEFAULT_SM, WARP
from .._spec import Spec
from . import estimate, saved, table
from .candidates import bytes_needed, candidates, every_plan
from .memo import remembered
from .model import Plan, PlanRequest

# A plan that won in another case, or on another GPU, is trusted unless the estimate is this sure.
TRUST = 1.4
TRUST_IF_CLOSE = 2.5
# One that won at a smaller size may spill here, so the estimate must find it this much faster.
SMALLER_GAIN = 1.05
# Elements. Past this, a CPU runs the general form about as fast, and builds it far sooner.
_MAX_UNROLLED_ON_HOST = 36


def _borrowed(request: PlanRequest, label: str, plans: list[Plan]) -> Plan | None:
    """Of `plans`, the most like the one with this label, which won at another size."""
    alike = [plan for plan in plans if label.startswith(f"{plan.recipe} ")]
    if not alike and request.is_for_few:  # the team decides; the other parameters follow the size
        alike = [p for p in plans if label.startswith(f"{p.schedule.name}(team={p.schedule.team},")]
    return next((plan for plan in alike if plan.label == label), alike[0] if alike else None)


def _trusted(
    request: PlanRequest, winners: list[tuple[str, bool]], plans: list[Plan]
) -> Plan | None:
    least = estimate.cycles(request, plans[0])
    for label, is_close in winners:
        plan = _borrowed(request, label, plans)
        trust = TRUST_IF_CLOSE if is_close else TRUST
        if plan and estimate.cycles(request, plan) <= trust * least:
            return plan
    return None


def _timed(request: PlanRequest, plans: list[Plan]) -> Plan | None:
    """Of `plans`, the one that won in this case or in a similar one."""
    by_label = {plan.label: plan for plan in plans}
    is_saved = not request.is_for_few  # `tune` times large batches only
    for winner in *(saved.exact(request) if is_saved else ()), table.exact(request):
        if winner in by_label:  # else it was saved by a release that had other plans
            return by_label[winner]
    own = saved.similar(request) if is_saved else {}
    is_long = not request.is_for_few and estimate.is_long(request, plans[0])
    above = _trusted(request, table.nearby(request, own, table.LARGER, is_long), plans)
    if not is_long:  # the estimate cannot tell which of two plans moves its operands sooner
        return above
    below = _trusted(request, table.nearby(request, own, table.JUST_SMALLER, is_long), plans)
    if not (above and below):
        return above or below
    costs = [estimate.cycles(request, plan) for plan in (below, above)]
    return below if SMALLER_GAIN * costs[0] < costs[1] else above


@remembered(1024)
def choose(request: PlanRequest, in_one_phase: bool = False) -> Plan:
    """The fastest plan known. If none fits in shared memory, the one that comes closest."""
    plans = [p for p in candidates(request) if not (in_one_phase and p.schedule.second_phase)]
    if not plans:
        return min(every_plan(request), key=bytes_needed)
    if timed := _timed(request, plans):
        return timed
    if request.is_for_few:  # the estimate knows too little of latency to overrule a timed plan
        return _by_phases(replace(request, is_for_few=False), estimate.FEW)
    return plans[0]


def _by_phases(request: PlanRequest, batch: int) -> Plan:
    """A plan with a second phase needs a very large batch to fill a GPU."""
    if not (usual := choose(request)).schedule.second_phase:
        return usual
    other = choose(request, in_one_phase=True)
    costs = [estimate.cycles(request, plan, batch) for plan in (other, usual)]
    return other if TRUST * costs[0] < costs[1] else usual


def _by_warps(request: PlanRequest, batch: int, usual: Plan) -> Plan:
    """Where a team is small since it could not keep more threads busy in a full GPU, a batch that
    leaves the GPU idle may be finished sooner by a larger one."""
    cost = functools.partial(estimate.cycles, request, batch=batch)
    other = min((p for p in candidates(request) if p.schedule.team >= WARP), key=cost)
    return other if TRUST * cost(other) < cost(usual) else usual


def choose_for_batch(request: PlanRequest, batch: int) -> Plan:
    """With a stated execution, the plan does not depend on the batch."""
    if request.spec.execution:
        return choose(request)
    if batch <= estimate.MAX_FEW and table.nearby(few := replace(request, is_for_few=True), {}):
        return choose(few)
    usual = _by_phases(request, batch)
    return _by_warps(request, batch, usual) if request.spec.routine.parallelism else usual


@functools.lru_cache(maxsize=1024)
def choose_native(spec: Spec, by_rows: tuple[bool, ...]) -> Plan:
    """A plan for a plain loop on a CPU: one thread for each problem, in place in the arrays."""
    request = PlanRequest(replace(spec, execution="thread"), ARCHITECTURES[DEFAULT_SM], by_rows)
    plans = (plan for plan in candidates(request) if not plan.stages)
    is_tiny = request.main.elements <= _MAX_UNROLLED_ON_HOST
    return next(plan for plan in plans if is_tiny or plan.schedule.name == "general")
