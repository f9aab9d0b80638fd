"""Schedules for the Cholesky factorisation, alone or with a solve (templates/cholesky)."""

from collections.abc import Iterator

from ..._architectures import WARP
from ..model import Distribution, Effort, PlanRequest, Schedule, ceil_div, round_up
from . import blocked
from .general import reduction_bytes
from .tile import MAX_UNROLLED, Tile, tiles

MAX_RIDING_SIDES = 8  # right-hand sides that may share the tile with the matrix
MAX_TEAM = 512
CLUSTER_EDGES = (16, 32, 48, 64, 96, 128)
CLUSTER_FROM = 129  # the order from which a cluster is a candidate without being asked for


def _in_registers(request: PlanRequest, tile: Tile, sides: int) -> Iterator[Schedule]:
    spec, p, q = request.spec, tile.p, tile.q
    columns = range(tile.slot_cols)
    updates = sum(tile.slots(column + (q == 1)) for column in columns)
    if updates * min(q, 2) * (4 if spec.is_complex else 1) > MAX_UNROLLED:
        return
    if tile.team > MAX_TEAM or q > 2 * p or (tile.team > WARP and min(p, q) < 4):
        return
    scaled = q * sum(map(tile.rows_from_diagonal, columns))
    spread = scaled * (q > 1) + (tile.team > 1) * q * tile.slot_cols * (tile.slot_cols + 3) / 2
    static, itemsize = 0, spec.dtype.itemsize
    if tile.team > WARP:
        spread *= 0.6  # wide loads
        static = 2 * tile.line_bytes(itemsize) + reduction_bytes(request, tile.team)
        static += 2 * (q + 1) * q * itemsize * (sides > 0)
    step = (50 if spec.precision == "f32" else 110) + (tile.team > 1) * 55 + (tile.team > WARP) * 50
    solves = sides * (spec.m * 4 + tile.slots() + tile.slot_cols * 15)
    yield Schedule(
        name="registers",
        parameters=(("p", p), ("q", q)),
        tag=f"{{detail}}CholeskyTile<{p}, {q}>",
        header="cholesky/registers.cuh",
        team=tile.team,
        registers=26 + (tile.slots() + tile.slot_rows + 4) * request.words,
        effort=Effort(
            q * updates + scaled + 8 * spec.m + 8 * tile.slot_cols + 3 * tile.slots() + solves,
            spread + sides * (2 * spec.m + tile.slot_cols * p.bit_length()) * (tile.team > 1),
            spec.m * step + sides * (spec.m * 45 + tile.slot_cols * 30 * p.bit_length()),
        ),
        patches=(tile.patch, tile.patch),
        static_shared=static,
        streamed="a",
    )


def _across_cluster(request: PlanRequest, blocks: int, edge: int, ld: int) -> Iterator[Schedule]:
    spec = request.spec
    count = ceil_div(spec.m, edge)
    held = ceil_div(count * (count + 1) // 2, blocks)
    size = round_up(held * ld * edge * spec.dtype.itemsize, 16)
    width, height = (16, 16) if edge <= 48 else blocked.shapes(request)[-1]
    for team in request.team_sizes[-1:] if spec.threads else (128, 256):
        whole = blocked.effort(request, spec.m, width, height, team)
        share = held * edge * edge / (spec.m * spec.m / 2)
        idle = max(1, team // WARP / ceil_div(edge, height) / ceil_div(edge, width))
        latency = whole.latency * share * idle + 300 * spec.m + 3000 * count
        within = blocked.tag(request, width, height)
        yield Schedule(
            name="cluster",
            parameters=(("blocks", blocks), ("tile", edge), ("ld", ld), ("team", team)),
            tag=f"{{detail}}CholeskyCluster<{edge}, {ld}, {blocks}, {within}>",
            header="cholesky/cluster.cuh",
            team=team,
            registers=blocked.registers(request, width, height),
            effort=Effort(whole.arithmetic * share, whole.exchanges * share, latency),
            static_shared=16 + reduction_bytes(request, team),
            distribution=Distribution(blocks, size, edge),
        )


def _clusters(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    if spec.execution != "cluster" and (spec.execution or spec.m < CLUSTER_FROM):
        return
    for blocks in (spec.blocks_per_cluster,) if spec.blocks_per_cluster else (2, 4, 8):
        free = [spec.m] if blocks == 1 else sorted({min(e, spec.m) for e in CLUSTER_EDGES})
        for edge in [spec.tile_size] if spec.tile_size else free:
            # Tensor-core fragments meet no bank conflict at an ld of 4 modulo 8. The unpadded
            # form comes second, for when that does not fit.
            for ld in dict.fromkeys([round_up(edge - 4, 8) + 4 if edge >= 16 else edge, edge]):
                yield from _across_cluster(request, blocks, edge, ld)


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    sides = spec.k * spec.routine.uses_k
    if sides <= MAX_RIDING_SIDES:
        for tile in tiles(spec.m + sides, spec.m, request.words, lower=True):
            yield from _in_registers(request, tile, sides)
    yield from blocked.schedules(request, spec.m, "cholesky/blocked.cuh")
    if spec.routine.cluster and request.architecture.has_clusters:
        yield from _clusters(request)
