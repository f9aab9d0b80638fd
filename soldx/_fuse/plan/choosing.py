"""Chooses a schedule for one routine of a fused kernel, given the team."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from ..._architectures import WARP, Architecture, register_limit
from ..._plan import estimate, table
from ..._plan.candidates import candidates
from ..._plan.choose import TRUST, choose, choose_native
from ..._plan.memo import remembered
from ..._plan.model import Plan, PlanRequest, Schedule
from ..._routines import ROUTINES
from ..._spec import Spec
from . import cost
from .placement import Choice
from .steps import Run, Stream
from .streaming import Streams

_USUAL_THREADS = 128  # in a block of teams within a warp


def _embedded(spec: Spec, execution: str) -> Spec:
    arrangements, defaults = ("row_major",) * 3, (None,) * 3
    return replace(
        spec, execution=execution, arrangements=arrangements, leading_dimensions=defaults, sm=None
    )


def _choice(request: PlanRequest, plan: Plan, discount: float = 1) -> Choice:
    return Choice(request, plan.schedule, plan.scratch.elements, discount)


@functools.lru_cache(maxsize=256)
def _every_schedule(request: PlanRequest) -> list[Choice]:
    """But those with a second phase, since here a team stays with one problem to its end."""
    plans = {plan.schedule: plan for plan in candidates(request) if not plan.schedule.second_phase}
    return [_choice(request, plan) for plan in plans.values()]


def _was_timed(request: PlanRequest, plan: Plan) -> bool:
    """Whether its schedule won at nearly this size."""
    labels = (label for label, is_close in table.nearby(request, {}) if is_close)
    return any(label.startswith(f"{plan.schedule.label} ") for label in labels)


def _behind(winner: Choice, options: Sequence[Choice]) -> list[Choice]:
    """The others, none of which is now estimated to be quicker: it was timed against them."""
    request, least = winner.request, dict[Schedule, float]()
    for plan in candidates(request):
        if plan.schedule not in least:
            least[plan.schedule] = estimate.cycles(request, plan)
    lags = (least[winner.schedule] / least[choice.schedule] for choice in options)
    return [
        choice._replace(discount=max(1, lag)) for choice, lag in zip(options, lags, strict=True)
    ]


def _ranked_like(models: Sequence[Choice], options: Sequence[Choice]) -> tuple[Choice, ...]:
    """The options, led by those that have a model, in its order and with its discount."""
    own = {choice.schedule.label: choice for choice in options}
    led = (
        alike._replace(discount=model.discount, needs_whole_team=model.needs_whole_team)
        for model in models
        if (alike := own.get(model.schedule.label)) and not model.is_streamed
    )
    return *led, *options


@remembered(256)
def _options(spec: Spec, architecture: Architecture, alone: bool) -> tuple[Choice, ...]:
    """The planner's own choices, and then every schedule in the order of promise."""
    request = PlanRequest.for_execute(_embedded(spec, "thread" if alone else "block"), architecture)
    options, chosen = [*_every_schedule(request)], choose(request)
    solver = spec.routine.timed_within
    if solver and spec.m == spec.n and not (alone or table.exact(request)):
        solving = replace(spec, routine=ROUTINES[solver], k=1)
        return _ranked_like(_options(solving, architecture, alone), options)
    twins = {(choice.schedule.tag, choice.schedule.team): choice for choice in reversed(options)}
    if options and not chosen.schedule.second_phase:
        own = _choice(request, chosen, 1 / TRUST)
        if chosen.schedule.team > WARP and table.exact(request):  # idle warps would hold registers
            options[:0] = own._replace(needs_whole_team=True), own._replace(discount=1)
        else:
            options.insert(0, own)
    if alone:
        return tuple(options)
    # The batched call was timed at more sizes. Its plan counts if it kept the problem on chip.
    batched = choose(call := PlanRequest(spec, architecture, request.by_rows))
    twin = twins.get((batched.schedule.tag, batched.schedule.team))
    if not twin or not (batched.stages or batched.schedule.streamed):
        return tuple(options)
    trusted = twin._replace(discount=1 / TRUST)
    if _was_timed(call, batched) and not table.exact(request):
        others = _behind(twin, options) if batched.stages else options
        options = [trusted._replace(needs_whole_team=True), twin, *others]
    else:
        options.insert(int(chosen.schedule.team == twin.schedule.team), twin)
    # If it is quickest with no shared memory, so is a routine that starts a function.
    return (*[trusted._replace(is_streamed=True)] * (not batched.stages), *options)


@remembered(256)
def _pooled_options(spec: Spec, architecture: Architecture) -> tuple[Choice, ...]:
    """If its operands cannot lie on chip, the schedules that a batched call runs where they lie."""
    embedded = PlanRequest.for_execute(_embedded(spec, "block"), architecture)
    if own := _every_schedule(embedded):
        return tuple(own)
    request = PlanRequest(embedded.spec, architecture, embedded.by_rows)
    return tuple(
        _choice(request, plan)
        for plan in (choose(request), *candidates(request))
        if not (plan.stages or plan.schedule.second_phase)
        and plan.schedule.team not in request.uneven_teams
    )


def stream_of(possible: Streams, run: Run, choice: Choice) -> Stream | None:
    if not choice.is_streamed:
        return None
    names = [argument.name for argument in run.call.spec.arguments]
    return possible.get((run, run.operands[names.index(str(choice.schedule.streamed))]))


def _best(options: Sequence[Choice], team: int, frugal: bool) -> Choice:
    """The quickest that the team can run, or if `frugal` the one that needs the least memory."""
    limit = register_limit(max(team, _USUAL_THREADS))

    def rank(choice: Choice) -> tuple[float, ...]:
        effort, schedule = cost.routine_effort(choice), choice.schedule
        memory = choice.workspace * choice.request.spec.dtype.itemsize + schedule.static_shared
        warps = max(1, schedule.team / WARP)
        time = effort.latency + effort.issued * warps**0.5
        return memory // 1024 * frugal, schedule.registers > limit, time

    able = [choice for choice in options if choice.schedule.team <= team]
    firsts = {choice.schedule.team: choice for choice in reversed(able)}
    best = min(able if frugal else firsts.values(), key=rank)
    # Among other steps, a substitution is quickest in slabs, and a wide one on all the lanes.
    slabs = [c for c in able if c.schedule.name == "slabs" and c.schedule.registers <= limit]
    is_wide = best in slabs and dict(best.schedule.parameters)["columns"] > 1
    if slabs and team > 1 and (is_wide or best.schedule.name == "general"):
        return min(slabs, key=lambda c: (-c.schedule.team, c.schedule.effort.issued))
    return best


def for_team(
    possible: Streams, run: Run, architecture: Architecture, team: int, frugal: bool, is_lean: bool
) -> Choice:
    """A lean program is bound by its instructions, so it leaves no lanes idle on trust."""
    able = [
        choice
        for choice in _options(run.call.spec, architecture, team == 1)
        if choice.schedule.team <= team
        and not (is_lean and choice.discount < 1 and choice.schedule.team < team)
        and not (choice.needs_whole_team and choice.schedule.team < team)
        and (not choice.is_streamed or stream_of(possible, run, choice))
    ]
    return _best(able or _options(run.call.spec, architecture, alone=True), team, frugal)


def with_pool(spec: Spec, architecture: Architecture, team: int, frugal: bool) -> Choice:
    return _best(_pooled_options(spec, architecture), team, frugal)


def on_host(spec: Spec, architecture: Architecture) -> Choice:
    request = PlanRequest.for_execute(_embedded(spec, "thread"), architecture)
    return _choice(request, choose_native(request.spec, request.by_rows))
