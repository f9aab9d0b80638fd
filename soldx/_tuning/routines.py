"""A descriptor as the tuner sees it: one tunable for each use."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from .._architectures import ARCHITECTURES, Architecture
from .._descriptor import Descriptor, values
from .._descriptor.operation import RoutineCall
from .._descriptor.packed import packed_form, packed_launches
from .._drivers import Driver, driver_for, drivers_for, is_contested
from .._errors import DescriptorError, suggestion
from .._plan import estimate, saved
from .._plan.candidates import candidates, every_plan
from .._plan.choose import choose
from .._plan.embedding import Embedding
from .._plan.launches import Launches
from .._plan.model import Plan, PlanRequest
from .._spec import Argument, Spec
from . import samples
from .bench import Bench
from .tunable import HOPELESS, Checked, Tunable

USES = ("rows", "columns", "execute")
DISTINCT = 66  # problems
MAX_DISTINCT_ELEMENTS = 1 << 25  # large problems are fewer, to spare the host's memory
LONE_THREADS = 64  # in a block, to time `execute` under Thread


def _runnable(request: PlanRequest, plan: Plan | Driver) -> Plan | Driver:
    """A plan for `execute` is timed inside the batched kernel, which needs two changes."""
    if not request.embedded or isinstance(plan, Driver):
        return plan
    if request.spec.execution == "thread":
        return replace(plan, threads=LONE_THREADS, problems=LONE_THREADS)
    # That kernel takes a single row or column to lie by columns, whatever Arrangement says.
    flat = {
        a.name: a.rows
        for a in request.spec.arguments
        if request.lies_by_rows(a) and min(a.rows, a.cols) == 1
    }
    return replace(plan, stages=tuple(replace(s, ld=flat.get(s.name, s.ld)) for s in plan.stages))


class RoutineTunable(Tunable):
    """It is timed in place on packed arrays."""

    def __init__(self, request: PlanRequest, bench: Bench) -> None:
        self.request, self._target, spec = request, bench.target, request.spec
        self.name, self.key = spec.routine.name, saved.key_of(request)
        self.batch = estimate.FEW if request.is_for_few else bench.batch(spec)
        largest = max(argument.elements for argument in spec.arguments)
        self.distinct = min(DISTINCT, self.batch, MAX_DISTINCT_ELEMENTS // largest)
        self._read = [argument for argument in spec.arguments if argument.is_read]
        self.results = [self._checked(a) for a in spec.arguments if a.is_written]
        self._drivers = [] if request.is_for_few else drivers_for(request)
        self._plans = candidates(request) if is_contested(spec) or not self._drivers else []

    def _checked(self, argument: Argument) -> Checked:
        spec, is_free = self.request.spec, argument.operand.has_free_signs
        has_null_space = is_free and spec.m != spec.n and argument.rows == argument.cols
        return Checked(
            argument.name,
            packed_form(argument, self.batch, self.request.lies_by_rows(argument)),
            samples.tolerance(spec),
            self._read.index(argument) if argument.is_read else None,
            is_free,
            min(spec.m, spec.n) if has_null_space else None,
            argument.is_delivered,
            argument.operand.has_free_order,
        )

    def candidates(self) -> list[Plan | Driver]:
        return [*self._plans, *self._drivers]

    def in_force(self) -> Plan | Driver:
        driver = (
            driver_for(self.request, estimate.large_batch(self.request), self._target)
            if self._drivers
            else None
        )
        return driver or choose(self.request)

    def promising(self, count: int) -> Iterator[Plan | Driver]:
        """Those with the best estimates, and the best of every other kind of schedule."""
        yield from self._drivers[:count]
        recipes = {plan.recipe: plan for plan in reversed(self._plans)}
        firsts = [plan for plan in self._plans if recipes[plan.recipe] is plan]
        cycles, taken = [estimate.cycles(self.request, plan) for plan in firsts], Counter[str]()
        for plan, cost in zip(firsts, cycles, strict=True):
            is_new = plan.schedule.name not in {*taken, "general"}
            if cost <= HOPELESS * cycles[0] and (taken.total() < count or is_new):
                taken[plan.schedule.name] += 1
                yield plan

    def _launches(self, plan: Plan | Driver, count: int) -> Launches:
        call = RoutineCall(self.request.spec, plan)
        return packed_launches(call, self.request.by_rows, count, self._target)

    def launches(self, candidate: Plan | Driver) -> Launches:
        return self._launches(_runnable(self.request, candidate), self.batch)

    def reference(self) -> Launches:
        """The general schedule, unless it would take too long. The tests hold it, and the first
        driver, against LAPACK's criteria."""
        if not self._plans:
            return self._launches(self._drivers[0], self.distinct)
        given = self.request
        free = PlanRequest(given.spec.unconstrained(), given.architecture, given.by_rows)
        general = (p for p in every_plan(free) if p.schedule.name == "general" and not p.stages)
        return self._launches(next(p for p in general if p.schedule.team > 1), self.distinct)

    def samples(self, arrays: Any) -> list[Any]:
        spec, which, found = self.request.spec, arrays.arange(self.batch) % self.distinct, []
        for argument, array in zip(self._read, samples.inputs(spec, self.distinct), strict=True):
            if argument.is_matrix and not self.request.lies_by_rows(argument):
                found.append(arrays.asarray(array.swapaxes(1, 2).copy())[which].swapaxes(1, 2))
            else:
                found.append(arrays.asarray(array)[which])
        return [*found, *values.checked(spec, samples.values(spec))]


