"""For routines that pass over their data once or twice, where memory decides the speed.

They run their general form, which allows teams smaller than a warp as well.
"""

from collections.abc import Callable, Iterator

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div
from .general import reduction_bytes
from .tile import POWERS


def teams_for(
    request: PlanRequest, tasks: int, patch: Callable[[int], tuple[int, int]]
) -> Iterator[Schedule]:
    """Threads share `tasks` equal parts of the main operand, and `patch` says where lanes lie."""
    main, spec = request.main, request.spec
    per_task = max(main.elements, spec.routine.flops(spec) / 2) / max(1, tasks)
    for team in sorted({*POWERS[1:], *request.team_sizes}):
        if team < 2 * tasks:
            rounds, lanes = ceil_div(tasks, team) * per_task, min(team, WARP)
            yield Schedule(
                name="one_pass",
                parameters=(("team", team),),
                tag="{detail}General",
                header="core/loops.cuh",
                team=team,
                registers=40,
                effort=Effort(4 * rounds + 80, rounds + 5, 30 * rounds + 300),
                patches=tuple(patch(lanes) if a is main else (1, 1) for a in spec.arguments),
                static_shared=reduction_bytes(request, team),
            )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    """Neighbouring lanes take neighbouring elements."""
    by_rows = request.seen_by_rows(request.main)
    return teams_for(request, request.main.elements, lambda n: (1, n) if by_rows else (n, 1))
