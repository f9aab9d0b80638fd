"""Schedules for the QR factorisation, alone or in a least-squares solve (templates/qr)."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..._architectures import WARP
from ..model import Distribution, Effort, PlanRequest, Schedule, ceil_div, round_up, total
from .general import reduction_bytes
from .tile import MAX_UNROLLED, Tile, tiles

MAX_TEAM = 512
# On an H100, a team's longer text takes up to three times as long. An embedded one shares the
# instruction cache with the rest of its kernel.
MAX_TILE_TEXT, MAX_EMBEDDED_TEXT = 3400, 2500
MAX_PANEL_REGISTERS = 128
MAX_ELEMENTS_PER_THREAD = 2048
SLAB = 16  # columns that a warp updates at a time
CLUSTER_WIDTH = 16
CLUSTER_FROM = 129  # the rows from which a cluster is a candidate without being asked for
MAX_CLUSTER_WORKERS = 8


@dataclass(frozen=True)
class _Shape:
    """The matrix that is factored, once the routine has reduced its options to one case."""

    rows: int
    cols: int
    riding: int  # right-hand sides that the factorisation multiplies by Q'
    apart: int  # right-hand sides that are worked on afterwards

    @classmethod
    def of(cls, request: PlanRequest) -> "_Shape":
        spec, mirrored = request.spec, request.spec.arguments[0].mirrored
        rows, cols = (spec.n, spec.m) if mirrored else (spec.m, spec.n)
        sides = spec.k * spec.routine.uses_k
        riding = sides * (mirrored == spec.is_transposed)
        return cls(rows, cols, riding, sides - riding)

    @property
    def order(self) -> int:
        return min(self.rows, self.cols)


def _in_memory(rows: int, cols: int, steps: int, team: int) -> Effort:
    """For general reflectors on a matrix of that size."""
    rounds = steps * ceil_div(rows * cols, team)
    accesses = (16 if team < 8 else 6) * rounds + 20 * steps
    return Effort(
        6 * rounds + 200 * steps, accesses, 100 * rounds + 2000 * steps, steps * rows * cols
    )


def _sides_apart(shape: _Shape, team: int) -> Effort:
    return _in_memory(shape.rows, shape.apart, shape.cols * (shape.apart > 0), team)


@dataclass(frozen=True)
class _TileFactor:
    """`order` steps on a register tile (qr/registers.cuh)."""

    request: PlanRequest
    tile: Tile
    order: int

    @property
    def shared(self) -> bool:
        """Whether columns travel through shared memory, whose wide loads beat many shuffles."""
        return self.tile.team > WARP or (self.tile.q > 1 and self.tile.slot_rows > 4)

    @property
    def tag(self) -> str:
        return f"{{detail}}QrTile<{self.tile.p}, {self.tile.q}, {str(self.shared).lower()}>"

    @property
    def static_shared(self) -> int:
        tile = self.tile
        line = tile.p * (ceil_div(tile.slot_rows * self.request.words, 4) | 1) * 16
        return line * self.shared * (1 + (tile.team > WARP))

    @property
    def registers(self) -> int:
        tile = self.tile
        column = tile.slot_rows * (tile.q > 1)
        return max(40, 22 + (tile.slots() + column + tile.slot_cols + 4) * self.request.words)

    def _runs(self) -> Iterator[tuple[int, int, int]]:
        """Steps that share their code: how many, and the slot rows and columns still in play."""
        tile, length = self.tile, min(self.tile.p, self.tile.q)
        for k in range(0, self.order, length):
            steps = min(length, self.order - k)
            yield steps, tile.slot_rows - k // tile.p, tile.slot_cols - k // tile.q

    @property
    def text(self) -> int:
        """In real multiply-adds."""
        products = sum(2 * rows * cols for _, rows, cols in self._runs())
        return products * (4 if self.request.spec.is_complex else 1)

    def _spread(self, rows: float) -> float:
        return rows * 0.6 + 1 if self.shared else rows * (self.tile.q > 1)

    def _step(self, rows: int, cols: int) -> Effort:
        tile, levels = self.tile, self.tile.p.bit_length() - 1
        warps = tile.team > WARP
        scattered = levels >= 3 and cols >= 3
        shuffles = 2 * cols + levels - 2 if scattered else cols * levels
        scalars = 12 if self.request.spec.is_complex else 22 + 8 * (tile.team > 1)
        root = 70 if self.request.spec.precision == "f32" else 160
        return Effort(
            2 * rows * cols + rows * warps + cols + shuffles + levels + scalars,
            self._spread(rows) + shuffles + levels + (levels > 0) + (tile.q > 1),
            root + 60 * levels + 70 * (tile.q > 1) + 30 * warps + 4 * rows,
        )

    @property
    def effort(self) -> Effort:
        steps = (self._step(rows, cols).times(count) for count, rows, cols in self._runs())
        return total(*steps, Effort(4 * self.tile.slots() + 15 * self.tile.slot_cols + 40, 0, 200))

    def substitution(self, sides: int) -> Effort:
        tile = self.tile
        rows, cols = self.order / tile.p / 2 + 0.5, ceil_div(sides, tile.q)
        exchanges = self._spread(rows) + (1 + cols) * (tile.p > 1)
        step = Effort((rows + 2) * cols + 8, exchanges, 40 + 80 * (tile.team > 1))
        return step.times(self.order * (sides > 0))


def _in_registers(request: PlanRequest, shape: _Shape) -> Iterator[Schedule]:
    longest = MAX_EMBEDDED_TEXT if request.embedded else MAX_TILE_TEXT
    for tile in tiles(shape.rows, shape.cols + shape.riding, request.words):
        factor = _TileFactor(request, tile, shape.order)
        if tile.team > MAX_TEAM or factor.text > (longest if tile.team > 1 else MAX_UNROLLED):
            continue
        yield Schedule(
            name="registers",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=factor.tag,
            header="qr/registers.cuh",
            team=tile.team,
            registers=factor.registers,
            effort=total(
                factor.effort, factor.substitution(shape.riding), _sides_apart(shape, tile.team)
            ),
            patches=(tile.patch, (tile.patch[1], 1), tile.patch),
            static_shared=factor.static_shared + reduction_bytes(request, tile.team),
        )


def _square_bytes(request: PlanRequest, width: int) -> int:
    """Of a WySquare."""
    return width * (width * request.spec.dtype.itemsize + 16)


def _update_registers(request: PlanRequest, width: int) -> int:
    return 72 + width * (4 if request.spec.is_complex or request.words > 1 else 3)


def _updates(
    request: PlanRequest, shape: _Shape, width: int, warps: int, blocks: int = 1
) -> Effort:
    """For compact WY updates (qr/compact_wy.cuh)."""
    # A load of tensor-core fragments touches several cache lines, however wide its elements.
    accesses = (width / 2 + 8) / request.words + width / 8
    parts = []
    for k in range(0, shape.order, width):
        slabs = ceil_div(max(0, shape.cols - k - width), SLAB) + ceil_div(shape.riding, SLAB)
        rows = min(shape.rows - k, ceil_div(shape.rows, blocks))
        if slabs:
            share = rows * (slabs + width / SLAB / 2) / warps
            waits = rows * ceil_div(slabs, warps) * 60 + 200 * warps + 3 * width**2 + 3000
            moved = 3 * rows * slabs * SLAB * (blocks == 1)  # read twice, and written
            parts.append(Effort(share * (width / 2 + 3), share * accesses, waits, moved))
    return total(*parts)


def _by_panels(
    request: PlanRequest, shape: _Shape, width: int, team: int, panel: _TileFactor | None
) -> Schedule:
    count = ceil_div(shape.order, width)
    if panel:
        panels = total(panel.effort, Effort(0, 2 * panel.tile.slots(), 1500)).times(count)
    else:
        panels = _in_memory(shape.rows - shape.order // 2, width // 2 + 1, shape.order, team)
    substitution = Effort(10, 3, 150).times(shape.cols * (shape.riding + shape.apart > 0))
    tensor = str(request.architecture.fast_fp64).lower()
    return Schedule(
        name="blocked",
        parameters=(("width", width), ("p", panel.tile.p if panel else 0), ("team", team)),
        tag=f"{{detail}}BlockedQr<{width}, {tensor}, {panel.tag if panel else '{detail}General'}>",
        header="qr/blocked.cuh",
        team=team,
        registers=max(_update_registers(request, width), panel.registers + 16 if panel else 0),
        effort=total(
            panels,
            _updates(request, shape, width, team // WARP),
            substitution,
            _sides_apart(shape, team),
        ),
        patches=((4, 8),) * len(request.spec.arguments),
        static_shared=_square_bytes(request, width)
        + (panel.static_shared if panel else 0)
        + reduction_bytes(request, team),
    )


def _panel(request: PlanRequest, rows: int, cols: int, team: int) -> _TileFactor | None:
    """The team's cheapest grid for a panel, if any holds it."""
    factors = (
        _TileFactor(request, tile, cols)
        for tile in tiles(rows, cols, request.words)
        if tile.team == team and tile.slots() * request.words <= MAX_PANEL_REGISTERS
    )
    compact = (factor for factor in factors if factor.tile.p >= 8 and factor.text <= MAX_UNROLLED)
    return min(compact, key=lambda f: f.effort.arithmetic + 4 * f.effort.exchanges, default=None)


