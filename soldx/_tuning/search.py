"""Finds the fastest plan for many settings: other processes compile while this one times."""

import multiprocessing
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass, field

from .._backends import nvrtc
from .._codegen.batched import Access, Layout, batched_source, kernel_name
from .._errors import CompileError
from .._plan import estimate
from .._plan.candidates import candidates
from .._plan.model import Plan, Setting
from .trial import Trial, WrongResultError, reference_plan

MAX_SPILL_BYTES = 128  # a few spilt registers can be the price of another resident block
HOPELESS = 6  # times the best estimate
RESHAPED_RECIPES = 2


@dataclass
class Findings:
    """What is known of one setting's plans, by label: nanoseconds, or why there is no time."""

    setting: Setting
    outcomes: dict[str, float | str] = field(default_factory=dict)

    @property
    def ranking(self) -> list[tuple[float, str]]:
        return sorted((ns, label) for label, ns in self.outcomes.items() if not isinstance(ns, str))


Selection = Callable[[Findings], Iterable[Plan]]


def promising(count: int) -> Selection:
    """The `count` recipes with the best estimates, and the best of every other kind of schedule."""

    def select(findings: Findings) -> Iterator[Plan]:
        plans = candidates(findings.setting)
        recipes = {plan.recipe: plan for plan in reversed(plans)}
        bound = HOPELESS * estimate.cycles(findings.setting, plans[0])
        taken = Counter[str]()
        for plan in plans:
            if recipes[plan.recipe] is not plan or estimate.cycles(findings.setting, plan) > bound:
                continue
            if taken.total() < count or plan.schedule.name not in {*taken, "general"}:
                taken[plan.schedule.name] += 1
                yield plan

    return select


def reshaped(findings: Findings) -> Iterator[Plan]:
    """The fastest recipes so far, in their other block shapes."""
    plans = candidates(findings.setting)
    recipe_of = {plan.label: plan.recipe for plan in plans}
    ranked = dict.fromkeys(recipe_of[label] for _, label in findings.ranking if label in recipe_of)
    return (plan for plan in plans if plan.recipe in list(ranked)[:RESHAPED_RECIPES])


def _spills(source: str, name: str, target: str) -> int:
    return nvrtc.resources(nvrtc.compile_kernel(source, name, target)).stack


def _build(pool: ProcessPoolExecutor, setting: Setting, plan: Plan) -> Future[int]:
    accesses = tuple(Access(Layout(by_rows)) for by_rows in setting.by_rows)
    source = batched_source(setting.spec, plan, accesses)
    return pool.submit(_spills, source, kernel_name(setting.spec), setting.architecture.target)


def search(cases: Sequence[Findings], select: Selection) -> Iterator[Findings]:
    """Times the selected plans that are new to each case, and yields the case when it is done."""
    workers = max(1, (os.cpu_count() or 1) - 1)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), os.nice, (5,))
    try:
        builds = []
        for case in cases:
            plans = [plan for plan in select(case) if plan.label not in case.outcomes]
            if plans:
                _build(pool, case.setting, reference_plan(case.setting))
            builds.append([(plan, _build(pool, case.setting, plan)) for plan in plans])
        for case, built in zip(cases, builds, strict=True):
            if built:
                trial = Trial(case.setting)
                case.outcomes |= {plan.label: _outcome(trial, plan, build) for plan, build in built}
            yield case
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that results are saved at once


def _outcome(trial: Trial, plan: Plan, build: Future[int]) -> float | str:
    try:
        if (spilt := build.result()) > MAX_SPILL_BYTES:
            return f"spills {spilt} bytes"
        return float(f"{trial.nanoseconds(plan):.5g}")
    except (CompileError, WrongResultError) as error:
        return f"FAILED: {error}"
