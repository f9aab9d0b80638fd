"""Schedules for gesvd with vectors by one-sided Jacobi (templates/svd/jacobi.cuh)."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._architectures import WARP
from ..._routines.workspace import Region, Workspace
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up, total
from .general import reduction_bytes
from .register_caps import FOUR_WARPS, THREE_WARPS, TWO_WARPS, cap_for, squeezed
from .tile import POWERS

ORDERS = range(3, 129)
MAX_TEAM = 256  # a larger one could not have all its registers
MAIL_BYTES, MAIL_BYTES_EMBEDDED = 20_000, 3_700  # of static shared memory

MAX_SWEEP_TEXT = 2400  # instructions; this bounds compile time, and suits the instruction cache
GRIDS_FOR_A_KIND = 3
SPARE, SQUEEZABLE = 12, 32  # registers that a lower cap may take from the estimate
MAX_DEALT = 8  # steps of a round
ROTATION, PROJECTION = 27, 16  # instructions that find one step
SEEDED_SWEEPS = 1.6  # times as many, where U has columns that A lacks
# Counted in the same way, a plain Jacobi with a column for each lane takes this share of its
# estimate on an H100, within 4 % at orders 8, 16 and 32 in both precisions.
MEASURED_SHARE = 0.82
# Fitted on an H100: instructions of a meeting that run at full speed, and how many more double its
# time, for each column of the grid. Few columns mean few turns of the loop for each fetch of it.
SHORT_MEETING, DOUBLING_EXCESS = 330, 110


@dataclass(frozen=True)
class _Columns:
    """The planner's twin of JacobiColumns."""

    request: PlanRequest
    rows: int
    cols: int
    p: int
    q: int
    carried: int = 0
    deals: bool = False  # a round's steps to the lanes, where otherwise each lane finds them all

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
        return self.request.spec.precision == "f64"

    @property
    def parts(self) -> int:
        """Reals in an element."""
        return 2 if self.request.spec.is_complex else 1

    @property
    def team(self) -> int:
        """The smallest that has room for the grid."""
        lanes = self.p * self.q
        sizes = *POWERS, *self.request.uneven_teams, round_up(lanes, WARP)
        return min(size for size in sizes if size >= lanes and size % self.p == 0)

    @property
    def is_halved(self) -> bool:
        """Whether the groups meet by halves. Otherwise neighbours meet."""
        return self.q.bit_count() == 1

    @property
    def sizes_in_group(self) -> int:
        return 1 if self.deals else self.group

    @property
    def moving(self) -> int:
        """Values that a lane passes on between two meetings."""
        return (self.group * self.slot_rows + 2 * self.sizes_in_group) * (self.q > 1)

    @property
    def mail_depth(self) -> int:
        """The least that takes a group to another warp in as few rounds as there is room for."""
        if self.team <= WARP:
            return 0
        room = MAIL_BYTES_EMBEDDED if self.request.embedded else MAIL_BYTES
        deepest = max(1, room // (self.team * self.request.spec.dtype.itemsize))
        rounds = ceil_div(self.moving, deepest)
        return max(ceil_div(self.moving, rounds), ceil_div(self.held, self.p))

    @property
    def registers(self) -> int:
        """The columns and their sizes, copies as they move, and a step for each pair at once."""
        elements = self.held * self.slot_rows * self.parts
        if self.deals:
            return 32 + (elements + 10 + 3 * self.group * self.parts) * (1 + self.is_double)
        columns = (elements + 2 * self.held) * 5 // 4
        steps = self.group * (5 + 3 * self.parts)
        return 32 + (columns + steps) * (1 + self.is_double)

    @property
    def text(self) -> float:
        one = self._pair(ROTATION).arithmetic * self.parts**2 * (1.35 if self.is_double else 1)
        return math.comb(self.held, 2) * one

    @property
    def fetching(self) -> float:
        """The share by which a sweep's arithmetic grows while it waits for its own instructions."""
        if self.q == 1:  # its rivals are as long, and their estimates leave this out
            return 0
        pair, words = self._pair(ROTATION), self.request.words
        meeting = self.group**2 * (pair.arithmetic * self.parts**2 + pair.exchanges * words)
        excess = max(0, meeting + self.moving * words - SHORT_MEETING)
        sharing = self.q * math.sqrt(ceil_div(self.team, WARP))
        return min(1, excess / (DOUBLING_EXCESS * sharing)) / (1 + self.is_double)

    @property
    def sweeps(self) -> float:
        """For the slowest of a warp's Gaussian matrices."""
        in_warp = max(1, WARP // self.team)
        usual = 2 + math.log2(self.cols) + 0.7 * self.is_double + 0.17 * math.log2(in_warp)
        has_seeds = self.cols > min(self.request.spec.m, self.request.spec.n)
        return usual * (SEEDED_SWEEPS if has_seeds else 1)

    def _pair(self, finding: int) -> Effort:
        """Its share of a round."""
        summing, wait = math.log2(self.p), 300 if self.is_double else 150
        if self.deals:
            summing = (summing + self.group + 1) / self.group
            shared = Effort(finding / self.group + 2 * summing, summing + 2, 30)
        else:
            shared = Effort(finding + summing, summing, 0)
        return Effort(
            self.own_rows + 2 * self.slot_rows + shared.arithmetic / self.parts**2,
            shared.exchanges,
            (wait + 25 * math.log2(self.p) + shared.latency) / self.group,
        )

    def sweep(self, finding: int) -> Effort:
        meetings = 2 * self.q - self.is_halved
        pairs = math.comb(self.held, 2) + (meetings - 1) * self.group**2
        selects = self.moving * (3 * math.log2(self.q) + 4 if self.is_halved else self.q)
        rescaling = self.held * (self.own_rows + self.slot_rows + 12)
        crossings = 2 * self.team // WARP + 1 if self.is_halved else meetings + 2
        mailed = self.moving * crossings * (self.team > WARP)
        shuffled = self.moving * (meetings + 2) - mailed * (not self.is_halved)
        moves = Effort(
            (selects + rescaling) / self.parts,
            shuffled + 2 * mailed,
            100 * mailed / max(1, self.mail_depth),
        )
        effort = total(self._pair(finding).times(pairs), moves)
        return replace(effort, arithmetic=effort.arithmetic * (1 + self.fetching))


def _effort(columns: _Columns, recovers: bool) -> Effort:
    order = min(columns.request.spec.m, columns.request.spec.n)
    ranked = columns.held * columns.q
    ends = 6 * columns.held * columns.slot_rows + 3 * ranked * columns.held / columns.parts**2
    phases = [(columns.sweeps, columns.sweep(ROTATION)), (1, Effort(ends, ranked, 600))]
    if recovers:
        right = replace(columns, rows=order, cols=order, carried=0)
        row = Effort(right.own_rows * right.held + 8, right.own_rows + right.held, 60, 2 * order)
        phases += [(columns.rows, row), (1, right.sweep(PROJECTION))]
    return total(*(effort.times(count) for count, effort in phases)).times(MEASURED_SHARE)


def _schedule(columns: _Columns, recovers: bool, regions: tuple[Region, ...]) -> Schedule:
    spec, p, q = columns.request.spec, columns.p, columns.q
    takes_adjoint = spec.m == spec.n and spec.jobu == "no_vectors"
    patches = {"a": (q, p) if takes_adjoint else (p, q), "s": (q, 1), "u": (p, q), "vt": (q, p)}
    team, depth = columns.team, columns.mail_depth
    grid = f"{{detail}}JacobiGrid<{p}, {q}, {str(columns.deals).lower()}, {depth}>"
    return Schedule(
        name="jacobi_recovered" if recovers else "jacobi",
        parameters=(("p", p), ("q", q), *[("dealt", 1)] * columns.deals),
        tag=f"{{detail}}JacobiSvd<{grid}, {str(recovers).lower()}>",
        header="svd/jacobi.cuh",
        team=team,
        registers=columns.registers,
        effort=_effort(columns, recovers),
        patches=tuple(patches.get(argument.name, (1, 1)) for argument in spec.arguments),
        static_shared=depth * team * spec.dtype.itemsize + reduction_bytes(columns.request, team),
        register_cap=max(FOUR_WARPS, cap_for(columns.registers)),
        workspace=Workspace(regions, is_odd=bool(regions)),
        spares_inputs=True,
    )


def _grids(request: PlanRequest, rows: int, cols: int, carried: int) -> Iterator[_Columns]:
    largest_team = MAX_TEAM if cols > WARP // 2 else WARP
    most = TWO_WARPS + SQUEEZABLE * (not request.embedded and not request.spec.is_complex)
    narrowest = {ceil_div(cols, 2 * group) for group in range(1, MAX_DEALT + 1)}
    for p, q in itertools.product(POWERS, sorted({*POWERS, 2 * WARP, *narrowest})):
        if 2 * p > rows or q >= cols:
            continue
        repeated = _Columns(request, rows, cols, p, q, carried)
        can_deal = q > 1 and 1 < repeated.group <= min(p, MAX_DEALT)
        for columns in repeated, *[replace(repeated, deals=True)] * can_deal:
            # Complex columns that fill the registers of several warps spill, and compile slowly.
            spare = SPARE * (request.spec.is_complex and columns.team > WARP)
            fits = columns.registers <= most - spare and columns.text <= MAX_SWEEP_TEXT
            if fits and columns.team <= largest_team:
                yield columns


def _cost(schedule: Schedule) -> float:
    """What its warps issue for one problem."""
    return schedule.effort.issued * ceil_div(schedule.team, WARP) / max(1, WARP // schedule.team)


def _squeezed(request: PlanRequest, schedule: Schedule) -> Iterator[Schedule]:
    """Seeding takes the most registers, and is rare."""
    least = max(FOUR_WARPS, schedule.registers - SQUEEZABLE)
    return squeezed(request, schedule, least, min(schedule.registers - 1, THREE_WARPS), SPARE)


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    order, rows = sorted((spec.m, spec.n))
    if not spec.has_vectors or order not in ORDERS:
        return
    left, right = (spec.jobu, spec.jobvt) if spec.m >= spec.n else (spec.jobvt, spec.jobu)
    cols = rows if left == "all_vectors" else order

    def best(*regions: Region, recovers: bool = False, carried: int = 0) -> Iterator[Schedule]:
        of_kind = defaultdict(list)
        for columns in _grids(request, rows, cols, carried):
            kind = columns.deals, columns.is_halved, columns.registers > TWO_WARPS
            of_kind[kind].append(_schedule(columns, recovers, regions))
        for found in of_kind.values():
            for schedule in sorted(found, key=_cost)[:GRIDS_FOR_A_KIND]:
                yield schedule
                yield from _squeezed(request, schedule)

    if right == "no_vectors" or (left == "no_vectors" and rows == order):
        yield from best()
        return
    has_storage = left in ("all_vectors", "some_vectors")
    yield from best(*[Region("left", "data", order, rows)] * (not has_storage), recovers=True)
    if cols == order:
        yield from best(carried=order)
