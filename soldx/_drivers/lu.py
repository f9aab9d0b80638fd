"""getrf, getrs and gesv with pivoting, for large matrices: panels of 32 columns, and products."""

from collections.abc import Iterator
from typing import NamedTuple

from .._architectures import PORTABLE_CLUSTER_BLOCKS, WARP
from .._plan.estimate import PROCESSORS
from .._plan.launches import Launch, Target
from .._plan.model import ceil_div
from .._spec import Spec
from .crews import TILE, Crew, crews
from .driver import Operands, Way, stays_in_cache
from .kernels import Kernel
from .matrices import Matrices, operated, scratch
from .products import multiply
from .triangular import halved, is_large_solve, solve, unless_failed

_INTERCHANGE_THREADS, _INTERCHANGE_COLUMNS = 256, 64
_MOST_HELD_WARPS = 12  # most_held_warps of large/held_panel.cuh
# By an element's bytes: the order up to which one launch is quicker on an H100. It lasts longer for
# many real matrices by columns, where the driver's interchanges move a sector for each element.
_MOST_ORDER, _MOST_ORDER_BY_COLUMNS = {4: 192, 8: 176, 16: 144}, {4: 512, 8: 256}


class Steps(NamedTuple):
    crew: Crew  # for the panels that do not lie in registers
    holds: bool = True  # whether those that fit there do
    # If not, each panel updates all the rest at once: fewer launches, but more passes over memory.
    by_halves: bool = True

    @property
    def label(self) -> str:
        kinds = "halves" if self.by_halves else "panels", "held" * self.holds, self.crew.label
        return ", ".join(filter(None, kinds))


def _offers(count: int, itemsize: int) -> int:
    """The elements of two sets of OfferedRow, with one more in each."""
    return 2 * (count + 1) * (TILE + 16 // itemsize)


def interchange(
    a: Matrices, pivots: Matrices, first: int, end: int, skipped: int = 0, undoes: bool = False
) -> Launch:
    blocks = a.count * ceil_div(a.cols - skipped, _INTERCHANGE_COLUMNS)
    kernel = Kernel("lu_panel", "interchange_matrices", _INTERCHANGE_THREADS)
    return kernel.launch(blocks, a, pivots, first, end, skipped, int(undoes))


def _in_registers(
    panel: Matrices, pivots: Matrices, info: Matrices, before: int, target: Target
) -> Launch | None:
    """None if the panel is too tall for one block, or for a cluster where the GPU has them."""
    size = panel.dtype.itemsize
    slots = 1 if size == 16 else 2
    warps = ceil_div(panel.rows, slots * WARP)
    most = PORTABLE_CLUSTER_BLOCKS if target.architecture.has_clusters else 1
    if (blocks := 1 << (ceil_div(warps, _MOST_HELD_WARPS) - 1).bit_length()) > most:
        return None
    # A cluster's barrier costs more than a split saves. Once there is one, idle processors help.
    while 1 < blocks < most and warps > 4 * blocks and 3 * blocks * panel.count < target.processors:
        blocks *= 2
    warps = ceil_div(warps, blocks)
    offers = 2 * (_MOST_HELD_WARPS + PORTABLE_CLUSTER_BLOCKS) * (TILE * size + 16)
    tiles = panel.by_rows * warps * WARP * (128 + size)
    kernel = Kernel("held_panel", "eliminate_held_panel", _MOST_HELD_WARPS * WARP, (slots,))
    launch = kernel.launch(
        panel.count * blocks,
        *(panel, pivots, info, before, blocks),
        shared_bytes=max(offers, tiles),
    )
    text = launch.kernel._replace(cluster=blocks if blocks > 1 else 0)
    return launch._replace(kernel=text, threads=warps * WARP)


def factor(
    a: Matrices, pivots: Matrices, info: Matrices, steps: Steps, target: Target
) -> Iterator[Launch]:
    size, short, crew = a.dtype.itemsize, min(a.rows, a.cols), steps.crew
    exchange = scratch("offered rows", a.dtype, a.count, _offers(crew.blocks, size))

    def eliminate(first: int, end: int) -> Iterator[Launch]:
        """Rows are exchanged across the whole matrix at once."""
        panel = a.block(first, first, a.rows - first, end - first)
        arguments = panel, pivots.starting(first, 0), info, first
        if launch := steps.holds and _in_registers(*arguments, target):
            yield launch
        else:
            yield from crew.launches(
                Kernel("lu_panel", "eliminate_panel", crew.threads),
                (*arguments, exchange),
                _offers(crew.threads // WARP, size),
                [(TILE**2,)] * ceil_div(panel.rows, TILE * crew.blocks),
                target,
                is_private=True,
            )
        if panel.cols < a.cols:
            yield interchange(a, pivots, first, end, panel.cols)

    def update(first: int, middle: int, end: int) -> Iterator[Launch]:
        width, below = middle - first, a.rows - middle
        upper = a.block(first, middle, width, end - middle)
        yield from solve(a.block(first, first, width, width), upper, target, unit=True)
        if below:
            rest = a.block(middle, middle, below, end - middle)
            yield multiply(rest, a.block(middle, first, below, width), upper, target, -1, 1)

    def divide(first: int, end: int) -> Iterator[Launch]:
        if end - first <= TILE:
            yield from eliminate(first, end)
            return
        is_halved = steps.by_halves and end - first > 2 * TILE
        middle = first + (halved(end - first, 2 * TILE) if is_halved else TILE)
        yield from divide(first, middle)
        yield from update(first, middle, end)
        yield from divide(middle, end)

    yield from divide(0, short)
    if short < a.cols:
        yield from update(0, short, a.cols)


def variants(spec: Spec, count: int, target: Target) -> list[Steps] | list[Way]:
    if not spec.arguments[0].is_written:
        return [Way("halves")]
    size = spec.dtype.itemsize
    step_bytes = 2 * spec.m * TILE * size
    crew, *_ = crews(
        count, step_bytes, lambda threads: _offers(threads // WARP, size) * size, target
    )
    by_halves = not stays_in_cache(spec, count)
    return [Steps(crew, by_halves=by_halves), Steps(crew, by_halves=not by_halves)]


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    if not spec.arguments[0].is_written:
        return is_large_solve(spec.m, spec.k)
    if spec.routine.uses_k and min(spec.m, spec.k) >= 128:
        return True
    moves_more = not by_rows and not spec.is_complex and count > PROCESSORS // 2
    most = (_MOST_ORDER_BY_COLUMNS if moves_more else _MOST_ORDER)[spec.dtype.itemsize]
    return spec.m * spec.n > most**2


def launches(spec: Spec, operands: Operands, steps: Steps, target: Target) -> Iterator[Launch]:
    given = {**operands.read, **operands.written}
    a, pivots, is_flipped = given["a"], given["ipiv"], spec.is_transposed
    if "a" in operands.written:
        yield from operands.in_place("a")
        yield from factor(a, pivots, given["info"], steps, target)

    def solves(b: Matrices) -> Iterator[Launch]:
        factors = operated(a, spec.transpose)
        if not is_flipped:
            yield interchange(b, pivots, 0, a.rows)
        yield from solve(factors, b, target, unit=not is_flipped)
        yield from solve(factors, b, target, upper=True, unit=is_flipped)
        if is_flipped:
            yield interchange(b, pivots, 0, a.rows, undoes=True)

    if "b" in given:
        yield from unless_failed(operands, solves)
