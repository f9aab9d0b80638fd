"""Schedules for the LU factorisation, alone or with a solve (templates/lu)."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP, register_limit
from ..estimate import BYTES_PER_CYCLE
from ..model import Distribution, Schedule, Setting, Work, ceil_div, round_up
from . import blocked
from .general import reduction_bytes
from .tile import MAX_TILE_REGISTERS, MAX_UNROLLED, POWERS, Tile

MAX_RIDING_SIDES = 8  # right-hand sides that may share the tile with the matrix
MAX_SLOT_ROWS = 6  # of a thread that keeps a predicate for each
MAX_LONE_ROWS = 16
MAX_PANEL_REGISTERS = 128
MAX_TAPERED_PANELS = 4  # each has its own text
MAX_TAPERED_TEXT = 3400  # a thread's rows times columns squared, in all; it bounds compile time
MAX_TEAM = 512
SHORT_ROW, LONG_ROW = 12, 32  # registers
MIN_TALL_TEAM = 256  # very tall matrices come in batches too small to occupy smaller teams
CACHED_TEXT = 2000  # instructions
MAX_COLUMN_UPDATES = 1500  # in the text of lu/columns.cuh; compile time grows with their square
MAX_RUN = 13  # entries of the pivot row that a thread holds at once
BID_BYTES = 12
REGISTER_LEVELS = (96, 128, 168)  # the most that five, four and three warps of a scheduler can have
CLUSTER_EDGES = (16, 32)
CLUSTER_FROM = 129  # the order from which a cluster is a candidate without being asked for


def _swaps(setting: Setting) -> bool:
    return any(argument.name == "ipiv" for argument in setting.spec.arguments)


def _steps(setting: Setting) -> int:
    return min(setting.spec.m, setting.spec.n)


def _sides(setting: Setting) -> int:
    return setting.spec.k * setting.spec.routine.uses_k


def _riding_sides(setting: Setting) -> int:
    sides = _sides(setting)
    return sides if sides <= MAX_RIDING_SIDES and not setting.spec.is_transposed else 0


def _instructions(setting: Setting, count: float) -> float:
    """Integer and control instructions, in the multiply-adds on elements that Work counts."""
    spec = setting.spec
    return count / (4 if spec.is_complex else 1) / (2 if spec.precision == "f64" else 1)


def _pivot_step(setting: Setting, p: int, slot_rows: float) -> Work:
    """Finding a pivot among p lanes, and dividing by it."""
    double = setting.spec.precision == "f64"
    passes = (3 if double else 2) * _swaps(setting)
    exchanges = passes * {WARP: 1, WARP // 2: 2}.get(p, p.bit_length() - 1)
    chain = 1 if p >= WARP // 2 else p.bit_length() - 1
    return Work(
        _instructions(setting, (40 if double else 22) + slot_rows * (3 + 7 * passes) + exchanges),
        exchanges / setting.words,
        (150 if double else 80) + passes * (35 * chain + 10),
    )


def _shared_row_bytes(setting: Setting, cols: int) -> int:
    return 2 * round_up(cols * setting.spec.dtype.itemsize, 16) + 16


def _solve_from_memory(setting: Setting, tile: Tile, triangles: int) -> Work:
    steps = triangles * setting.spec.m * ceil_div(_sides(setting), tile.q)
    busy = min(1, _sides(setting) / tile.q)
    return Work(steps * (tile.slot_rows / 2 + 3) * busy, steps * 2 * busy, steps * 50)


def _total(*parts: Work) -> Work:
    """Without rereads: `_streaming` counts what a blocked LU reads again."""
    return Work(
        sum(part.arithmetic for part in parts),
        sum(part.exchanges for part in parts),
        sum(part.latency for part in parts),
    )


def _cap(registers: int, team: int) -> int:
    """Keeps the compiler from trading a resident block for registers that it does not need."""
    if team <= WARP:
        return 0
    return next((level for level in REGISTER_LEVELS if 80 < registers <= level), 0)


def _in_tile(
    setting: Setting, tile: Tile, shared_row: bool, registers: int, work: Work, static: int
) -> Schedule:
    rides = _riding_sides(setting) > 0
    broadcast = "shared_memory" if shared_row else "shuffles"
    return Schedule(
        name="shared_row" if shared_row else "registers",
        parameters=(("p", tile.p), ("q", tile.q)),
        tag=f"{{detail}}LuTile<{tile.p}, {tile.q}, {{detail}}Broadcast::{broadcast}, "
        f"{str(rides).lower()}>",
        header="lu/registers.cuh",
        team=tile.team,
        registers=registers,
        work=work if rides else _total(work, _solve_from_memory(setting, tile, 2)),
        patches=(tile.patch,) * len(setting.spec.arguments),
        static_shared=static,
        register_cap=_cap(registers, tile.team),
    )


def _fits(setting: Setting, tile: Tile, updates: float) -> bool:
    return (
        tile.slot_rows <= (MAX_LONE_ROWS if tile.team == 1 else MAX_SLOT_ROWS)
        and tile.slots() * setting.words <= MAX_TILE_REGISTERS
        and updates * (4 if setting.spec.is_complex else 1) <= MAX_UNROLLED
    )


def _by_rows(setting: Setting, tile: Tile) -> Iterator[Schedule]:
    """lu/rows.cuh"""
    steps, words, rows = _steps(setting), setting.words, tile.slot_rows
    renumbers = _swaps(setting) and tile.p > 1
    live = rows if renumbers else rows - (steps - 1) / tile.p / 2
    broadcast = steps * (tile.cols - (steps - 1) / 2)
    updates = broadcast * live * (1 if renumbers else 1.3)
    if not _fits(setting, tile, updates + broadcast * (tile.p > 1)):
        return
    solves = _riding_sides(setting) * steps
    common = _total(
        _pivot_step(setting, tile.p, live).times(steps),
        Work(updates + 3 * tile.slots(), 0, 0),
        Work(3 * live + 3, 2 * (tile.p > 1), 70 if tile.p > 1 else 15).times(solves),
    )
    run = min(tile.cols, MAX_RUN) if setting.spec.precision == "f64" and tile.p > 1 else 2
    # Every step is unrolled, and text that outgrows the instruction cache issues more slowly.
    text = common.arithmetic * (4 if setting.spec.is_complex else 1) + broadcast * words
    common = _total(common, Work(_instructions(setting, max(0, text - CACHED_TEXT) / 2), 0, 0))
    registers = 24 + (tile.slots() + rows + run) * words + 4 * rows
    # A selection issues at half the rate of a multiply-add.
    if tile.p == 1:
        selections = 4 * words * steps * (live - 1) * tile.cols * _swaps(setting)
        own = Work(_instructions(setting, selections), 0, 0)
        yield _in_tile(setting, tile, False, registers, _total(common, own), 0)
        return
    # Shuffles suit short rows, and lanes with few rows to select from.
    if tile.cols * words < LONG_ROW or rows <= 2 or not renumbers:
        selections = 2 * words * broadcast * (rows - 1) * renumbers
        own = Work(_instructions(setting, selections), broadcast, 30 * steps)
        yield _in_tile(setting, tile, False, registers, _total(common, own), 0)
    if tile.cols * words >= SHORT_ROW:
        own = Work(0, broadcast * (0.6 + 0.3 * (rows if renumbers else 1)), 70 * steps)
        static = _shared_row_bytes(setting, tile.cols)
        yield _in_tile(setting, tile, True, registers + 4 * rows, _total(common, own), static)


def _by_columns(setting: Setting, tile: Tile) -> Iterator[Schedule]:
    """lu/columns.cuh"""
    steps, words, rows = _steps(setting), setting.words, tile.slot_rows
    width = tile.slot_cols - (steps / tile.q - 1) / 2  # of an update, on average
    columns = ceil_div(steps, tile.q) * rows  # each is unrolled, in each slot row
    if columns * width > MAX_COLUMN_UPDATES or not _fits(setting, tile, columns * (width + 12)):
        return
    live = rows if _swaps(setting) else (rows + 1) / 2
    pivot = _pivot_step(setting, WARP, live)
    step = Work(
        width * live + _instructions(setting, 20) + pivot.arithmetic / tile.q,
        width + live + 2,
        pivot.latency + 2 * pivot.arithmetic + 150,
    )
    work = _total(step.times(steps), Work(3 * tile.slots(), 0, 0))
    if _riding_sides(setting):
        work = _total(work, _solve_from_memory(setting, tile, 1))
    registers = 22 + (tile.slots() + min(tile.slot_cols, MAX_RUN) + rows) * words
    message = WARP * (rows * setting.spec.dtype.itemsize + 4) + 16
    static = 2 * message + WARP * rows * 4 + reduction_bytes(setting, tile.team)
    yield _in_tile(setting, tile, False, registers, work, static)


def _in_registers(setting: Setting) -> Iterator[Schedule]:
    rows, cols = setting.spec.m, setting.spec.n + _riding_sides(setting)
    for p in POWERS:
        if p < 2 * rows:
            yield from _by_rows(setting, Tile(rows, cols, p, 1))
    for q in POWERS[1:]:
        if 2 * rows > WARP and 4 * q <= cols and WARP * q <= MAX_TEAM:
            yield from _by_columns(setting, Tile(rows, cols, WARP, q))


def _panel_shapes(setting: Setting, width: int, team: int, tapers: bool) -> list[tuple[int, int]]:
    """For each panel, the rows that a thread has of it, and its columns."""
    m, steps = setting.spec.m, _steps(setting)
    widths = [(steps - 1) % width + 1] + [width] * ((steps - 1) // width)
    tops = itertools.accumulate(widths, initial=0) if tapers else itertools.repeat(0)
    return [(ceil_div(m - top, team), cols) for top, cols in zip(tops, widths, strict=False)]


def _panel_step(setting: Setting, rows: int, width: int, team: int, in_registers: bool) -> Work:
    if not in_registers:
        return Work(4 * rows * width, 6 * rows * width, 3000 + 80 * rows * width)
    update = Work(rows * width / 2, width / 4 + 4, 250 if team > WARP else 70)
    return _total(_pivot_step(setting, WARP, rows), update)


def _in_panels(
    setting: Setting, width: int, height: int, team: int, tapers: bool = False
) -> Schedule:
    spec, steps = setting.spec, _steps(setting)
    shapes = _panel_shapes(setting, width, team, tapers)
    panel = max(rows * cols for rows, cols in shapes) * setting.words
    in_registers = shapes[0][0] <= MAX_SLOT_ROWS and panel <= min(
        MAX_PANEL_REGISTERS, register_limit(team) - 56
    )
    moves = steps * spec.n / team * _swaps(setting)
    work = _total(
        blocked.work(setting, 0, width, height, team),
        *(
            _panel_step(setting, rows, cols if tapers else width, team, in_registers).times(cols)
            for rows, cols in shapes
        ),
        Work(10 * moves, 16 * moves, 150 * moves + 4000 * len(shapes)),
    )
    panels = "tapered" if tapers else "in_registers" if in_registers else "in_place"
    static = _shared_row_bytes(setting, width) + 8 * width + round_up(BID_BYTES * team // WARP, 16)
    static *= 1 + tapers
    registers = max(blocked.registers(setting, width, height) + 16, (56 + panel) * in_registers)
    products = blocked.tag(setting, width, height)
    return Schedule(
        name="tall_panels" if not in_registers else "tapered" if tapers else "blocked",
        parameters=(("width", width), ("height", height), ("team", team)),
        tag=f"{{detail}}BlockedLu<{products}, {{detail}}LuPanels::{panels}>",
        header="lu/blocked.cuh",
        team=team,
        registers=registers,
        work=work,
        patches=((8, 4),) * len(spec.arguments),
        static_shared=static + reduction_bytes(setting, team),
        register_cap=_cap(registers, team),
    )


def _streaming(setting: Setting, width: int, team: int) -> Work:
    """A batch does not stay in the cache, so each panel's products and moves reach memory."""
    spec = setting.spec
    passes = _steps(setting) / width * (0.9 if _swaps(setting) else 0.35)
    cycles = passes * spec.m * spec.n * spec.dtype.itemsize / BYTES_PER_CYCLE
    return Work(0, cycles / setting.words / (team // WARP) * (not setting.embedded), 0)


def _may_taper(setting: Setting, width: int, team: int) -> bool:
    shapes = _panel_shapes(setting, width, team, tapers=True)
    text = sum(rows * cols**2 for rows, cols in shapes) * (4 if setting.spec.is_complex else 1)
    is_short = 1 < len(shapes) <= MAX_TAPERED_PANELS and text <= MAX_TAPERED_TEXT
    return is_short and team < setting.spec.m


def _blocked(setting: Setting) -> Iterator[Schedule]:
    # Teams that have no idle warp in the first panel, with one, two or three rows for a thread.
    snug = {round_up(ceil_div(setting.spec.m, rows), WARP) for rows in (1, 2, 3)}
    teams = {*setting.team_sizes, *(team for team in snug if team <= setting.team_sizes[-1])}
    least_tall_team = min(MIN_TALL_TEAM, max(teams))
    for width, height in blocked.shapes(setting):
        for team in sorted(teams):
            for tapers in (False, True) if _may_taper(setting, width, team) else (False,):
                schedule = _in_panels(setting, width, height, team, tapers)
                if schedule.name == "tall_panels" and (tapers or team < least_tall_team):
                    continue
                work = _total(schedule.work, _streaming(setting, width, team))
                yield replace(schedule, work=work)


def _across_cluster(setting: Setting, blocks: int, edge: int, ld: int) -> Iterator[Schedule]:
    spec = setting.spec
    held = min(spec.n, ceil_div(ceil_div(spec.n, edge), blocks) * edge)
    for team in setting.team_sizes[-1:] if spec.threads else (256,):
        within = _in_panels(setting, 16, 32, team)
        work, share = within.work, held / spec.n
        yield replace(
            within,
            name="cluster",
            parameters=(("blocks", blocks), ("tile", edge), ("ld", ld), ("team", team)),
            tag=f"{{detail}}LuCluster<{edge}, {ld}, {blocks}, {within.tag}>",
            header="lu/cluster.cuh",
            work=Work(work.arithmetic * share, work.exchanges * share, work.latency),
            static_shared=within.static_shared + 16,
            register_cap=0,
            distribution=Distribution(blocks, round_up(held * ld * spec.dtype.itemsize, 16), edge),
        )


def _clusters(setting: Setting) -> Iterator[Schedule]:
    spec = setting.spec
    if spec.execution != "cluster" and (spec.execution or _steps(setting) < CLUSTER_FROM):
        return
    for blocks in (spec.blocks_per_cluster,) if spec.blocks_per_cluster else (2, 4, 8):
        free = {min(edge, ceil_div(spec.n, blocks)) for edge in CLUSTER_EDGES}
        for edge in [spec.tile_size] if spec.tile_size else sorted(free):
            # Tensor-core fragments meet no bank conflict at an ld of 4 modulo 8. The unpadded
            # form comes second, for when that does not fit.
            for ld in dict.fromkeys([round_up(spec.m - 4, 8) + 4, spec.m]):
                yield from _across_cluster(setting, blocks, edge, ld)


def schedules(setting: Setting) -> Iterator[Schedule]:
    yield from _in_registers(setting)
    yield from _blocked(setting)
    if setting.spec.routine.cluster and setting.architecture.has_clusters:
        yield from _clusters(setting)
