"""Finds the fastest plan for many requests: other threads compile while this one times."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field

from .._errors import CompileError, LaunchError
from .._plan import estimate
from .._plan.candidates import candidates
from .._plan.choose import choose
from .._plan.model import Plan, PlanRequest
from .._system.compile_pool import builders
from .._system.progress import Progress
from .bench import Bench, build_for_gpu
from .trial import Trial, WrongResultError, reference_plan, runnable

MAX_SPILL_BYTES = 128  # a few spilt registers can be the price of another resident block
HOPELESS = 6  # times the best estimate
RESHAPED_RECIPES = 2
FAILED = "FAILED"  # begins the outcome of a plan that is at fault


@dataclass
class Findings:
    """What is known of one request's plans, by label: nanoseconds, or why there is no time."""

    request: PlanRequest
    outcomes: dict[str, float | str] = field(default_factory=dict)

    @property
    def ranking(self) -> list[tuple[float, str]]:
        return sorted((ns, label) for label, ns in self.outcomes.items() if not isinstance(ns, str))


Selection = Callable[[Findings], Iterable[Plan]]


def promising(count: int) -> Selection:
    """The plan in force, the `count` recipes with the best estimates, and the best of every other
    kind of schedule."""

    def select(findings: Findings) -> Iterator[Plan]:
        plans = candidates(findings.request)
        recipes = {plan.recipe: plan for plan in reversed(plans)}
        bound = HOPELESS * estimate.cycles(findings.request, plans[0])
        taken = Counter[str]()
        yield choose(findings.request)
        for plan in plans:
            if recipes[plan.recipe] is not plan or estimate.cycles(findings.request, plan) > bound:
                continue
            if taken.total() < count or plan.schedule.name not in {*taken, "general"}:
                taken[plan.schedule.name] += 1
                yield plan

    return select


def reshaped(findings: Findings) -> Iterator[Plan]:
    """The fastest recipes so far, in their other block shapes."""
    plans = candidates(findings.request)
    recipe_of = {plan.label: plan.recipe for plan in plans}
    ranked = dict.fromkeys(recipe_of[label] for _, label in findings.ranking if label in recipe_of)
    return (plan for plan in plans if plan.recipe in list(ranked)[:RESHAPED_RECIPES])


def search(
    cases: Sequence[Findings], count: int, bench: Bench, progress: Progress
) -> Iterator[Findings]:
    """Times `count` recipes for each case, and then the best in other shapes. A case is yielded
    after each of the two rounds. Plans that it has an outcome for are not timed again."""
    for select in promising(count), reshaped:
        yield from _round(cases, select, bench, progress)


def build_ahead(cases: Sequence[Findings], count: int) -> Iterator[Findings]:
    """Puts in the cache what `search` will need, as far as the outcomes so far tell, with no GPU.
    A case is yielded once its plans are built."""
    selections = promising(count), reshaped
    with builders() as pool:
        builds = [
            [
                build
                for select in selections
                for build in _start_builds(pool, build_for_gpu, case, select).values()
            ]
            for case in cases
        ]
        for case, built in zip(cases, builds, strict=True):
            for build in built:
                build.result()
            yield case


def _start_builds(
    pool: Executor, build: Callable[[PlanRequest, Plan], int], case: Findings, select: Selection
) -> dict[Plan, Future[int]]:
    """Of the plans that have no outcome yet. The plan that checks them is started first."""
    request = case.request
    plans = [plan for plan in dict.fromkeys(select(case)) if plan.label not in case.outcomes]
    if plans:
        pool.submit(build, request, reference_plan(request))
    return {plan: pool.submit(build, request, runnable(request, plan)) for plan in plans}


def _round(
    cases: Sequence[Findings], select: Selection, bench: Bench, progress: Progress
) -> Iterator[Findings]:
    with builders() as pool:
        builds = [_start_builds(pool, bench.build, case, select) for case in cases]
        progress.expect(sum(map(len, builds)))
        for case, built in zip(cases, builds, strict=True):
            if built:
                _time(case, built, bench, progress)
            yield case


def _time(case: Findings, built: dict[Plan, Future[int]], bench: Bench, progress: Progress) -> None:
    request = case.request
    trial = Trial(request, bench)
    # The plan in force is always timed. What it spills is no reason to drop another.
    allowed = max(MAX_SPILL_BYTES, bench.build(request, runnable(request, choose(request))))
    for plan, build in built.items():
        try:
            if (spilt := build.result()) > allowed:
                case.outcomes[plan.label] = f"spills {spilt} bytes"
            else:
                case.outcomes[plan.label] = float(f"{trial.nanoseconds(plan):.5g}")
        except (CompileError, LaunchError, WrongResultError) as error:
            case.outcomes[plan.label] = f"{FAILED}: {error}"
        progress.advance(f"{request.spec.routine.name} {plan.label}")
