"""The textbook form of a routine, in place in memory (core/loops.cuh)."""

import math
from collections.abc import Iterator

from ..._architectures import WARP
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


def diagonals_workspace(setting: Setting, extra_bytes: int = 0) -> int:
    """Diagonals (core/diagonals.cuh) and what follows them. An odd count of elements keeps the
    threads of the second phase in different banks."""
    spec = setting.spec
    diagonals = 2 * min(spec.m, spec.n) * spec.real_dtype.itemsize
    return ceil_div(diagonals + extra_bytes, spec.dtype.itemsize) | 1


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
