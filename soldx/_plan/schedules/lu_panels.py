"""Schedules that factor LU a panel at a time, in one block or across a cluster."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from ..._architectures import WARP, register_limit
from ..estimate import BYTES_PER_CYCLE
from ..model import Distribution, Effort, PlanRequest, Schedule, ceil_div, round_up
from . import blocked
from .general import reduction_bytes
from .lu_steps import (
    MAX_SLOT_ROWS,
    block_cap,
    pivot_step,
    riding_sides,
    shared_row_bytes,
    sides,
    step_count,
    swaps,
    total_of,
)
from .register_caps import FOUR_WARPS, THREE_WARPS, squeezed

MAX_PANEL_RIDERS = 2  # right-hand sides that may share a panel's tile
MAX_THIN_SIDES = 4  # as max_thin_columns in lu/lu.cuh
MAX_RIDING_BYTES = 1024  # they wait in static shared memory
MAX_PANEL_REGISTERS = 128
BESIDE_PANEL = 32  # the fewest other registers
MAX_TAPERED_PANELS = 4  # each has its own text
# A thread's rows times columns squared, in all. They bound compile time, and on an H100 a loop over
# a longer text is seldom faster than a larger team.
MAX_TAPERED_TEXT, MAX_LOOPED_TEXT = 3400, 2400
TAPERED_ON_CHIP = 0.55  # of its count, as timed on an H100 for one warp at order 50
MIN_TALL_TEAM = 256  # very tall matrices come in batches too small to occupy smaller teams
BID_BYTES = 12
CLUSTER_EDGES = (16, 32)
CLUSTER_FROM = 129  # the order from which a cluster is a candidate without being asked for


Form = Literal["blocked", "tapered", "led"]  # as in LuPanels, where the first has two names


def _panel_shapes(request: PlanRequest, width: int, team: int, form: Form) -> list[tuple[int, int]]:
    """For each panel, the rows that a thread has of it, and its columns."""
    m, steps = request.spec.m, step_count(request)
    widths = [(steps - 1) % width + 1] + [width] * ((steps - 1) // width)
    last_top = {"blocked": 0, "led": widths[0], "tapered": steps}[form]
    tops = (min(top, last_top) for top in itertools.accumulate(widths, initial=0))
    return [(ceil_div(m - top, team), cols) for top, cols in zip(tops, widths, strict=False)]


def _panel_registers(request: PlanRequest, shapes: list[tuple[int, int]]) -> int:
    return max(rows * cols for rows, cols in shapes) * request.words


def _panel_step(
    request: PlanRequest, rows: int, width: int, team: int, in_registers: bool
) -> Effort:
    if not in_registers:
        return Effort(4 * rows * width, 6 * rows * width, 3000 + 80 * rows * width)
    update = Effort(rows * width / 2, width / 4 + 4, 250 if team > WARP else 70)
    return total_of(pivot_step(request, WARP, rows), update)


def _wide_solve(request: PlanRequest, width: int, team: int) -> Effort:
    """What many sides cost beside their products: interchanges, and slabs on the diagonal."""
    count = sides(request) * (sides(request) > MAX_THIN_SIDES)
    step = Effort(width + 24, width / 4 + 12, 250)
    far = 1 if request.embedded else 4  # so many sides seldom fit in shared memory
    return step.times(far * 2 * request.spec.m * ceil_div(count, team))


def _in_panels(
    request: PlanRequest, width: int, height: int, team: int, form: Form = "blocked"
) -> Schedule:
    spec, steps = request.spec, step_count(request)
    shapes, is_uniform = _panel_shapes(request, width, team, form), form == "blocked"
    panel = _panel_registers(request, shapes)
    in_registers = shapes[0][0] <= MAX_SLOT_ROWS and panel <= min(
        MAX_PANEL_REGISTERS, register_limit(team) - 56
    )
    moves = steps * spec.n / team * swaps(request)
    effort = total_of(
        blocked.effort(request, 0, width, height, team),
        *(
            _panel_step(request, rows, width if is_uniform else cols, team, in_registers).times(
                cols
            )
            for rows, cols in shapes
        ),
        Effort(10 * moves, 16 * moves, 150 * moves + 4000 * len(shapes)),
        _wide_solve(request, width, team),
    )
    panels = form if not is_uniform else "in_registers" if in_registers else "in_place"
    riders = riding_sides(request)
    riding_bytes = round_up(spec.m * riders * spec.dtype.itemsize, 16)
    if not in_registers or riders > MAX_PANEL_RIDERS or riding_bytes > MAX_RIDING_BYTES:
        riders = riding_bytes = 0
    is_thin = riders or not spec.routine.uses_k
    if request.embedded and form == "tapered" and team == WARP and is_thin:
        effort = effort.times(TAPERED_ON_CHIP)
    static = shared_row_bytes(request, width + riders) + 8 * width
    static += round_up(BID_BYTES * team // WARP, 16)
    static *= 1 if is_uniform else 2  # the narrow panel has its own
    registers = max(blocked.registers(request, width, height) + 16, (56 + panel) * in_registers)
    products = blocked.tag(request, width, height)
    return Schedule(
        name=form if in_registers else "tall_panels",
        parameters=(("width", width), ("height", height), ("team", team)),
        tag=f"{{detail}}BlockedLu<{products}, {{detail}}LuPanels::{panels}, "
        f"{str(riders > 0).lower()}>",
        header="lu/blocked.cuh",
        team=team,
        registers=registers,
        effort=effort,
        patches=((8, 4),) * len(spec.arguments),
        static_shared=static + riding_bytes + reduction_bytes(request, team),
        register_cap=block_cap(registers, team),
    )


def _streaming(request: PlanRequest, width: int, team: int) -> Effort:
    """A batch does not stay in the cache, so each panel's products and moves reach memory."""
    spec = request.spec
    passes = step_count(request) / width * (0.9 if swaps(request) else 0.35)
    cycles = passes * spec.m * spec.n * spec.dtype.itemsize / BYTES_PER_CYCLE
    return Effort(0, cycles / request.words / (team // WARP) * (not request.embedded), 0)


def _forms(request: PlanRequest, width: int, team: int) -> Iterator[Form]:
    yield "blocked"
    shapes = _panel_shapes(request, width, team, "tapered")
    if 1 < len(shapes) <= MAX_TAPERED_PANELS and team < request.spec.m:
        yield "tapered"
    if len(shapes) > 2 and shapes[0][1] <= width // 2 and shapes[1][0] < shapes[0][0]:
        yield "led"


def _is_short(request: PlanRequest, shapes: list[tuple[int, int]], form: Form) -> bool:
    """Of panels in registers. Those that share a text have the shape of the last."""
    own = {"blocked": shapes[-1:], "led": [shapes[0], shapes[-1]], "tapered": shapes}[form]
    text = sum(rows * cols**2 for rows, cols in own) * (4 if request.spec.is_complex else 1)
    return text <= (MAX_TAPERED_TEXT if form == "tapered" else MAX_LOOPED_TEXT)


def _squeezed(request: PlanRequest, schedule: Schedule, panel: int) -> Iterator[Schedule]:
    """Panels wait more than they issue. Some GPUs hold as few as 16 blocks of one warp."""
    has_few_blocks = schedule.team == WARP and not request.architecture.fast_fp64
    least = max(panel + BESIDE_PANEL, FOUR_WARPS * has_few_blocks)
    most = min(schedule.registers - 1, THREE_WARPS)
    if schedule.name != "tall_panels":
        yield from itertools.islice(squeezed(request, schedule, least, most), 2)


def _blocked(request: PlanRequest) -> Iterator[Schedule]:
    # Teams that have no idle warp in the first panel, with one, two or three rows for a thread.
    snug = {round_up(ceil_div(request.spec.m, rows), WARP) for rows in (1, 2, 3)}
    teams = {*request.team_sizes, *(team for team in snug if team <= request.team_sizes[-1])}
    least_tall_team = min(MIN_TALL_TEAM, max(teams))
    for width, height in blocked.shapes(request):
        for team in sorted(teams):
            for form in _forms(request, width, team):
                schedule = _in_panels(request, width, height, team, form)
                panels = _panel_shapes(request, width, team, form)
                if schedule.name == "tall_panels":
                    if form != "blocked" or team < least_tall_team:
                        continue
                elif not _is_short(request, panels, form):
                    continue
                effort = total_of(schedule.effort, _streaming(request, width, team))
                yield (schedule := replace(schedule, effort=effort))
                yield from _squeezed(request, schedule, _panel_registers(request, panels))


def _across_cluster(request: PlanRequest, blocks: int, edge: int, ld: int) -> Iterator[Schedule]:
    spec = request.spec
    held = min(spec.n, ceil_div(ceil_div(spec.n, edge), blocks) * edge)
    for team in request.team_sizes[-1:] if spec.threads else (256,):
        within = _in_panels(request, 16, 32, team)
        effort, share = within.effort, held / spec.n
        yield replace(
            within,
            name="cluster",
            parameters=(("blocks", blocks), ("tile", edge), ("ld", ld), ("team", team)),
            tag=f"{{detail}}LuCluster<{edge}, {ld}, {blocks}, {within.tag}>",
            header="lu/cluster.cuh",
            effort=Effort(effort.arithmetic * share, effort.exchanges * share, effort.latency),
            static_shared=within.static_shared + 16,
            register_cap=0,
            distribution=Distribution(blocks, round_up(held * ld * spec.dtype.itemsize, 16), edge),
        )


def _clusters(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    if spec.execution != "cluster" and (spec.execution or step_count(request) < CLUSTER_FROM):
        return
    for blocks in (spec.blocks_per_cluster,) if spec.blocks_per_cluster else (2, 4, 8):
        free = {min(edge, ceil_div(spec.n, blocks)) for edge in CLUSTER_EDGES}
        for edge in [spec.tile_size] if spec.tile_size else sorted(free):
            # Tensor-core fragments meet no bank conflict at an ld of 4 modulo 8. The unpadded
            # form comes second, for when that does not fit.
            for ld in dict.fromkeys([round_up(spec.m - 4, 8) + 4, spec.m]):
                yield from _across_cluster(request, blocks, edge, ld)


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    yield from _blocked(request)
    if request.spec.routine.cluster and request.architecture.has_clusters:
        yield from _clusters(request)
