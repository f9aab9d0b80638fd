"""getrf, getrs and gesv with pivoting, for large matrices: halves, down to panels of 32 columns."""

from collections.abc import Iterator

from .._architectures import WARP
from .._plan.launches import Launch, Target
from .._plan.model import ceil_div
from .._spec import Spec
from .crews import TILE, Crew, crews
from .driver import Operands, Way
from .kernels import Kernel
from .matrices import Matrices, operated, scratch
from .products import multiply
from .triangular import halved, is_large_solve, solve, unless_failed

_INTERCHANGE_THREADS, _INTERCHANGE_COLUMNS = 256, 64


def _offers(count: int, itemsize: int) -> int:
    """The elements of two sets of OfferedRow, with one more in each."""
    return 2 * (count + 1) * (TILE + 16 // itemsize)


def interchange(
    a: Matrices, pivots: Matrices, first: int, end: int, skipped: int = 0, undoes: bool = False
) -> Launch:
    blocks = a.count * ceil_div(a.cols - skipped, _INTERCHANGE_COLUMNS)
    kernel = Kernel("lu_panel", "interchange_matrices", _INTERCHANGE_THREADS)
    return kernel.launch(blocks, a, pivots, first, end, skipped, int(undoes))


def factor(
    a: Matrices, pivots: Matrices, info: Matrices, crew: Crew, target: Target
) -> Iterator[Launch]:
    size, short = a.dtype.itemsize, min(a.rows, a.cols)
    exchange = scratch("offered rows", a.dtype, a.count, _offers(crew.blocks, size))

    def eliminate(first: int, end: int) -> Iterator[Launch]:
        """Rows are exchanged across the whole matrix at once."""
        panel = a.block(first, first, a.rows - first, end - first)
        yield from crew.launches(
            Kernel("lu_panel", "eliminate_panel", crew.threads),
            (panel, pivots.starting(first, 0), info, first, exchange),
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

    def by_halves(first: int, end: int) -> Iterator[Launch]:
        if end - first <= TILE:
            yield from eliminate(first, end)
            return
        middle = first + halved(end - first, TILE if end - first <= 2 * TILE else 2 * TILE)
        yield from by_halves(first, middle)
        yield from update(first, middle, end)
        yield from by_halves(middle, end)

    yield from by_halves(0, short)
    if short < a.cols:
        yield from update(0, short, a.cols)


def variants(spec: Spec, count: int, target: Target) -> list[Crew] | list[Way]:
    if not spec.arguments[0].is_written:
        return [Way("halves")]
    size = spec.dtype.itemsize
    step_bytes = 2 * spec.m * TILE * size
    return crews(count, step_bytes, lambda threads: _offers(threads // WARP, size) * size, target)


def is_faster(spec: Spec, count: int, schedule: str) -> bool:
    return is_large_solve(spec.m, spec.k) if spec.routine.uses_k else spec.m * spec.n > 512**2


def launches(spec: Spec, operands: Operands, crew: Crew, target: Target) -> Iterator[Launch]:
    given = {**operands.read, **operands.written}
    a, pivots, is_flipped = given["a"], given["ipiv"], spec.is_transposed
    if "a" in operands.written:
        yield from operands.in_place("a")
        yield from factor(a, pivots, given["info"], crew, target)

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
