"""Schedules for matrix products (templates/products)."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..._architectures import WARP
from ..model import Effort, PlanRequest, Schedule, ceil_div
from . import blocked
from .register_caps import FOUR_WARPS
from .tile import MAX_TILE_REGISTERS, POWERS

MAX_UNROLLED = 1024  # real multiply-adds in the text of the inner loop
MIN_SHARE = 8  # of the inner dimension, for a lane's part to be worth a reduction
SLOT_LIMITS = ((4, 4), (8, 4), (8, 8))  # of the sums that a lane holds

LOAD_LATENCY = 40  # cycles that a pass of the inner loop waits for its first elements


class _Cover(NamedTuple):
    """The tiles that cover C."""

    down: int
    across: int
    is_triangular: bool

    @property
    def computed(self) -> int:
        """Roughly how many are computed."""
        whole = self.down * self.across
        return (whole + min(self.down, self.across)) // 2 if self.is_triangular else whole


def _cover(request: PlanRequest, height: int, width: int) -> _Cover:
    spec = request.spec
    return _Cover(ceil_div(spec.m, height), ceil_div(spec.n, width), request.main.part != "whole")


def _rereads(request: PlanRequest, cover: _Cover) -> float:
    spec = request.spec
    read = cover.computed * (spec.m / cover.down + spec.n / cover.across) * spec.k
    return max(0, read - sum(a.elements for a in spec.arguments[:-1]))


def _teams(request: PlanRequest, cover: _Cover) -> list[int]:
    """Those of whole warps in which most warps have a tile."""
    return [team for team in request.team_sizes if team < 2 * WARP * cover.computed]


def _patches(request: PlanRequest, p: int, q: int, d: int) -> tuple[tuple[int, int], ...]:
    *factors, _ = request.spec.arguments
    return *((p, d), (d, q))[: len(factors)], (p, q)


def _evened(extent: int, lanes: int, limit: int) -> int:
    """The fewest slots that need no more tiles than `limit` slots do."""
    slots = ceil_div(extent, lanes)
    return ceil_div(slots, ceil_div(slots, limit))


def _held(request: PlanRequest, sums: int, rows: int, cols: int) -> int:
    """Registers for a lane's sums, and for the factors of this step and the next."""
    return (sums + 2 * (rows + cols)) * request.words


def _slot_shapes(request: PlanRequest, p: int, q: int, d: int) -> list[tuple[int, int]]:
    spec, lanes = request.spec, p * q * d
    whole = ceil_div(spec.m, p), ceil_div(spec.n, q)
    fits = _held(request, whole[0] * whole[1], *whole) <= MAX_TILE_REGISTERS
    # A thread that walks over several tiles needs run-time indices, so its operands could not be in
    # registers. Other teams smaller than a warp are for problems that one tile covers.
    if (lanes == 1 and fits) or 1 < lanes < WARP or d > 1:
        return [whole] * fits
    tiled = [(_evened(spec.m, p, rows), _evened(spec.n, q, cols)) for rows, cols in SLOT_LIMITS]
    shapes = dict.fromkeys([whole, *tiled])
    return [(r, c) for r, c in shapes if _held(request, r * c, r, c) <= MAX_TILE_REGISTERS]


def _outer_products(
    request: PlanRequest, p: int, q: int, d: int, rows: int, cols: int
) -> Iterator[Schedule]:
    spec, cover = request.spec, _cover(request, p * rows, q * cols)
    sums = rows * cols
    if cover.is_triangular and cover.computed == 1:
        sums = sum(r * p + p > c * q for r in range(rows) for c in range(cols))
    steps, text = ceil_div(spec.k, d), sums * (4 if spec.is_complex else 1)
    is_short = steps * text <= MAX_UNROLLED and steps <= 16
    unrolled = steps if is_short else max(1, min(4, MAX_UNROLLED // text))
    shuffles = sums * (d.bit_length() - 1)
    for team in _teams(request, cover) if p * q * d == WARP else [p * q * d]:
        rounds = ceil_div(cover.computed, ceil_div(team, WARP))
        shape = {"p": p, "q": q, "d": d, "rows": rows, "cols": cols}
        yield Schedule(
            name="outer_products",
            parameters=(*shape.items(), ("team", team)),
            tag=f"{{detail}}OuterProducts<{p}, {q}, {d}, {rows}, {cols}, {unrolled}>",
            header="products/registers.cuh",
            team=team,
            registers=28 + _held(request, sums, rows, cols),
            effort=Effort(
                rounds * (sums * (steps + 3) + shuffles + 20),
                rounds * (steps * (rows + cols) + shuffles + sums),
                rounds * (LOAD_LATENCY * ceil_div(steps, unrolled) + 100),
                _rereads(request, cover),
            ),
            patches=_patches(request, p, q, d),
        )


def _blocked(request: PlanRequest, width: int, height: int) -> Iterator[Schedule]:
    spec, cover = request.spec, _cover(request, height, width)
    sums, steps = width * height // WARP, ceil_div(spec.k, 4) * 4
    registers = blocked.registers(request, width, height)
    # For each inner index, a lane loads this many elements, and its sums cost this much.
    loads, cost = height / 8 + width / 4, 1.0
    if request.architecture.fast_fp64:
        # Tensor cores are twice as fast as the FP64 units, and as fast as the FP32 ones, before
        # the widening: a conversion takes as long as eight multiply-adds.
        loads = (height + width) / WARP
        widening = 8 * loads / sums / (2 if spec.is_complex else 1)
        cost = 0.5 if spec.precision == "f64" else 1 + widening
    for team in _teams(request, cover):
        rounds = ceil_div(cover.computed, team // WARP)
        yield Schedule(
            name="blocked",
            parameters=(("width", width), ("height", height), ("team", team)),
            tag=blocked.tag(request, width, height),
            header="products/blocked.cuh",
            team=team,
            registers=registers,
            effort=Effort(
                rounds * (sums * (steps * cost + 6) + 40),
                rounds * (steps * loads + sums),
                rounds * (LOAD_LATENCY * ceil_div(steps, 4) + 200),
                _rereads(request, cover),
            ),
            patches=_patches(request, 8, 8, 4),
            # Left to itself, ptxas spills a few values to fit one more block. A lower cap would ask
            # for more resident blocks than some GPUs allow.
            register_cap=max(FOUR_WARPS, registers + 32),
        )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec = request.spec
    for p, q, d in itertools.product(POWERS, repeat=3):
        if p * q * d > WARP or p >= 2 * spec.m or q >= 2 * spec.n:
            continue
        # A lane loads the fewest elements when its sums form a square.
        tall, wide = q * spec.m, p * spec.n
        is_even = (tall <= 4 * wide or q == 1) and (wide <= 4 * tall or p == 1)
        if is_even and (d == 1 or d * MIN_SHARE <= spec.k):
            for rows, cols in _slot_shapes(request, p, q, d):
                yield from _outer_products(request, p, q, d, rows, cols)
    for width, height in blocked.shapes(request):
        yield from _blocked(request, width, height)