def request_for(spec: Spec, use: str, architecture: Architecture) -> PlanRequest:
    if use == "execute":
        return PlanRequest.for_execute(spec, architecture)
    return PlanRequest.for_packed(spec, architecture, use == "rows")


def _questions(spec: Spec) -> dict[str, Spec]:
    """What an Embedding asks the planner: for `execute` as it stands, and for each suggestion."""
    in_force = replace(spec, batches_per_block=spec.batches_per_block or 1)
    found = {"execute": in_force}
    if spec.execution != "thread":
        found["suggested_block_dim"] = replace(in_force, block_dim=None)
        found["suggested_tile_size"] = replace(in_force, tile_size=None)
    if spec.execution == "block":
        found["suggested_batches_per_block"] = replace(spec, batches_per_block=None)
    return found


def checked_uses(descriptor: Descriptor, uses: Iterable[str] | None) -> list[str]:
    if uses is None:
        return [use for use in USES if use != "execute" or descriptor.is_complete_execution]
    wanted = [str(use).strip().lower() for use in ([uses] if isinstance(uses, str) else uses)]
    for use in wanted or [""]:
        if use not in USES:
            raise ValueError(f"uses: {use!r} is not known. {suggestion(use, USES)}")
    if "execute" in wanted:
        descriptor._embedding("tuning `execute`")
    return wanted


def _check_architecture(spec: Spec, architecture: Architecture) -> None:
    """Traits and `source()` are for the descriptor's SM, which need not be this GPU's."""
    code = architecture.code
    if code == spec.architecture.code:
        return
    mismatch = f"`execute` is planned for SM({spec.architecture.code}), but this GPU is SM({code})"
    if spec.sm:
        raise DescriptorError(f"{mismatch}. Change SM, or tune only uses=['rows', 'columns'].")
    remedy = f"Add SM({code}) to the descriptor" if code in ARCHITECTURES else "No SM names it"
    warnings.warn(f"{mismatch}, so its traits will not show the result. {remedy}.", stacklevel=6)


def tunables_of(spec: Spec, uses: list[str], bench: Bench) -> dict[Tunable, str]:
    """Each with the first use that needs it."""
    architecture, requests = bench.target.architecture, dict[PlanRequest, str]()
    if spec.execution:
        Embedding(spec, architecture).require_support()
    if "execute" in uses:
        _check_architecture(spec, architecture)
    for use in uses:
        for name, asked in (_questions(spec) if use == "execute" else {use: spec}).items():
            requests.setdefault(request_for(asked, use, architecture), name)
    return {RoutineTunable(request, bench): name for request, name in requests.items()}
