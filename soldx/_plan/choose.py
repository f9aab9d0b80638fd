"""Picks one plan from the candidates."""

import functools
from dataclasses import replace

from .._architectures import ARCHITECTURES, DEFAULT_SM
from .._spec import Spec
from . import estimate, saved, table
from .candidates import bytes_needed, candidates, every_plan
from .model import Plan, Setting

# A plan that won in another case, or on another GPU, is trusted unless the estimate is this sure.
TRUST = 1.4
TRUST_IF_CLOSE = 2.5
# Elements. Past this, a CPU runs the general form about as fast, and builds it far sooner.
_MAX_UNROLLED_ON_HOST = 36


@functools.lru_cache(maxsize=1024)
def choose(setting: Setting, for_few: bool = False) -> Plan:
    """The fastest plan known. If none fits in shared memory, the one that comes closest.

    A plan with a second phase needs a very large batch to fill a GPU, so `for_few` leaves it out.
    """
    plans = [plan for plan in candidates(setting) if not (for_few and plan.schedule.second_phase)]
    if not plans:
        return min(every_plan(setting), key=bytes_needed)
    by_label = {plan.label: plan for plan in plans}
    for winner in *saved.exact(setting), table.exact(setting):
        if winner in by_label:  # else it was saved by a release that had other plans
            return by_label[winner]
    least = estimate.cycles(setting, plans[0])
    for label, is_close in table.nearby(setting, saved.similar(setting)):
        alike = (plan for plan in plans if label.startswith(f"{plan.recipe} "))
        plan = by_label.get(label) or next(alike, None)
        trust = TRUST_IF_CLOSE if is_close else TRUST
        if plan and estimate.cycles(setting, plan) <= trust * least:
            return plan
    return plans[0]


def are_few(setting: Setting, batch: int) -> bool:
    """Whether a batch is better served by the plan `for_few`. A stated execution ignores it."""
    if setting.spec.execution or not (usual := choose(setting)).schedule.second_phase:
        return False
    other = choose(setting, for_few=True)
    return TRUST * estimate.cycles(setting, other, batch) < estimate.cycles(setting, usual, batch)


@functools.lru_cache(maxsize=1024)
def choose_native(spec: Spec, by_rows: tuple[bool, ...]) -> Plan:
    """A plan for a plain loop on a CPU: one thread for each problem, in place in the arrays."""
    setting = Setting(replace(spec, execution="thread"), ARCHITECTURES[DEFAULT_SM], by_rows)
    plans = (plan for plan in candidates(setting) if not plan.stages)
    is_tiny = setting.main.elements <= _MAX_UNROLLED_ON_HOST
    return next(plan for plan in plans if is_tiny or plan.schedule.name == "general")