def _blocked(request: PlanRequest, shape: _Shape) -> Iterator[Schedule]:
    # Batches of large matrices are too short to fill the GPU with small teams.
    fewest = min(shape.rows * shape.cols // MAX_ELEMENTS_PER_THREAD, request.team_sizes[-1], 256)
    teams = [team for team in request.team_sizes if team >= fewest]
    for width in (8, 16) if request.spec.is_complex else (8, 16, 32):
        for team in teams if width <= max(8, shape.order) else ():
            if panel := _panel(request, shape.rows, min(width, shape.order), team):
                yield _by_panels(request, shape, width, team, panel)
            yield _by_panels(request, shape, width, team, None)


def _across_cluster(
    request: PlanRequest, shape: _Shape, blocks: int, ld: int, team: int, workers: int
) -> Schedule:
    width, itemsize = CLUSTER_WIDTH, request.spec.dtype.itemsize
    elements = ld * shape.cols + workers * SLAB * width + 2 * width + 4
    size = round_up(elements * itemsize + 2 * _square_bytes(request, width), 16)
    tensor = str(request.architecture.fast_fp64).lower()
    panels = _in_memory(ceil_div(shape.rows, blocks), width // 2 + 1, shape.order, team)
    return Schedule(
        name="cluster",
        parameters=(("blocks", blocks), ("ld", ld), ("workers", workers), ("team", team)),
        tag=f"{{detail}}QrCluster<{width}, {tensor}, {ld}, {blocks}, {workers}, {size}>",
        header="qr/cluster.cuh",
        team=team,
        registers=_update_registers(request, width),
        effort=total(
            panels,
            _updates(request, shape, width, workers, blocks),
            Effort(0, 0, 1200 * shape.order),
        ),
        static_shared=reduction_bytes(request, team),
        distribution=Distribution(blocks, size),
    )


def _clusters(request: PlanRequest, shape: _Shape) -> Iterator[Schedule]:
    spec = request.spec
    if spec.execution != "cluster" and (spec.execution or shape.rows < CLUSTER_FROM):
        return
    slabs = max(1, ceil_div(shape.cols - min(CLUSTER_WIDTH, shape.order), SLAB))
    for blocks in (spec.blocks_per_cluster,) if spec.blocks_per_cluster else (2, 4, 8):
        height = ceil_div(shape.rows, blocks)
        for team in request.team_sizes[-1:] if spec.threads else (128, 256):
            # Tensor-core fragments meet no bank conflict at an ld of 4 modulo 8. The leanest form
            # comes second, for when that does not fit.
            roomy = round_up(height - 4, 8) + 4, min(slabs, team // WARP, MAX_CLUSTER_WORKERS)
            for ld, workers in dict.fromkeys([roomy, (height, 1)]):
                yield _across_cluster(request, shape, blocks, ld, team, workers)


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    shape = _Shape.of(request)
    yield from _in_registers(request, shape)
    yield from _blocked(request, shape)
    if request.spec.routine.cluster and request.architecture.has_clusters:
        yield from _clusters(request, shape)
