"""Finds the fastest candidate of many tunables: other threads compile while this one times."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field

from .._errors import CompileError, LaunchError
from .._system.compile_pool import builders
from .._system.progress import Progress
from .bench import Bench
from .trial import Trial, WrongResultError
from .tunable import Candidate, Tunable

RESHAPED_RECIPES = 2
FAILED = "FAILED"  # begins the outcome of a plan that is at fault


@dataclass
class Findings:
    """What is known of one tunable's plans, by label: nanoseconds, or why there is no time."""

    tunable: Tunable
    outcomes: dict[str, float | str] = field(default_factory=dict)

    @property
    def ranking(self) -> list[tuple[float, str]]:
        return sorted((ns, label) for label, ns in self.outcomes.items() if not isinstance(ns, str))


Selection = Callable[[Findings], Iterable[Candidate]]
Builds = dict[str, tuple[Candidate, Future[int]]]  # by label


def promising(count: int) -> Selection:
    return lambda case: (case.tunable.in_force(), *case.tunable.promising(count))


def reshaped(findings: Findings) -> Iterator[Candidate]:
    """The fastest recipes so far, in their other block shapes."""
    plans = findings.tunable.candidates()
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


def build_ahead(cases: Sequence[Findings], count: int, bench: Bench) -> Iterator[Findings]:
    """Puts in the cache what `search` will need, as far as the outcomes so far tell. A case is
    yielded once its plans are built."""
    with builders() as pool:
        builds = [
            _start_builds(pool, bench, case, promising(count))
            | _start_builds(pool, bench, case, reshaped)
            for case in cases
        ]
        for case, built in zip(cases, builds, strict=True):
            for _, build in built.values():
                build.result()
            yield case


def _start_builds(pool: Executor, bench: Bench, case: Findings, select: Selection) -> Builds:
    """Of the plans that have no outcome yet. The reference that checks them is started first."""
    tunable = case.tunable
    plans = {plan.label: plan for plan in select(case) if plan.label not in case.outcomes}
    if plans:
        pool.submit(lambda: bench.build(tunable.reference()))
    return {
        label: (plan, pool.submit(_built, bench, tunable, plan)) for label, plan in plans.items()
    }


def _built(bench: Bench, tunable: Tunable, plan: Candidate) -> int:
    return bench.build(tunable.launches(plan))


def _round(
    cases: Sequence[Findings], select: Selection, bench: Bench, progress: Progress
) -> Iterator[Findings]:
    with builders() as pool:
        builds = [_start_builds(pool, bench, case, select) for case in cases]
        progress.expect(sum(map(len, builds)))
        for case, built in zip(cases, builds, strict=True):
            if built:
                _time(case, built, bench, progress)
            yield case


def _time(case: Findings, built: Builds, bench: Bench, progress: Progress) -> None:
    tunable = case.tunable
    trial = Trial(tunable, bench)
    # The plan in force is always timed. What it spills is no reason to drop another.
    allowed = max(tunable.tolerable_spills, _built(bench, tunable, tunable.in_force()))
    for label, (plan, build) in built.items():
        try:
            if (spilt := build.result()) > allowed:
                case.outcomes[label] = f"spills {spilt} bytes"
            else:
                case.outcomes[label] = float(f"{trial.nanoseconds(plan):.5g}")
        except (CompileError, LaunchError, WrongResultError) as error:
            case.outcomes[label] = f"{FAILED}: {error}"
        progress.advance(f"{tunable.name} {label}")
