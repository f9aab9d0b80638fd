"""The textbook form of a routine, in place in memory (core/loops.cuh)."""

import math
from collections.abc import Iterator

from ..._architectures import WARP
from ..._routines.workspace import Region, Workspace
from ..model import Effort, PlanRequest, Schedule, ceil_div
from ..staging import BANK_BYTES


def reduction_bytes(request: PlanRequest, team: int) -> int:
    """Static shared memory for Team::reduce on a few types, which one warp does without."""
    return 0 if team <= WARP else 3 * ceil_div(team, WARP) * max(16, request.spec.dtype.itemsize)


def swizzled(request: PlanRequest, tag: str) -> str:
    """The tag of a lone thread's iteration in place, with core/swizzled.cuh where that helps.
    Only `execute` has diagonals that the planner cannot pad."""
    period = math.gcd(request.spec.m, BANK_BYTES // request.spec.real_dtype.itemsize)
    return (
        f"{{detail}}SwizzledDiagonal<{period}, {tag}>" if request.embedded and period > 2 else tag
    )


def diagonals_workspace(request: PlanRequest, room: int = 0) -> Workspace:
    """What core/diagonals.cuh describes, and perhaps `room` bytes for the reduction."""
    n = min(request.spec.m, request.spec.n)
    regions = Region("d", "real", n), Region("e", "real", n - 1), Region("back", "real", 1)
    return Workspace(regions + (Region("room", "room", room),) * bool(room), is_odd=True)


def products_of(request: PlanRequest) -> float:
    return request.spec.routine.flops(request.spec) / 2 + request.main.elements


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    products, steps = products_of(request), min(spec.m, spec.n)
    own_header = spec.routine.any_size if spec.has_runtime_size else None
    for team in 1, *request.team_sizes:
        busy = min(team, spec.routine.parallelism(spec)) if spec.routine.parallelism else team
        rounds = products / busy + 2 * steps
        # Lone threads in a warp each touch their own cache line.
        exchanges = rounds * (12 if team == 1 else 3)
        effort = Effort(6 * rounds + 40 * steps, exchanges, 60 * rounds + 300 * steps, products)
        # A lone thread searches without exchanges or barriers.
        slowdown = spec.routine.search_slowdown ** (0.5 if team == 1 else 1)
        yield Schedule(
            name="general",
            parameters=(("team", team),),
            tag="{detail}AnySize" if own_header else "{detail}General",
            header=own_header or "core/loops.cuh",
            team=team,
            registers=40,
            effort=effort.times(slowdown),
            static_shared=reduction_bytes(request, team),
        )
