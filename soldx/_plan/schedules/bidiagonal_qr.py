"""Schedules for the QR iteration and dqds on a bidiagonal matrix (templates/svd)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._architectures import WARP
from ..._routines.svd import rotated_rows
from ..estimate import SECTOR
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up
from .general import reduction_bytes, swizzled
from .scattering import scattering
from .tile import MAX_TILE_REGISTERS, POWERS, with_fetching
from .tridiagonal_eigen import real_words

MAX_UNROLLED_ORDER = 12  # the text has a sweep for each length
MAX_LOG_BYTES = 40_000  # a longer log would leave room for few resident blocks
STEP, SHIFT = 48, 60  # instructions for a step of a sweep, and for its start
# How much longer than its count a pass over factors in global memory takes on an H100, if a team's
# access covers two sectors. A narrower one takes longer still.
REPLAY_STALLS = 1.5
MAX_DQDS_REGISTERS = 192  # for the two diagonals


def real_share(request: PlanRequest) -> float:
    """Effort counts operations on elements, and the iteration itself is real."""
    return 0.25 if request.spec.is_complex else 1


def _step_latency(request: PlanRequest) -> int:
    return 150 if request.spec.precision == "f32" else 280


def _sweeps_and_steps(request: PlanRequest, problems: int) -> tuple[float, float]:
    """Problems that share a warp wait for the slowest of them."""
    order = min(request.spec.m, request.spec.n)
    sweeps = (order - 1) * ((1.7 if request.spec.precision == "f32" else 2.1) + 0.01 * problems)
    return sweeps, sweeps * (order + 1) / 2


def by_dqds(request: PlanRequest) -> Schedule | None:
    """For values alone, if the diagonals fit in a thread's registers."""
    spec = request.spec
    order, words = min(spec.m, spec.n), real_words(request)
    if spec.has_vectors or order < 3 or 2 * order * words > MAX_DQDS_REGISTERS:
        return None
    sweeps = (order - 2) * (3.3 if words == 1 else 4.1)
    steps, step = sweeps * (order + 2) / 2, 15 if words == 1 else 17
    return Schedule(
        name="dqds",
        parameters=(),
        tag="{detail}DqdsFirst",
        header="svd/values.cuh",
        team=1,
        registers=24 + (2 * order + 12) * words,
        effort=Effort(
            (steps * step + sweeps * 40 + order * 20) * real_share(request),
            4 * order * real_share(request),
            (steps + 3 * sweeps) * _step_latency(request) / 3,
        ),
    )


def in_registers(request: PlanRequest, order: int, held: int) -> Iterator[Schedule]:
    """For factors that have `held` elements."""
    rows = sum(rotated_rows(request.spec))
    registers = held * request.words + order * request.spec.real_dtype.itemsize // 2
    if order > MAX_UNROLLED_ORDER or registers > MAX_TILE_REGISTERS:
        return
    sweeps = 1.2 * _sweeps_and_steps(request, WARP)[0]  # and they wait at every value
    steps = sweeps * order / 2
    effort = Effort(
        (steps * (STEP - 8) + sweeps * SHIFT) * real_share(request) + 4.5 * steps * rows,
        held + 2 * order,
        steps * _step_latency(request),
    )
    dqds = by_dqds(request)
    yield Schedule(
        name="registers",
        parameters=(),
        tag="{detail}SvdInRegisters",
        header="svd/registers.cuh",
        team=1,
        registers=36 + registers + (registers if dqds else 0),
        effort=dqds.effort if dqds else effort,
    )


