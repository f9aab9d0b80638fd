"""Schedules for gesvd with vectors by one-sided Jacobi (templates/svd/jacobi.cuh)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ..._architectures import WARP
from ..model import Schedule, Setting, Work, ceil_div
from .tile import POWERS

ORDERS = range(5, 65)  # below, one thread's QR iteration is as short
MAX_HELD_REGISTERS = 168
MAX_SWEEP_TEXT = 3000  # instructions; this bounds compile time, and suits the instruction cache
REGISTER_CAPS = 128, 168, 255  # with none, the compiler spills a little to reach a lower one
GRIDS_FOR_A_METHOD = 3
ROTATION, PROJECTION = 26, 16  # instructions that find one step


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
    def registers(self) -> int:
        real_words = self.setting.spec.real_dtype.itemsize // 4
        return self.held * (self.slot_rows * self.setting.words + 2 * real_words)

    @property
    def parts(self) -> int:
        """Real multiply-adds in one of the elements' own."""
        return 4 if self.setting.spec.is_complex else 1

    @property
    def pairs_in_text(self) -> int:
        return math.comb(self.held, 2)

    def pair(self, finding: int) -> float:
        """Multiply-adds on elements."""
        return self.own_rows + 2 * self.slot_rows + (finding + math.log2(self.p)) / self.parts

    def sweep(self, finding: int) -> Work:
        meetings = 2 * self.q - 1
        pairs = self.pairs_in_text + (meetings - 1) * self.group**2
        moving = self.group * (self.slot_rows + 2) * (self.q > 1)
        selects = moving * (3 * math.log2(self.q) + 4) / math.sqrt(self.parts)
        rescaling = self.held * (self.own_rows + self.slot_rows + 12) / math.sqrt(self.parts)
        rounds = pairs / self.group
        wait = 150 if self.setting.spec.precision == "f32" else 300
        return Work(
            pairs * self.pair(finding) + selects + rescaling,
            pairs * math.log2(self.p) + (meetings + 2) * moving,
            rounds * (wait + 25 * math.log2(self.p)),
        )


def _sweeps(columns: _Columns) -> float:
    """For the slowest of a warp's Gaussian matrices."""
    in_warp = WARP // (columns.p * columns.q)
    is_double = columns.setting.spec.precision == "f64"
    return 2 + math.log2(columns.cols) + 0.7 * is_double + 0.17 * math.log2(in_warp)


def _work(columns: _Columns, recovers: bool) -> Work:
    slots = columns.held * columns.slot_rows
    ranking = columns.held * columns.q
    parts = [
        (_sweeps(columns), columns.sweep(ROTATION)),
        (1, Work(6 * slots + 3 * ranking * columns.held / columns.parts, 2 * ranking, 600)),
    ]
    rereads = 0
    if recovers:
        spec = columns.setting.spec
        order = min(spec.m, spec.n)
        right = _Columns(columns.setting, order, order, columns.p, columns.q)
        product = Work(right.own_rows * right.held + 8, right.own_rows + right.held, 60)
        parts += [(columns.rows, product), (1, right.sweep(PROJECTION))]
        rereads = 2 * columns.rows * order
    return Work(
        sum(times * work.arithmetic for times, work in parts),
        sum(times * work.exchanges for times, work in parts),
        sum(times * work.latency for times, work in parts),
        rereads,
    )


def _schedule(columns: _Columns, name: str, workspace: int) -> Schedule:
    spec, p, q = columns.setting.spec, columns.p, columns.q
    recovers = name == "jacobi_recovered"
    registers = min(REGISTER_CAPS[-1], 32 + 3 * columns.registers // 2)
    is_turned = spec.m == spec.n and spec.jobu == "no_vectors"
    patches = {"a": (q, p) if is_turned else (p, q), "s": (q, 1), "u": (p, q), "vt": (q, p)}
    return Schedule(
        name=name,
        parameters=(("p", p), ("q", q)),
        tag=f"{{detail}}JacobiSvd<{p}, {q}, {str(recovers).lower()}>",
        header="svd/jacobi.cuh",
        team=p * q,
        registers=registers,
        register_cap=next((cap for cap in REGISTER_CAPS if cap >= registers), REGISTER_CAPS[-1]),
        work=_work(columns, recovers),
        patches=tuple(patches.get(argument.name, (1, 1)) for argument in spec.arguments),
        workspace=workspace,
    )


def _grids(setting: Setting, rows: int, cols: int, carried: int) -> Iterator[_Columns]:
    for p in POWERS:
        for q in POWERS:
            columns = _Columns(setting, rows, cols, p, q, carried)
            text = columns.pairs_in_text * columns.pair(ROTATION) * columns.parts
            is_suited = p * q <= WARP and 2 * p <= rows and q < cols
            if is_suited and columns.registers <= MAX_HELD_REGISTERS and text <= MAX_SWEEP_TEXT:
                yield columns


def _cost(schedule: Schedule) -> float:
    return (schedule.work.arithmetic + 2 * schedule.work.exchanges) * schedule.team


def schedules(setting: Setting) -> Iterator[Schedule]:
    spec = setting.spec
    order, rows = sorted((spec.m, spec.n))
    if not spec.has_vectors or order not in ORDERS:
        return
    left, right = (spec.jobu, spec.jobvt) if spec.m >= spec.n else (spec.jobvt, spec.jobu)
    cols = rows if left == "all_vectors" else order
    if right == "no_vectors" or (left == "no_vectors" and rows == order):
        methods = [("jacobi", 0, 0)]
    else:
        has_storage = left in ("all_vectors", "some_vectors")
        methods = [("jacobi_recovered", 0, 0 if has_storage else rows * order | 1)]
        methods += [("jacobi", order, 0)] * (cols == order)
    for name, carried, workspace in methods:
        grids = _grids(setting, rows, cols, carried)
        found = (_schedule(columns, name, workspace) for columns in grids)
        yield from sorted(found, key=_cost)[:GRIDS_FOR_A_METHOD]
