"""geqrf and gelqf for large matrices: a launch for each panel, and two products for its update."""

from collections.abc import Iterator

from .._plan.launches import Launch, Target
from .._plan.model import ceil_div
from .._spec import Spec
from .crews import TILE, Crew, crews
from .driver import Operands
from .kernels import Kernel
from .matrices import Matrices, scratch
from .products import apply_block


def _fixed_elements(threads: int) -> int:
    """PanelQr::Near."""
    return 2 * (threads + TILE) + TILE * (2 * TILE + 1)


def panel_crews(rows: int, itemsize: int, count: int, target: Target) -> list[Crew]:
    step_bytes = 2 * rows * TILE * itemsize  # a step writes the panel too
    return crews(count, step_bytes, lambda threads: _fixed_elements(threads) * itemsize, target)


def factor(a: Matrices, tau: Matrices, crew: Crew, target: Target) -> Iterator[Launch]:
    """a and tau as geqrf leaves them."""
    dtype, count, short = a.dtype, a.count, min(a.rows, a.cols)
    v, y = (scratch(f"panel's {name}", dtype, count, a.rows, TILE) for name in "VY")
    exchange = scratch("panel's sums", dtype, count, 2 * (crew.blocks + 1) * TILE)
    projections = scratch("panel's projections", dtype, count, TILE, a.cols)
    tiles = [(TILE**2,)] * ceil_div(a.rows, TILE * crew.blocks)
    for first in range(0, short, TILE):
        rows, width = a.rows - first, min(TILE, short - first)
        block = v.block(0, 0, rows, width), y.block(0, 0, rows, width)
        panel, taus = a.block(first, first, rows, width), tau.block(first, 0, width, 1)
        yield from crew.launches(
            Kernel("qr_panel", "factor_panel", crew.threads),
            (panel, taus, *block, exchange),
            _fixed_elements(crew.threads),
            tiles,
            target,
            is_private=True,
        )
        if first + width < a.cols:
            yield from apply_block(*block, a.starting(first, first + width), projections, target)


def _rows(spec: Spec) -> int:
    return spec.n if spec.arguments[0].mirrored else spec.m


def variants(spec: Spec, count: int, target: Target) -> list[Crew]:
    return panel_crews(_rows(spec), spec.dtype.itemsize, count, target)


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    return spec.m * spec.n > 400**2 or _rows(spec) > 1024


def launches(spec: Spec, operands: Operands, crew: Crew, target: Target) -> Iterator[Launch]:
    yield from operands.in_place("a")
    a = operands.written["a"]
    a = a.adjoint() if spec.arguments[0].mirrored else a
    yield from factor(a, operands.written["tau"], crew, target)
