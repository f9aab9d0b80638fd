"""Schedules for sterf and steqr (templates/eigen/ql.cuh and graded.cuh)."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div, total
from . import tridiagonal_eigen as band
from .general import reduction_bytes
from .hermitian_eigen import SQUEEZABLE, held_lengths
from .register_caps import THREE_WARPS, squeezed
from .scattering import scattering

RESTART = 12  # instructions that each rotation spends on noticing a split
LEAST_LONG_TEAM = 8  # a smaller one loses to the next if over a quarter of its rows overflow


def _serial(request: PlanRequest) -> Schedule:
    """The general form for one thread, whose own estimate cannot see that only here do the lanes of
    a warp follow different recurrences."""
    n = request.spec.m
    rows = n * request.spec.has_vectors
    sweeps = band.iteration(request, 1, rows, 4 + 8 * rows)
    # Unless they are staged, each of a lane's accesses moves a whole sector.
    waits = Effort(0, 0, 40 * n * n * (1 + rows), rereads=32 * n * n * (1 + rows))
    return Schedule(
        name="serial",
        parameters=(),
        tag="{detail}General",
        header="eigen/ql.cuh",
        team=1,
        registers=32 + 12 * request.words,
        effort=total(sweeps, waits),
    )


def _iteration(request: PlanRequest, team: int, rows: int, exchanges: float) -> Effort:
    n = request.spec.m
    grading = band.real_effort(request, RESTART * band.ROTATIONS * n * n + 30 * n, 6 * n, 100 * n)
    return total(band.iteration(request, team, rows, exchanges), grading)


def _in_registers(request: PlanRequest) -> Iterator[Schedule]:
    spec, n, real_words = request.spec, request.spec.m, band.real_words(request)
    if (held := n * n * request.words + 3 * n * real_words) <= band.MAX_HELD_REGISTERS:
        for alone in band.by_one_thread(request, held, _iteration(request, 1, n, 0)):
            tag = alone.tag.replace("EigenThread", "GradedThread")
            yield replace(alone, tag=tag, header="eigen/graded.cuh")
    if n > band.MAX_ROWS_ORDER:
        return
    for team in band.teams(request):
        rows = ceil_div(n, team)
        for held in held_lengths(request, team):
            if team < LEAST_LONG_TEAM and 4 * held < 3 * n:
                continue
            overflow = max(1, (n - held) * rows * team) * spec.dtype.itemsize
            scratch = band.band_bytes(request) + (n + 1) * (spec.real_dtype.itemsize + 4) + overflow
            conflicts = 1 if team >= WARP else 2  # teams that share a warp meet in the banks
            exchanges = 1.5 + 2 * rows * conflicts * (1 - held / n) ** 2
            schedule = Schedule(
                name="band" if held == n else "long_band",
                parameters=(("team", team), ("held", held)),
                tag=f"{{detail}}GradedBand<{held}>",
                header="eigen/graded.cuh",
                team=team,
                registers=28 + 12 * real_words + rows * held * request.words,
                effort=total(
                    _iteration(request, team, rows, exchanges),
                    scattering(request, (team, 1), n * n),
                ),
                patches=((min(team, WARP), 1),) * 3,
                static_shared=scratch + 16 + reduction_bytes(request, team),
            )
            yield schedule
            if team > WARP and THREE_WARPS < schedule.registers <= THREE_WARPS + SQUEEZABLE:
                yield from squeezed(request, schedule, THREE_WARPS, THREE_WARPS, SQUEEZABLE)


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    if request.spec.has_vectors:
        yield from _in_registers(request)
    yield _serial(request)
