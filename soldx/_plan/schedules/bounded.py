"""An active-set method with a column in each lane (templates/bounded/columns.cuh)."""

from collections.abc import Iterator

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule

_MAX_HELD_REGISTERS = 200


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    m, n = request.spec.m, request.spec.n
    held = 3 * m * request.words  # a column, b and a reflector
    if n > WARP or held > _MAX_HELD_REGISTERS:
        return
    rounds = max(1, (n - 1).bit_length())  # of shuffles, in a reduction
    reductions = rounds * (4 + min(m, n) / 2)
    step = Effort(10 * m + 100, 1.5 * m + reductions, 15 * m + 30 * reductions + 300)
    yield Schedule(
        name="columns",
        parameters=(("team", 1 << rounds),),
        tag="{detail}LaneColumns",
        header="bounded/columns.cuh",
        team=1 << rounds,
        registers=30 + held + 12 * request.words,
        effort=step.times(min(m, n)),
        patches=((1, 1 << rounds),),
    )
