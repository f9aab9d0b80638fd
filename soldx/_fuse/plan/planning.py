"""Chooses one team for a whole fused kernel."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..._architectures import WARP, Architecture
from ..._plan.candidates import MAX_STATIC_SHARED
from ..._plan.estimate import FEW
from ..._plan.staging import ALIGNMENT
from ..ir.graph import Node
from . import choosing, cost, spreading, streaming, trays
from .lowering import lower, peak_bytes
from .model import FusedPlan
from .placement import Placement, place, place_with_pool
from .steps import Program, Run, flattened

TEAMS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_BLOCK_SIZES = (128, 64, 32)  # for teams within a warp
# If one problem's values crowd out others, and computing some again leaves this share of them.
_CROWDED_BYTES, _LEAN_SHARE = 8192, 2 / 3
_POOLED_TEAMS = (128, 256, 512)


def _runs(program: Program) -> list[Run]:
    return [step for step in flattened(program.steps) if isinstance(step, Run)]


def _for_team(
    program: Program, architecture: Architecture, team: int, frugal: bool, may_stream: bool = True
) -> FusedPlan:
    possible = streaming.possible(program) if may_stream else {}
    choices = {
        run: choosing.for_team(possible, run, architecture, team, frugal, program.is_lean)
        for run in _runs(program)
    }
    streams = {
        run: s
        for run, choice in choices.items()
        if (s := choosing.stream_of(possible, run, choice))
    }
    program = streaming.with_streams(program, streams)
    placement = place(program, choices, team, pad=team > 1 and not frugal)
    is_even = placement.bytes and placement.bytes % (2 * ALIGNMENT) == 0
    if 1 < team < WARP and is_even:  # an odd step puts neighbouring teams in other banks
        placement = replace(placement, bytes=placement.bytes + ALIGNMENT)
    return FusedPlan(program, architecture, team, max(team, WARP), choices, placement)


def _with_pool(program: Program, architecture: Architecture, team: int, frugal: bool) -> FusedPlan:
    """It leaves room on chip for a second block."""
    choices = {
        run: choosing.with_pool(run.call.spec, architecture, team, frugal) for run in _runs(program)
    }
    plan = FusedPlan(program, architecture, team, team, choices, Placement({}, 0))
    room = max(0, architecture.shared_bytes // 2 - plan.static_shared_bytes)
    return replace(plan, placement=place_with_pool(program, choices, team, room))


def shapes_of(plan: FusedPlan) -> list[FusedPlan]:
    """The same in each size of block that fits."""
    sizes = _BLOCK_SIZES if plan.team <= WARP else (plan.team,)
    return [shaped for threads in sizes if (shaped := replace(plan, threads=threads)).fits]


def _ranked(teams: Iterable[FusedPlan], traffic: int, batch: float) -> list[FusedPlan]:
    """Those that fit, each in its best block."""
    costs = {}
    for least in teams:
        if shapes := shapes_of(least):
            load = cost.load_of(least, least.program.steps)
            each = {plan: cost.cycles(plan, load, traffic, batch) for plan in shapes}
            best = min(each, key=each.__getitem__)
            costs[best] = each[best]
    return sorted(costs, key=costs.__getitem__)


def _may_be_staged(node: Node, architecture: Architecture) -> bool:
    return node.size * node.dtype.itemsize <= architecture.shared_bytes // 2


def _with_trays(plans: Iterable[FusedPlan], outputs: Sequence[Node]) -> list[FusedPlan]:
    """A loop that spills needs the cache that trays would take."""
    lone = (p for p in plans if p.team == 1 and p.fits and not cost.spills_in_a_loop(p))
    return [replace(p, trays=found) for p in lone if (found := trays.laid_out(p.program, outputs))]


def on_chip(
    outputs: Sequence[Node], architecture: Architecture, is_for_few: bool, has_trays: bool = False
) -> list[FusedPlan]:
    """For each team that fits, one that leaves its inputs where they lie, and perhaps one that
    stages those it reads again and a lean one. The most promising is first, but a spread one may
    lead them. Lone threads come with trays too, if the kernel `has_trays` to offer."""
    traffic, batch = cost.traffic(outputs), FEW if is_for_few else math.inf
    for frugal in False, True:
        programs = [plain := lower(outputs, frugal)]
        if staged := frozenset(n for n in plain.reread if _may_be_staged(n, architecture)):
            programs.append(lower(outputs, frugal, staged))
        if not frugal and (held := peak_bytes(plain)) > _CROWDED_BYTES:
            lean = replace(lower(outputs, frugal=True), is_lean=True)
            programs += [lean] * (peak_bytes(lean) <= _LEAN_SHARE * held)
        teams = [_for_team(p, architecture, team, frugal) for p in programs for team in TEAMS]
        twice = {plan.team for plan in teams if plan.program.writes_twice}
        teams += [_for_team(plain, architecture, team, frugal, may_stream=False) for team in twice]
        teams += _with_trays(teams, outputs) if has_trays else []
        if found := _ranked(teams, traffic, batch):
            wide = (p for p in found if p.team == spreading.TEAM and not p.program.staged)
            return [*filter(None, map(spreading.spread, wide)), *found]
    return []


def pooled(outputs: Sequence[Node], architecture: Architecture) -> list[FusedPlan]:
    """The same for values that do not fit. Problems so large come in small batches."""
    program, traffic = lower(outputs, frugal=False), cost.traffic(outputs)
    for frugal in False, True:
        teams = (_with_pool(program, architecture, team, frugal) for team in _POOLED_TEAMS)
        if found := _ranked(teams, traffic, FEW):
            return found
    raise ValueError(
        f"the routines in one loop need more than {MAX_STATIC_SHARED} bytes of shared memory of "
        "their own. Call routines of fewer kinds and sizes in it."
    )


def smallest(outputs: Sequence[Node], architecture: Architecture, team: int) -> FusedPlan:
    """The one on chip that needs the least memory, whether or not it fits."""
    return _for_team(lower(outputs, frugal=True), architecture, team, frugal=True)


def on_host(outputs: Sequence[Node], architecture: Architecture) -> FusedPlan:
    """For a plain loop on a CPU. Values lie on a thread's stack, and large ones in a pool."""
    program = lower(outputs, frugal=False)
    choices = {run: choosing.on_host(run.call.spec, architecture) for run in _runs(program)}
    placement = place_with_pool(program, choices, 1, architecture.shared_bytes)
    threads = 1 if placement.pool_bytes else WARP
    return FusedPlan(program, architecture, 1, threads, choices, placement, is_host=True)
