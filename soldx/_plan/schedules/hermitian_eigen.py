"""Schedules for heev (templates/eigen/thread.cuh, rows.cuh and tile.cuh)."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..._routines.workspace import ROOM_ALIGNMENT, Region, Workspace
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up, total
from . import tridiagonal_eigen as band
from . import tridiagonalisation
from .general import reduction_bytes
from .register_caps import THREE_WARPS, squeezed

MAX_THREAD_REGISTERS = 288  # for a whole problem, which is never all held at once
MAX_ROW_REGISTERS = 400  # what exceeds the registers lies in `work`
PARTLY_HELD_REGISTERS = (128, 148, 168)
MAX_LONG_COMPLEX_ROWS = 3  # for each lane
SQUEEZABLE = 24  # registers that a cap takes from the estimate, at the price of a few spills


def _by_one_thread(request: PlanRequest) -> Iterator[Schedule]:
    spec, n = request.spec, request.spec.m
    elements = n * n + n if spec.has_vectors else n * (n + 1) // 2 + n
    # Without vectors, the diagonals take the place of columns that are finished.
    held = elements * request.words + n * band.real_words(request) * spec.has_vectors
    most = (
        band.MAX_HELD_REGISTERS if spec.has_vectors and request.embedded else MAX_THREAD_REGISTERS
    )
    if held <= most:
        reduction = Effort(2 * n**3 / 3 * (1 + spec.has_vectors) + 3 * n * n + 25 * n, 0, 150 * n)
        effort = total(reduction, band.iteration(request, 1, n * spec.has_vectors, 0))
        holds_results = spec.has_vectors and request.embedded and spec.execution == "thread"
        for schedule in band.by_one_thread(request, held, effort):
            tag = schedule.tag.replace(">", ", true>") if holds_results else schedule.tag
            yield replace(schedule, tag=tag, workspace=Workspace(()), spares_inputs=True)


def reduction(request: PlanRequest, team: int, rows: int) -> Effort:
    spec, n = request.spec, request.spec.m
    phases = 4 if rows * n * (1 + spec.is_complex) > 128 else 8  # as phase_length in eigen/rows.cuh
    width = n * (phases + 1) / (2 * phases)  # the mean over them
    products = width * (3 * (2 * rows + 1) / 3 + 2 * rows * spec.has_vectors)
    loads = width * (3 + 2 * spec.has_vectors) / 4
    shuffles = 2 * (min(team, WARP).bit_length() - 1)
    waits = 250 + 30 * shuffles + 200 * (team > WARP) + 150 * spec.has_vectors
    return total(
        Effort(n * (products + 10 * rows), n * (loads + 3 * rows), 0),
        band.real_effort(request, n * (45 + 15 * rows), n * shuffles, n * waits),
    )


def scratch_bytes(request: PlanRequest, team: int, held: int) -> int:
    """A RowScratch, room to align it, and the overflow. An odd count of 16 bytes keeps the teams of
    a warp in different banks."""
    n, itemsize = request.spec.m, request.spec.dtype.itemsize
    scratch = 3 * round_up(n * itemsize, 16) + round_up(band.band_bytes(request), 16)
    overflow = (n - held) * round_up(n, team) * itemsize
    return (ceil_div(scratch + ROOM_ALIGNMENT + overflow, 16) | 1) * 16


def row_registers(request: PlanRequest, team: int, held: int) -> int:
    return 28 + (ceil_div(request.spec.m, team) * (held + 2) + 12) * request.words


def _by_rows(request: PlanRequest, team: int, held: int, bisects: bool) -> Schedule:
    spec, n = request.spec, request.spec.m
    rows = ceil_div(n, team)
    room = Region("room", "room", scratch_bytes(request, team, held) - ROOM_ALIGNMENT)
    turned = rows * spec.has_vectors
    conflicts = 1 if team >= WARP else 2  # teams that share a warp meet in the banks
    in_memory = (1 - held / n) ** 2 * conflicts
    overflowing = Effort(0, 3 * (n - held) * (rows * (n - held) / 2 + turned * n) * conflicts, 0)
    ending = (
        band.bisection(request, team)
        if bisects
        else band.iteration(request, team, turned, 1.5 + 2 * turned * in_memory)
    )
    return Schedule(
        name="rows_bisection" if bisects else "rows" if held == n else "long_rows",
        parameters=(("team", team), ("held", held)),
        tag=f"{{detail}}EigenRows<{held}, {str(bisects).lower()}>",
        header="eigen/rows.cuh",
        team=team,
        registers=row_registers(request, team, held),
        effort=total(reduction(request, team, rows), overflowing, ending),
        static_shared=reduction_bytes(request, team),
        workspace=Workspace((room,)),
        spares_inputs=True,
    )


def _gains_by_overflow(request: PlanRequest, team: int) -> bool:
    """With vectors every warp repeats the recurrence, so a smaller team is worth some overflow.
    Complex entries cost more there, and repay it only in teams that share a warp."""
    spec = request.spec
    if not spec.has_vectors or request.embedded:
        return False
    return not spec.is_complex or (team < WARP and spec.m <= MAX_LONG_COMPLEX_ROWS * team)


def held_lengths(request: PlanRequest, team: int) -> Iterator[int]:
    """How much of each row may be in registers."""
    n = request.spec.m
    per_column = ceil_div(n, team) * request.words
    if n * per_column <= band.MAX_HELD_REGISTERS - 16 * (request.words > 1):
        yield n
    may_overflow = team >= n > WARP or _gains_by_overflow(request, team)
    if may_overflow and PARTLY_HELD_REGISTERS[-1] < n * per_column <= MAX_ROW_REGISTERS:
        yield from (registers // per_column for registers in PARTLY_HELD_REGISTERS)


def _with_and_without_cap(request: PlanRequest, schedule: Schedule) -> Iterator[Schedule]:
    """Left alone, the compiler loads wide entries far ahead, into every register there is."""
    yield schedule
    is_near = abs(schedule.registers - THREE_WARPS) <= SQUEEZABLE
    is_tight = schedule.name == "long_rows" and schedule.team <= WARP
    gains = request.words > 1 or request.spec.has_vectors
    if is_near and gains and not is_tight:  # a third warp hides the others' recurrences
        yield from squeezed(request, schedule, THREE_WARPS, THREE_WARPS, SQUEEZABLE)


def for_teams(request: PlanRequest, teams: Iterable[int]) -> Iterator[Schedule]:
    """One thread, and those of the given sizes."""
    spec = request.spec
    yield from _by_one_thread(request)
    if spec.m > band.MAX_ROWS_ORDER:
        return
    for team in teams:
        for held in held_lengths(request, team):
            yield from _with_and_without_cap(request, _by_rows(request, team, held, bisects=False))
            if not spec.has_vectors and spec.m > 8:
                yield from _with_and_without_cap(
                    request, _by_rows(request, team, held, bisects=True)
                )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    uneven = [team for team in request.uneven_teams if team < spec.m and spec.has_vectors]
    yield from for_teams(request, band.teams(request) + uneven)
    if not spec.has_vectors:
        yield from tridiagonalisation.schedules(request, bisects=True)
