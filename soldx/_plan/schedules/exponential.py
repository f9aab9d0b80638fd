"""Schedules for expm (templates/exponential)."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP, register_limit
from ..._routines.matrix_functions import EXPONENTIAL_PRODUCTS, exponential_regions
from ..._routines.workspace import Workspace
from ..model import Effort, PlanRequest, Schedule, ceil_div, round_up
from ..staging import BANK_BYTES, conflicts
from . import blocked
from .general import reduction_bytes

_HEADER = "exponential/registers.cuh"
_GRIDS = (1, 2), (2, 2), (2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16), (16, 32)
_MAX_WARPS = 16
_MAX_LONE_REGISTERS = 224
_MAX_SUM_REGISTERS = 128
_LEAST_BLOCKED_ORDER = 33
_IN_MEMORY_COST = 3  # over a factorisation with as many flops, as measured on an H100


def _effort(request: PlanRequest, team: int, sums: float, product: Effort) -> Effort:
    """Each product is followed by a few passes over a member's sums."""
    waits = 0 if team == 1 else 150 if team <= WARP else 300
    count, moved = EXPONENTIAL_PRODUCTS[request.spec.precision], 0 if team == 1 else 2.5 * sums + 6
    arithmetic, latency = product.arithmetic + 4 * sums + 10, product.latency + waits
    return Effort(arithmetic, product.exchanges + moved, latency).times(count)


def _lone_thread(request: PlanRequest) -> Iterator[Schedule]:
    n = request.spec.m
    if (held := 3 * n * n * request.words) <= _MAX_LONE_REGISTERS:
        yield Schedule(
            name="thread",
            parameters=(),
            tag="{detail}MemberSums<1, 1>",
            header=_HEADER,
            team=1,
            registers=28 + held,
            effort=_effort(request, 1, n * n, Effort(n**3, 0, 0)),
            workspace=Workspace(()),
        )


def _grid_workspace(request: PlanRequest, down: int, across: int) -> Workspace:
    """Padded so that neither factor's loads meet in a bank, nor those of a warp's other teams."""
    n, dtype, team = request.spec.m, request.spec.dtype, down * across
    spares = range(BANK_BYTES // request.spec.real_dtype.itemsize if team < WARP else 1)
    patches = (across, 1), (1, min(down, WARP // across))

    def waits(workspace: Workspace) -> float:
        ld, stride = workspace.regions[0].ld, workspace.elements(dtype)
        return sum(conflicts(patch, team, ld, stride, dtype.itemsize) for patch in patches)

    return min((Workspace(exponential_regions(n, n | 1, spare)) for spare in spares), key=waits)


def _by_members(request: PlanRequest) -> Iterator[Schedule]:
    n = request.spec.m
    for down, across in _GRIDS:
        rows, cols, team = ceil_div(n, down), ceil_div(n, across), down * across
        sums = rows * cols
        if across > n or sums * request.words > _MAX_SUM_REGISTERS or (team > WARP and sums < 9):
            continue
        # A load of one word or of two takes one turn, since many lanes share each.
        loads = n * (rows + cols) / min(2, request.words)
        yield Schedule(
            name="members",
            parameters=(("team", team),),
            tag=f"{{detail}}MemberSums<{down}, {across}>",
            header=_HEADER,
            team=team,
            registers=36 + (sums + 2 * (rows + cols)) * request.words,
            effort=_effort(request, team, sums, Effort(n * sums, loads, 15 * n)),
            patches=((min(down, WARP // across), across),) * 2,
            static_shared=reduction_bytes(request, team),
            workspace=_grid_workspace(request, down, across),
        )


def _by_warps(request: PlanRequest) -> Iterator[Schedule]:
    spec, n = request.spec, request.spec.m
    widths = dict.fromkeys(round_up(ceil_div(n, across), 8) for across in (1, 2, 3, 4))
    ld = round_up(n + 4, 8) - 4  # the four lines of a fragment then lie in different banks
    for rows, cols in itertools.product((16, 32)[: 1 + (n > 16)], widths):
        team, sums = WARP * ceil_div(n, rows) * ceil_div(n, cols), rows * cols // WARP
        held = sums * (4 if spec.is_complex else 2)
        registers = 48 + held + (rows + cols) // 4 * min(2, request.words)
        if (
            team > _MAX_WARPS * WARP
            or held > _MAX_SUM_REGISTERS
            or registers > register_limit(team)
        ):
            continue
        steps, loads, arithmetic = round_up(n, 4), rows / 8 + cols / 4, float(sums)
        if request.architecture.fast_fp64:
            # Tensor cores keep the pace of the FP32 units. A widening takes eight of their turns.
            loads = (rows + cols) / WARP
            widening = 8 * loads / (2 if spec.is_complex else 1)
            arithmetic = sums / 2 if spec.precision == "f64" else sums + widening
        yield Schedule(
            name="warps",
            parameters=(("rows", rows), ("cols", cols)),
            tag=f"{{detail}}WarpSums<{rows}, {cols}>",
            header=_HEADER,
            team=team,
            registers=registers,
            effort=_effort(request, team, sums, Effort(steps * arithmetic, steps * loads, 8 * n)),
            patches=((8, 4),) * 2,
            static_shared=reduction_bytes(request, team),
            workspace=Workspace(exponential_regions(n, ld)),
        )


def _in_memory(request: PlanRequest) -> Iterator[Schedule]:
    for schedule in blocked.schedules(request, request.spec.m, "products/blocked.cuh"):
        yield replace(schedule, effort=schedule.effort.times(_IN_MEMORY_COST))


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    yield from _lone_thread(request)
    yield from _by_members(request)
    yield from _by_warps(request)
    if request.spec.m >= _LEAST_BLOCKED_ORDER:
        yield from _in_memory(request)
