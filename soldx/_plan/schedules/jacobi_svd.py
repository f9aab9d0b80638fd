"""Schedules for gesvd with vectors by one-sided Jacobi (templates/svd/jacobi.cuh)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ..._architectures import WARP
from ..model import Schedule, Setting, Work, ceil_div, total
from .general import reduction_bytes
from .tile import POWERS

ORDERS = range(3, 129)
MAX_TEAM = 256  # a larger one could not have all its registers
MAIL_BYTES, MAIL_BYTES_EMBEDDED = 20_000, 3_700  # of static shared memory
REGISTER_CAPS = 128, 168, 255  # with none, the compiler spills a little to reach a lower one
MAX_SWEEP_TEXT = 2400  # instructions; this bounds compile time, and suits the instruction cache
GRIDS_FOR_A_METHOD = 3
ROTATION, PROJECTION = 27, 16  # instructions that find one step
SEEDED_SWEEPS = 1.6  # times as many, where U has columns that A lacks
# Counted in the same way, a plain Jacobi with a column for each lane takes this share of its
# estimate on an H100, within 4 % at orders 8, 16 and 32 in both precisions.
MEASURED_SHARE = 0.82


@dataclass(frozen=True)
class _Columns:
    """The planner's twin of JacobiColumns."""

    setting: Setting
    rows: int
    cols: int
    p: int
    q: int
    carried: int = 0

    @property
    def group(self) -> int:
        return ceil_div(self.cols, 2 * self.q)

    @property
    def held(self) -> int:
        return self.cols if self.q == 1 else 2 * self.group

    @property
    def own_rows(self) -> int:
        return ceil_div(self.rows, self.p)

    @property
    def slot_rows(self) -> int:
        return self.own_rows + ceil_div(self.carried, self.p)

    @property
    def is_double(self) -> bool:
        return self.setting.spec.precision == "f64"

    @property
    def parts(self) -> int:
        """Reals in an element."""
        return 2 if self.setting.spec.is_complex else 1

    @property
    def team(self) -> int:
        return self.p * self.q

    @property
    def mail_depth(self) -> int:
        """The least that takes a group to another warp in as few rounds as there is room for."""
        if self.team <= WARP:
            return 0
        room = MAIL_BYTES_EMBEDDED if self.setting.embedded else MAIL_BYTES
        deepest = max(1, room // (self.team * self.setting.spec.dtype.itemsize))
        count = self.group * (self.slot_rows + 2)
        return max(ceil_div(count, ceil_div(count, deepest)), ceil_div(self.held, self.p))

    @property
    def registers(self) -> int:
        """The columns and their sizes, copies as they move, and a step for each pair at once."""
        columns = self.held * (self.slot_rows * self.parts + 2) * 5 // 4
        steps = self.group * (5 + 3 * self.parts)
        return 32 + (columns + steps) * (1 + self.is_double)

    @property
    def text(self) -> float:
        one = self._pair(ROTATION) * self.parts**2 * (1.35 if self.is_double else 1)
        return math.comb(self.held, 2) * one

    @property
    def sweeps(self) -> float:
        """For the slowest of a warp's Gaussian matrices."""
        in_warp = ceil_div(WARP, self.team)
        usual = 2 + math.log2(self.cols) + 0.7 * self.is_double + 0.17 * math.log2(in_warp)
        has_seeds = self.cols > min(self.setting.spec.m, self.setting.spec.n)
        return usual * (SEEDED_SWEEPS if has_seeds else 1)

    def _pair(self, finding: int) -> float:
        return self.own_rows + 2 * self.slot_rows + (finding + math.log2(self.p)) / self.parts**2

    def sweep(self, finding: int) -> Work:
        meetings = 2 * self.q - 1
        pairs = math.comb(self.held, 2) + (meetings - 1) * self.group**2
        moving = self.group * (self.slot_rows + 2) * (self.q > 1)
        selects = moving * (3 * math.log2(self.q) + 4)
        rescaling = self.held * (self.own_rows + self.slot_rows + 12)
        wait = (300 if self.is_double else 150) + 25 * math.log2(self.p)
        mailed = moving * (2 * self.team // WARP + 1) * (self.team > WARP)
        return Work(
            pairs * self._pair(finding) + (selects + rescaling) / self.parts,
            pairs * math.log2(self.p) + (meetings + 2) * moving + 2 * mailed,
            pairs / self.group * wait + 100 * mailed / max(1, self.mail_depth),
        )


def _work(columns: _Columns, recovers: bool) -> Work:
    order = min(columns.setting.spec.m, columns.setting.spec.n)
    ranked = columns.held * columns.q
    ends = 6 * columns.held * columns.slot_rows + 3 * ranked * columns.held / columns.parts**2
    phases = [(columns.sweeps, columns.sweep(ROTATION)), (1, Work(ends, ranked, 600))]
    if recovers:
        right = _Columns(columns.setting, order, order, columns.p, columns.q)
        row = Work(right.own_rows * right.held + 8, right.own_rows + right.held, 60, 2 * order)
        phases += [(columns.rows, row), (1, right.sweep(PROJECTION))]
    return total(*(work.times(count) for count, work in phases)).times(MEASURED_SHARE)


def _schedule(columns: _Columns, recovers: bool, workspace: int) -> Schedule:
    spec, p, q = columns.setting.spec, columns.p, columns.q
    takes_adjoint = spec.m == spec.n and spec.jobu == "no_vectors"
    patches = {"a": (q, p) if takes_adjoint else (p, q), "s": (q, 1), "u": (p, q), "vt": (q, p)}
    team, depth = columns.team, columns.mail_depth
    return Schedule(
        name="jacobi_recovered" if recovers else "jacobi",
        parameters=(("p", p), ("q", q)),
        tag=f"{{detail}}JacobiSvd<{p}, {q}, {str(recovers).lower()}, {depth}>",
        header="svd/jacobi.cuh",
        team=team,
        registers=columns.registers,
        work=_work(columns, recovers),
        patches=tuple(patches.get(argument.name, (1, 1)) for argument in spec.arguments),
        static_shared=depth * team * spec.dtype.itemsize + reduction_bytes(columns.setting, team),
        register_cap=next(cap for cap in REGISTER_CAPS if cap >= columns.registers),
        workspace=workspace,
    )


def _grids(setting: Setting, rows: int, cols: int, carried: int) -> Iterator[_Columns]:
    largest_team = MAX_TEAM if cols > WARP // 2 else WARP
    for p in POWERS:
        for q in (*POWERS, 2 * WARP):
            columns = _Columns(setting, rows, cols, p, q, carried)
            fits = columns.registers <= REGISTER_CAPS[-1] and columns.text <= MAX_SWEEP_TEXT
            if fits and columns.team <= largest_team and 2 * p <= rows and q < cols:
                yield columns


def _cost(schedule: Schedule) -> float:
    return schedule.work.issued * schedule.team


def schedules(setting: Setting) -> Iterator[Schedule]:
    spec = setting.spec
    order, rows = sorted((spec.m, spec.n))
    if not spec.has_vectors or order not in ORDERS:
        return
    left, right = (spec.jobu, spec.jobvt) if spec.m >= spec.n else (spec.jobvt, spec.jobu)
    cols = rows if left == "all_vectors" else order

    def best(recovers: bool = False, carried: int = 0, workspace: int = 0) -> list[Schedule]:
        found = (_schedule(c, recovers, workspace) for c in _grids(setting, rows, cols, carried))
        return sorted(found, key=_cost)[:GRIDS_FOR_A_METHOD]

    if right == "no_vectors" or (left == "no_vectors" and rows == order):
        yield from best()
        return
    # An odd length starts the teams of a warp in different banks.
    has_storage = left in ("all_vectors", "some_vectors")
    yield from best(recovers=True, workspace=0 if has_storage else rows * order | 1)
    if cols == order:
        yield from best(carried=order)
