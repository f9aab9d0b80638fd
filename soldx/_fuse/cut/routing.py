"""Lists a function's routes, and chooses one for a batch."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..._architectures import Architecture
from ..._drivers import driver_for
from ..._plan import estimate
from ..._plan.candidates import bytes_needed
from ..._plan.choose import choose_for_batch
from ..._plan.launches import Target
from ..._plan.model import PlanRequest
from ..._spec import Spec
from ..ir import graph as g
from ..ir.graph import Node
from ..ir.rewriting import rewrite
from ..plan import cost, planning
from ..plan.model import FusedPlan
from ..plan.steps import Fill
from ..trace.recording import Trace
from .cutting import cut, gemm_of, whole
from .ordering import Group, is_large, ordered
from .route import Route, Solve, Stage, passed
from .sequels import with_sequel
from .splitting import split
from .unrolling import unrolled

_LAUNCH_CYCLES = 16_000  # that one more launch adds to a call
# Measured on an H100 over linalg and benchmarks/fusion. A cut through real work around a routine
# gains less than its estimate. But a long routine with little around it loses more by being fused:
# the other values crowd out the warps that would hide its latency.
_DOUBT, _STAGE_DOUBT, _LONG_DOUBT = 1.1, 2, 0.6
_MOST = 2 / 3  # of a route's time, for a routine with little around it
_CROWDED = 1.25  # times the shared memory for each problem that the routine's own plan takes
_POOL_COST = 2  # how much slower a kernel is taken to be with values in global memory
_MOST_SELDOM_FLOPS = 200_000  # a little over those of a real SVD of order 8
_HEAVY = 1 / 8  # of the work of the heaviest routine

_Derive = TypeVar("_Derive", bound=Callable[..., Any])


def kept(derive: _Derive) -> _Derive:
    """A cache that does not outlive the first argument, a trace or a stage."""

    @functools.wraps(derive)
    def from_cache(owner: Trace | Stage, *others: Any) -> Any:
        found = owner.derived.get(key := (derive, *others))
        return owner.derived.keep(key, derive(owner, *others)) if found is None else found

    return cast(_Derive, from_cache)


@kept
def plans_of(stage: Stage, architecture: Architecture, is_for_few: bool) -> list[FusedPlan]:
    found = planning.on_chip(stage.outputs, architecture, is_for_few, not stage.overwritten)
    return found or planning.pooled(stage.outputs, architecture)


@kept
def _on_host(stage: Stage, architecture: Architecture) -> FusedPlan:
    return planning.on_host(stage.outputs, architecture)


def plan_of(stage: Stage, count: int, target: Target) -> FusedPlan:
    """The plan of a whole function does not depend on the batch."""
    if target.backend == "cpu":
        return _on_host(stage, target.architecture)
    return plans_of(stage, target.architecture, stage.is_part and count <= estimate.MAX_FEW)[0]


def _is_large_outside_loops(node: Node) -> bool:
    return node.scope.depth <= 0 and not isinstance(node, g.Input) and is_large(node)


def _may_be_apart(node: Node) -> bool:
    if isinstance(node, g.Call):
        return node.scope.depth <= 0 and all(map(passed, node.values))
    return isinstance(node, g.Product) and _is_large_outside_loops(node)


def _flops(node: Node) -> float:
    return node.spec.routine.flops(node.spec) if isinstance(node, g.Call) else 0


def _is_seldom(task: Node | Stage | Solve) -> bool:
    """Fused, such a routine would take registers and shared memory from every problem."""
    return isinstance(task, g.Call | Solve) and task.odds < 1 / 2


def _is_ballast(node: Group | Node) -> bool:
    """Whether it is never worth its text in a kernel, which would take seconds longer to build."""
    if not isinstance(node, g.Call) or not _is_seldom(node):
        return False
    return _flops(node) * (4 if node.spec.is_complex else 1) > _MOST_SELDOM_FLOPS


@kept
def uncut(trace: Trace) -> Route:
    return whole(trace.outputs)


@kept
def _outputs_to_cut(trace: Trace) -> list[Node]:
    outputs = trace.outputs
    if any(not isinstance(node, g.Input) and is_large(node) for node in trace.nodes):
        outputs = rewrite(
            unrolled(outputs), lambda n: split(n) if _is_large_outside_loops(n) else n
        )
    return outputs


@kept
def _has_large_values(trace: Trace) -> bool:
    return any(map(_is_large_outside_loops, g.reachable(_outputs_to_cut(trace))))


@kept
def _orders(trace: Trace) -> list[list[Group | Node]]:
    """Large routines and products are always apart. The heaviest of the others may be, or all, if
    some are seldom wanted."""
    outputs = _outputs_to_cut(trace)
    free = set(filter(_may_be_apart, g.reachable(outputs)))
    if not free and not _has_large_values(trace):
        return []
    seldom = set(filter(_is_seldom, free))
    least = _HEAVY * max(map(_flops, free - seldom), default=0)
    large = frozenset(node for node in free if is_large(node) or _is_ballast(node))
    heavy = large | seldom | {node for node in free if _flops(node) >= least}
    options = dict.fromkeys([large, heavy, heavy | free if seldom else heavy])
    orders = (ordered(outputs, apart) for apart in options)
    return [order for order in orders if len(order) > 1 or (order and order[0] in free)]


@kept
def _cut(trace: Trace, number: int) -> Route:
    return with_sequel(cut(_outputs_to_cut(trace), _orders(trace)[number]))


def routes(trace: Trace) -> list[Route]:
    """The first is one launch. The last has the most routines apart."""
    return [uncut(trace), *(_cut(trace, number) for number in range(len(_orders(trace))))]


def _request(spec: Spec, target: Target) -> PlanRequest:
    return PlanRequest(spec, target.architecture, tuple(a.is_matrix for a in spec.arguments))


def _has_driver(node: Group | Node, count: int, target: Target) -> bool:
    if not isinstance(node, g.Call | g.Product):
        return False
    spec = node.spec if isinstance(node, g.Call) else gemm_of(node)
    return bool(driver_for(_request(spec, target), count, target))


def cycles(task: Stage | Solve, count: int, target: Target, plan: FusedPlan | None = None) -> float:
    """An estimate for the whole batch. A stage's plan is by default the planner's."""
    if isinstance(task, Solve):
        request = _request(task.spec, target)
        each = estimate.cycles(request, choose_for_batch(request, count), count) * task.odds
    else:
        plan = plan or plan_of(task, count, target)
        idle = {plan.program.outputs[at] for at in task.marked}
        steps = [s for s in plan.program.steps if not (isinstance(s, Fill) and s.target in idle)]
        traffic = cost.traffic(task.outputs) - 2 * sum(b.size * b.dtype.itemsize for b in idle)
        each = cost.cycles(plan, cost.load_of(plan, steps), traffic, count)
        each *= _POOL_COST if plan.placement.pool_bytes else 1
    return _LAUNCH_CYCLES + each * count / estimate.PROCESSORS


def _doubt(task: Stage | Solve, route: Route) -> float:
    if isinstance(task, Solve):
        return 1
    if any(map(_is_seldom, route.tasks)) and not any(isinstance(n, g.Call) for n in task.nodes):
        return 1
    is_slight = all(at in task.marked or not node.ndim for at, node in enumerate(task.outputs))
    return 1 if is_slight else _STAGE_DOUBT


def _is_hindered(solve: Solve, fused: FusedPlan, count: int, target: Target) -> bool:
    """Whether it is a long routine, which would lose its schedule or its neighbours if fused."""
    request = _request(solve.spec, target)
    own = choose_for_batch(request, count)
    is_kept = any(c.schedule.label == own.schedule.label for c in fused.choices.values())
    is_crowded = fused.bytes_needed / fused.problems > _CROWDED * bytes_needed(own) / own.problems
    return estimate.is_long(request, own, count) and (is_crowded or not is_kept)


def _doubted_cycles(route: Route, fused: FusedPlan, count: int, target: Target) -> float:
    costs = [(task, cycles(task, count, target)) for task in route.tasks]
    total = sum(each for _, each in costs)
    for task, each in costs:
        is_most = each >= _MOST * total
        if is_most and isinstance(task, Solve) and _is_hindered(task, fused, count, target):
            return _LONG_DOUBT * total
    return sum(_doubt(task, route) * each for task, each in costs)


def best_route(trace: Trace, count: int, target: Target) -> Route:
    """A CPU gains nothing from a cut. A routine that takes several launches always does, and a bare
    one has nothing to gain from being fused."""
    best = uncut(trace)
    if target.backend == "cpu" or not (orders := _orders(trace)):
        return best
    if any(_has_driver(node, count, target) for node in orders[-1]):
        return _cut(trace, len(orders) - 1)
    if len(orders[-1]) <= 2 and (last := _cut(trace, len(orders) - 1)).is_bare:
        return last
    (stage,), least = best.tasks, math.inf
    assert isinstance(stage, Stage)
    fused = plan_of(stage, count, target)
    is_pooled = fused.placement.pool_bytes
    if not (is_pooled and _has_large_values(trace)) and not any(map(_is_ballast, orders[-1])):
        least = cycles(stage, count, target) / _DOUBT
    for number, order in enumerate(orders):
        if len(order) * _LAUNCH_CYCLES < least:
            route = _cut(trace, number)
            if (total := _doubted_cycles(route, fused, count, target)) < least:
                best, least = route, total
    return best
