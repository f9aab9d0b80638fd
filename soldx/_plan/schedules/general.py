"""The textbook form of a routine, in place in memory (core/loops.cuh)."""

import math
from collections.abc import Iterator

from ..._architectures import WARP
from ..._routines.workspace import Region, Workspace
from ..model import Schedule, Setting, Work, ceil_div
from ..staging import BANK_BYTES


def reduction_bytes(setting: Setting, team: int) -> int:
    """Static shared memory for Team::reduce on a few types, which one warp does without."""
    return 0 if team <= WARP else 3 * ceil_div(team, WARP) * max(16, setting.spec.dtype.itemsize)


def swizzled(setting: Setting, tag: str) -> str:
    """The tag of a lone thread's iteration in place, with core/swizzled.cuh where that helps.
    Only `execute` has diagonals that the planner cannot pad."""
    period = math.gcd(setting.spec.m, BANK_BYTES // setting.spec.real_dtype.itemsize)
    return (
        f"{{detail}}SwizzledDiagonal<{period}, {tag}>" if setting.embedded and period > 2 else tag
    )


def diagonals_workspace(setting: Setting, room: int = 0) -> Workspace:
    """What core/diagonals.cuh describes, and perhaps `room` bytes for the reduction."""
    n = min(setting.spec.m, setting.spec.n)
    regions = Region("d", "real", n), Region("e", "real", n - 1), Region("back", "real", 1)
    return Workspace(regions + (Region("room", "room", room),) * bool(room), is_odd=True)


def schedules(setting: Setting) -> Iterator[Schedule]:
    spec = setting.spec
    products, steps = spec.routine.flops(spec) / 2 + setting.main.elements, min(spec.m, spec.n)
    for team in 1, *setting.team_sizes:
        rounds = products / team + 2 * steps
        # Lone threads in a warp each touch their own cache line.
        exchanges = rounds * (12 if team == 1 else 3)
        yield Schedule(
            name="general",
            parameters=(("team", team),),
            tag="{detail}General",
            header="core/loops.cuh",
            team=team,
            registers=40,
            work=Work(6 * rounds + 40 * steps, exchanges, 60 * rounds + 300 * steps, products),
            static_shared=reduction_bytes(setting, team),
        )