@dataclass(frozen=True)
class Log:
    """The planner's twin of LoggedSweeps and RotationLog."""

    request: PlanRequest
    team: int
    sweeps: int

    @property
    def order(self) -> int:
        return min(self.request.spec.m, self.request.spec.n)

    @property
    def rows(self) -> int:
        wanted = ceil_div(max(rotated_rows(self.request.spec)), self.team)
        return ceil_div(wanted, ceil_div(wanted, 4 if self.request.words < 4 else 2))

    @property
    def chunk(self) -> int:
        return 4 if self.sweeps > 2 else 2

    @property
    def tag(self) -> str:
        return f"{{detail}}LoggedSweeps<{self.sweeps}, {self.rows}>"

    @property
    def bytes(self) -> int:
        times = self.order + self.sweeps + self.chunk
        return 4 * times * self.sweeps * self.request.spec.real_dtype.itemsize + 16

    @property
    def registers(self) -> int:
        return 48 + (self.rows * (self.sweeps + 1 + self.chunk) + 8) * self.request.words

    @property
    def effort(self) -> Effort:
        sweeps, steps = _sweeps_and_steps(self.request, max(1, WARP // self.team))
        all_rows = rotated_rows(self.request.spec)
        turns = sum(ceil_div(rows, self.rows * self.team) for rows in all_rows)
        passes = sweeps / self.sweeps + 1
        times = passes * turns * (self.order / 2 + 1.5 * self.sweeps + self.chunk / 2)
        leading = (steps * STEP + sweeps * SHIFT) * real_share(self.request)
        return Effort(
            leading / ceil_div(self.team, WARP) + times * (self.rows * (4 * self.sweeps + 1) + 4),
            times * (2 * self.rows + self.sweeps / 2) + 6 * steps / ceil_div(self.team, WARP),
            (steps + 2 * sweeps) * _step_latency(self.request) + passes * turns * 200,
            rereads=passes * self.order * sum(all_rows),
        )


def sweeps_to_log(request: PlanRequest) -> int:
    """More sweeps save passes over the factors, but each makes every pass a step longer."""
    order = min(request.spec.m, request.spec.n)
    steps = (8, 48) if request.embedded else (8, 24, 80)
    sweeps = 1 << sum(order >= step for step in steps)
    while sweeps > 1 and Log(request, WARP, sweeps).bytes > MAX_LOG_BYTES:
        sweeps //= 2
    return sweeps


def _logged(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    for team in sorted({*POWERS, *request.team_sizes}):
        if 1 < team < 2 * max(rotated_rows(spec)):
            # A shorter log needs less shared memory.
            for log in (Log(request, team, n) for n in sorted({1, sweeps_to_log(request)})):
                storage = log.bytes + round_up(2 * spec.m * spec.real_dtype.itemsize, 16)
                narrowness = max(1, 2 * SECTOR / (team * spec.dtype.itemsize))
                yield Schedule(
                    name="logged",
                    parameters=(("sweeps", log.sweeps), ("team", team)),
                    tag=log.tag,
                    header="svd/logged.cuh",
                    team=team,
                    registers=log.registers,
                    effort=log.effort.times(REPLAY_STALLS * narrowness**0.5),
                    static_shared=storage + reduction_bytes(request, team),
                )


def _held(request: PlanRequest) -> Iterator[Schedule]:
    spec, n = request.spec, request.spec.m
    for team in POWERS if n > 1 else ():
        rows = sum(ceil_div(rows, team) for rows in rotated_rows(spec))
        if team >= 2 * max(rotated_rows(spec)) or rows * n * request.words > MAX_TILE_REGISTERS:
            continue
        sweeps, steps = _sweeps_and_steps(request, WARP // team)
        leading = (steps * (STEP + 6) + sweeps * 2 * SHIFT + 4 * n * n) * real_share(request)
        yield Schedule(
            name="held",
            parameters=(("team", team),),
            tag="{detail}HeldFactors",
            header="svd/held.cuh",
            team=team,
            registers=36 + 16 * real_words(request) + rows * n * request.words,
            effort=Effort(
                leading + 4 * steps * rows,
                8 * steps * real_share(request),
                (steps + 2 * sweeps) * _step_latency(request),
                scattering(request, (1, 1), rows * team * n).rereads,
            ),
            static_shared=(6 * n + 4) * spec.real_dtype.itemsize * (team > 1),
        )


def serial_effort(request: PlanRequest, problems: int) -> Effort:
    """Of the iteration for values alone, with this many problems in a warp."""
    sweeps, steps = _sweeps_and_steps(request, problems)
    return Effort(
        (steps * (STEP + 4) + sweeps * SHIFT) * real_share(request),
        steps * (4 + problems / 4) * real_share(request),
        steps * (_step_latency(request) + 20),
    )


def _in_place(request: PlanRequest) -> Schedule:
    """The general form for one thread, which is much cheaper than its flops suggest."""
    effort = serial_effort(request, WARP)
    return Schedule(
        name="serial",
        parameters=(),
        tag=swizzled(request, "{detail}General"),
        header="svd/bidiagonal.cuh",
        team=1,
        registers=40 + 8 * request.words,
        effort=replace(effort, rereads=3 * effort.exchanges),  # each lane has a sector to itself
    )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    if dqds := by_dqds(request):
        yield dqds
    else:
        rows = sum(rotated_rows(spec))
        text = spec.m**2 * (2 * STEP + 6 * rows * (1 + spec.is_complex))  # sweeps, and the sort
        for schedule in in_registers(request, spec.m, spec.m * rows):
            yield replace(schedule, effort=with_fetching(schedule.effort, text, 1))
    yield from (*_held(request), *_logged(request)) if spec.has_vectors else [_in_place(request)]
