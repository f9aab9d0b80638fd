"""Chooses one team for a whole fused function, and a schedule for each of its routines."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._architectures import WARP, Architecture, register_limit
from ..._plan.candidates import candidates
from ..._plan.choose import TRUST, choose, choose_native
from ..._plan.model import Plan, Setting
from ..._plan.staging import ALIGNMENT
from ..._spec import Spec
from ..ir import graph as g
from ..ir.graph import Node
from ..ir.operations import real_dtype
from . import cost, streaming
from .lowering import lower
from .model import FusedPlan
from .placement import Choice, place
from .steps import Program, Run, Stream, flattened
from .streaming import Streams

TEAMS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_BLOCK_SIZES = (128, 64, 32)  # for teams within a warp
_LISTED = 20  # values in a refusal


class DoesNotFitError(ValueError):
    """The values that one problem needs at once do not fit on chip."""


def _embedded(spec: Spec, execution: str) -> Spec:
    arrangements, defaults = ("row_major",) * 3, (None,) * 3
    return replace(
        spec, execution=execution, arrangements=arrangements, leading_dimensions=defaults, sm=None
    )


def _choice(setting: Setting, plan: Plan, discount: float = 1) -> Choice:
    return Choice(setting, plan.schedule, plan.scratch.elements, discount)


@functools.lru_cache(maxsize=256)
def _every_schedule(setting: Setting) -> list[Choice]:
    """But those with a second phase, since here a team stays with one problem to its end."""
    plans = {plan.schedule: plan for plan in candidates(setting) if not plan.schedule.second_phase}
    return [_choice(setting, plan) for plan in plans.values()]


def _options(spec: Spec, architecture: Architecture, alone: bool) -> tuple[Choice, ...]:
    """The planner's own choice, and then every schedule in the order of promise."""
    setting = Setting.for_execute(_embedded(spec, "thread" if alone else "block"), architecture)
    options, chosen = [*_every_schedule(setting)], choose(setting)
    if not chosen.schedule.second_phase:
        options.insert(0, _choice(setting, chosen, 1 / TRUST))
    # If a batched call is quickest with no shared memory, so is a routine that starts a function.
    batched = choose(Setting(spec, architecture, setting.by_rows))
    if not alone and not batched.stages and batched.schedule.streamed:
        options.insert(0, _choice(setting, batched, 1 / TRUST)._replace(is_streamed=True))
    return tuple(options)


def _stream(possible: Streams, run: Run, choice: Choice) -> Stream | None:
    if not choice.is_streamed:
        return None
    names = [argument.name for argument in run.call.spec.arguments]
    return possible.get((run, run.operands[names.index(str(choice.schedule.streamed))]))


def _choose(
    possible: Streams, run: Run, architecture: Architecture, team: int, frugal: bool
) -> Choice:
    """The quickest that the team can run, or if `frugal` the one that needs the least memory."""
    options = _options(run.call.spec, architecture, team == 1)
    limit = register_limit(max(team, _BLOCK_SIZES[0]))
    able = [
        choice
        for choice in options
        if choice.schedule.team <= team
        and (not choice.is_streamed or _stream(possible, run, choice))
    ]
    able = able or list(_options(run.call.spec, architecture, alone=True))

    def rank(choice: Choice) -> tuple[float, ...]:
        work, schedule = cost.routine_work(choice), choice.schedule
        memory = choice.workspace * run.work.dtype.itemsize + schedule.static_shared
        warps = max(1, schedule.team / WARP)
        time = work.latency + work.issued * warps**0.5
        return memory // 1024 * frugal, schedule.registers > limit, time

    firsts = {choice.schedule.team: choice for choice in reversed(able)}
    return min(able if frugal else firsts.values(), key=rank)


def _runs(program: Program) -> list[Run]:
    return [step for step in flattened(program.steps) if isinstance(step, Run)]


def _for_team(program: Program, architecture: Architecture, team: int, frugal: bool) -> FusedPlan:
    possible = streaming.possible(program)
    choices = {run: _choose(possible, run, architecture, team, frugal) for run in _runs(program)}
    streams = {run: s for run, choice in choices.items() if (s := _stream(possible, run, choice))}
    program = streaming.with_streams(program, streams)
    placement = place(program, choices, team, pad=team > 1 and not frugal)
    is_even = placement.bytes and placement.bytes % (2 * ALIGNMENT) == 0
    if 1 < team < WARP and is_even:  # an odd step puts neighbouring teams in other banks
        placement = replace(placement, bytes=placement.bytes + ALIGNMENT)
    return FusedPlan(program, architecture, team, max(team, WARP), choices, placement)


def _refusal(plan: FusedPlan) -> DoesNotFitError:
    lines = [
        f"the values that one problem needs at once take {plan.bytes_needed} bytes of shared "
        f"memory, and {plan.architecture.target} allows {plan.architecture.shared_bytes}:"
    ]
    for buffer in plan.placement.peak[:_LISTED]:
        count = plan.placement.places[buffer].elements
        kind = f"{buffer.dtype}{list(buffer.shape)}" if buffer.shape else "a routine's scratch"
        origin = f", at {buffer.location}" if buffer.location else ""
        lines.append(f"  {count * buffer.dtype.itemsize:>8} bytes: {kind}{origin}")
    if unlisted := plan.placement.peak[_LISTED:]:
        lines.append(f"  and {len(unlisted)} more, none of them larger")
    has_doubles = any(real_dtype(buffer.dtype) == np.float64 for buffer in plan.placement.peak)
    narrower = " or single precision" * has_doubles
    lines.append(f"Use smaller sizes{narrower}, or split the function in two.")
    return DoesNotFitError("\n".join(lines))


def plans(outputs: Sequence[Node], architecture: Architecture) -> list[FusedPlan]:
    """One for each team that fits, the most promising first."""
    own = [n for n in g.reachable(outputs) if isinstance(n, g.Input) and not n.is_shared]
    traffic = sum(node.size * node.dtype.itemsize for node in (*own, *outputs))
    for frugal in False, True:
        program, costs = lower(outputs, frugal), {}
        for team in TEAMS:
            least = _for_team(program, architecture, team, frugal)
            shapes = [replace(least, threads=n) for n in _BLOCK_SIZES if team <= WARP] or [least]
            if shapes := [plan for plan in shapes if plan.fits]:
                work = list(cost.works(least, least.program.steps))
                each = {plan: cost.cycles(plan, work, traffic) for plan in shapes}
                best = min(each, key=each.__getitem__)
                costs[best] = each[best]
        if costs:
            return sorted(costs, key=costs.__getitem__)
    raise _refusal(_for_team(program, architecture, WARP, frugal=True))


def on_host(outputs: Sequence[Node], architecture: Architecture) -> FusedPlan:
    """For a plain loop on a CPU, where the values lie on a thread's stack."""
    for frugal in False, True:
        choices, program = {}, lower(outputs, frugal)
        for run in _runs(program):
            setting = Setting.for_execute(_embedded(run.call.spec, "thread"), architecture)
            choices[run] = _choice(setting, choose_native(setting.spec, setting.by_rows))
        placement = place(program, choices, 1, pad=False)
        if placement.bytes <= architecture.shared_bytes:
            break
    return FusedPlan(program, architecture, 1, WARP, choices, placement, is_host=True)
