"""The ways to run a trace that the tuner may time, and the one that a call takes."""

from typing import NamedTuple

from .._plan import saved
from .._plan.launches import Target
from .cut.route import Route, Stage
from .cut.routing import best_route, cycles, kept, plan_of, plans_of, routes, uncut
from .digest import digest
from .plan.model import FusedPlan
from .plan.planning import shapes_of
from .trace.recording import Trace


class Candidate(NamedTuple):
    """A route that is cut, or the plan of one launch."""

    route: Route
    plan: FusedPlan | None = None

    @property
    def recipe(self) -> str:
        """The part of the label that does not depend on the block's shape."""
        if plan := self.plan:
            spread = f" blocks={plan.blocks}" * bool(plan.shares)
            variant = " staged" * bool(plan.program.staged) + " lean" * plan.program.is_lean
            variant += " coalesced" * bool(plan.trays) + " streamed" * plan.program.writes_twice
            return f"team={plan.team}{spread}{variant}"
        stages = sum(isinstance(task, Stage) for task in self.route.tasks)
        return f"cut stages={stages} routines={len(self.route.tasks) - stages}"

    @property
    def label(self) -> str:
        return f"{self.recipe} threads={self.plan.threads}" if self.plan else self.recipe

    def cycles(self, count: int, target: Target) -> float:
        return sum(cycles(task, count, target, self.plan) for task in self.route.tasks)


def _stage(route: Route) -> Stage:
    (stage,) = route.tasks
    assert isinstance(stage, Stage)
    return stage


@kept
def _single_launches(trace: Trace, target: Target) -> list[Candidate]:
    """Each team's most promising block comes before its others."""
    plans = plans_of(_stage(route := uncut(trace)), target.architecture, False)
    others = (p for plan in plans for p in shapes_of(plan) if p.threads != plan.threads)
    return [Candidate(route, plan) for plan in (*plans, *others)]


def candidates(trace: Trace, target: Target) -> list[Candidate]:
    return [*_single_launches(trace, target), *map(Candidate, routes(trace)[1:])]


def with_team(trace: Trace, target: Target, team: int) -> Candidate:
    for candidate in _single_launches(trace, target):
        if candidate.plan and candidate.plan.team == team:
            return candidate
    raise LookupError(f"the function does not fit a team of {team}")


@kept
def _structure(trace: Trace) -> str:
    return digest(trace, with_values=False)


def key_of(trace: Trace, count: int, target: Target) -> saved.Key:
    return saved.fused_key(_structure(trace), target.architecture, count, trace.name)


def chosen(trace: Trace, count: int, target: Target) -> Candidate:
    """The winner that was saved, if it is still offered, or else the estimate's favourite."""
    is_tuned = target.backend != "cpu" and saved.results()
    for label in saved.for_fused(key_of(trace, count, target)) if is_tuned else ():
        for candidate in candidates(trace, target):
            if candidate.label == label:
                return candidate
    route = best_route(trace, count, target)
    return Candidate(route, None if route.is_cut else plan_of(_stage(route), count, target))
