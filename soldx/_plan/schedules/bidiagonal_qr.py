"""Schedules for the QR iteration and dqds on a bidiagonal matrix (templates/svd)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._architectures import WARP
from ..._routines.svd import rotated_rows
from ..model import Schedule, Setting, Work, ceil_div, round_up
from .general import reduction_bytes, swizzled
from .tile import MAX_TILE_REGISTERS, POWERS
from .tridiagonal_eigen import real_words

MAX_UNROLLED_ORDER = 12  # the text has a sweep for each length
MAX_LOG_BYTES = 40_000  # a longer log would leave room for few resident blocks
STEP, SHIFT = 48, 60  # instructions for a step of a sweep, and for its start
MAX_DQDS_REGISTERS = 192  # for the two diagonals


def real_share(setting: Setting) -> float:
    """Work counts operations on elements, and the iteration itself is real."""
    return 0.25 if setting.spec.is_complex else 1


def _step_latency(setting: Setting) -> int:
    return 150 if setting.spec.precision == "f32" else 280


def _sweeps_and_steps(setting: Setting, problems: int) -> tuple[float, float]:
    """Problems that share a warp wait for the slowest of them."""
    order = min(setting.spec.m, setting.spec.n)
    sweeps = (order - 1) * ((1.7 if setting.spec.precision == "f32" else 2.1) + 0.01 * problems)
    return sweeps, sweeps * (order + 1) / 2


def by_dqds(setting: Setting) -> Schedule | None:
    """For values alone, if the diagonals fit in a thread's registers."""
    spec = setting.spec
    order, words = min(spec.m, spec.n), real_words(setting)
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
        work=Work(
            (steps * step + sweeps * 40 + order * 20) * real_share(setting),
            4 * order * real_share(setting),
            (steps + 3 * sweeps) * _step_latency(setting) / 3,
        ),
    )


def in_registers(setting: Setting, order: int, held: int) -> Iterator[Schedule]:
    """For factors that have `held` elements."""
    rows = sum(rotated_rows(setting.spec))
    registers = held * setting.words + order * setting.spec.real_dtype.itemsize // 2
    if order > MAX_UNROLLED_ORDER or registers > MAX_TILE_REGISTERS:
        return
    sweeps = 1.2 * _sweeps_and_steps(setting, WARP)[0]  # and they wait at every value
    steps = sweeps * order / 2
    work = Work(
        (steps * (STEP - 8) + sweeps * SHIFT) * real_share(setting) + 4.5 * steps * rows,
        held + 2 * order,
        steps * _step_latency(setting),
    )
    dqds = by_dqds(setting)
    yield Schedule(
        name="registers",
        parameters=(),
        tag="{detail}SvdInRegisters",
        header="svd/registers.cuh",
        team=1,
        registers=36 + registers + (registers if dqds else 0),
        work=dqds.work if dqds else work,
    )


@dataclass(frozen=True)
class Log:
    """The planner's twin of LoggedSweeps and RotationLog."""

    setting: Setting
    team: int
    sweeps: int

    @property
    def order(self) -> int:
        return min(self.setting.spec.m, self.setting.spec.n)

    @property
    def rows(self) -> int:
        wanted = ceil_div(max(rotated_rows(self.setting.spec)), self.team)
        return ceil_div(wanted, ceil_div(wanted, 4 if self.setting.words < 4 else 2))

    @property
    def chunk(self) -> int:
        return 4 if self.sweeps > 2 else 2

    @property
    def tag(self) -> str:
        return f"{{detail}}LoggedSweeps<{self.sweeps}, {self.rows}>"

    @property
    def bytes(self) -> int:
        times = self.order + self.sweeps + self.chunk
        return 4 * times * self.sweeps * self.setting.spec.real_dtype.itemsize + 16

    @property
    def registers(self) -> int:
        return 48 + (self.rows * (self.sweeps + 1 + self.chunk) + 8) * self.setting.words

    @property
    def work(self) -> Work:
        sweeps, steps = _sweeps_and_steps(self.setting, max(1, WARP // self.team))
        all_rows = rotated_rows(self.setting.spec)
        turns = sum(ceil_div(rows, self.rows * self.team) for rows in all_rows)
        passes = sweeps / self.sweeps + 1
        times = passes * turns * (self.order / 2 + 1.5 * self.sweeps + self.chunk / 2)
        leading = (steps * STEP + sweeps * SHIFT) * real_share(self.setting)
        return Work(
            leading / ceil_div(self.team, WARP) + times * (self.rows * (4 * self.sweeps + 1) + 4),
            times * (2 * self.rows + self.sweeps / 2) + 6 * steps / ceil_div(self.team, WARP),
            (steps + 2 * sweeps) * _step_latency(self.setting) + passes * turns * 200,
            rereads=passes * self.order * sum(all_rows),
        )


def sweeps_to_log(setting: Setting) -> int:
    """More sweeps save passes over the factors, but each makes every pass a step longer."""
    order = min(setting.spec.m, setting.spec.n)
    steps = (8, 48) if setting.embedded else (8, 24, 80)
    sweeps = 1 << sum(order >= step for step in steps)
    while sweeps > 1 and Log(setting, WARP, sweeps).bytes > MAX_LOG_BYTES:
        sweeps //= 2
    return sweeps


def _logged(setting: Setting) -> Iterator[Schedule]:
    spec = setting.spec
    for team in sorted({*POWERS, *setting.team_sizes}):
        if 1 < team < 2 * max(rotated_rows(spec)):
            # A shorter log needs less shared memory.
            for log in (Log(setting, team, n) for n in sorted({1, sweeps_to_log(setting)})):
                storage = log.bytes + round_up(2 * spec.m * spec.real_dtype.itemsize, 16)
                yield Schedule(
                    name="logged",
                    parameters=(("sweeps", log.sweeps), ("team", team)),
                    tag=log.tag,
                    header="svd/logged.cuh",
                    team=team,
                    registers=log.registers,
                    work=log.work,
                    static_shared=storage + reduction_bytes(setting, team),
                )


def serial_work(setting: Setting, problems: int) -> Work:
    """Of the iteration for values alone, with this many problems in a warp."""
    sweeps, steps = _sweeps_and_steps(setting, problems)
    return Work(
        (steps * (STEP + 4) + sweeps * SHIFT) * real_share(setting),
        steps * (4 + problems / 4) * real_share(setting),
        steps * (_step_latency(setting) + 20),
    )


def _in_place(setting: Setting) -> Schedule:
    """The general form for one thread, which is much cheaper than its flops suggest."""
    work = serial_work(setting, WARP)
    return Schedule(
        name="serial",
        parameters=(),
        tag=swizzled(setting, "{detail}General"),
        header="svd/bidiagonal.cuh",
        team=1,
        registers=40 + 8 * setting.words,
        work=replace(work, rereads=3 * work.exchanges),  # each lane has a sector to itself
    )


def schedules(setting: Setting) -> Iterator[Schedule]:
    spec = setting.spec
    if dqds := by_dqds(setting):
        yield dqds
    else:
        yield from in_registers(setting, spec.m, spec.m * sum(rotated_rows(spec)))
    yield from _logged(setting) if spec.has_vectors else [_in_place(setting)]
