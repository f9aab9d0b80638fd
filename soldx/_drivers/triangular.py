"""trsm for large triangles: halves, down to small triangles, with a product between each two."""

from collections.abc import Callable, Iterator

from .._plan.launches import Launch, Target
from .._plan.model import ceil_div, round_up
from .._spec import Spec
from .copies import copy, restore_failed
from .driver import Operands, Way
from .kernels import Kernel
from .matrices import DType, Matrices, operated, scratch
from .products import multiply

BAND = 16  # band_width of large/triangles.cuh


def leaf_order(dtype: DType) -> int:
    return 32 if dtype.itemsize == 16 else 64


def halved(order: int, unit: int) -> int:
    return round_up(ceil_div(order, 2), unit)


def solve(
    a: Matrices,
    b: Matrices,
    target: Target,
    upper: bool = False,
    unit: bool = False,
    is_alike: bool = False,
) -> Iterator[Launch]:
    """b <- inverse(a) b, for a's lower or upper triangle.

    If b `is_alike`, it has zeros beside a triangle like a's, which is its last columns if lower and
    its first if upper. Most of them are then passed over.
    """
    n, leaf, size = a.rows, leaf_order(a.dtype), a.dtype.itemsize
    if n <= leaf:
        kernel = Kernel("triangles", "substitute_triangle", leaf**2 // BAND, (leaf, upper, unit), 2)
        shared_bytes = leaf * ((leaf + BAND + 2) * size + 16)
        yield kernel.launch(b.count * ceil_div(b.cols, leaf), a, b, shared_bytes=shared_bytes)
        return
    half = halved(n, leaf)
    (i, done), (k, rest) = ((0, half), (half, n - half))[:: -1 if upper else 1]
    left, cols = rest * (is_alike and upper), b.cols - rest * is_alike
    solved, others = b.block(i, left, done, cols), b.block(k, left, rest, cols)
    yield from solve(a.block(i, i, done, done), solved, target, upper, unit, is_alike)
    yield multiply(others, a.block(k, i, rest, done), solved, target, -1, 1)
    others = b.block(k, 0, rest, b.cols)
    yield from solve(a.block(k, k, rest, rest), others, target, upper, unit, is_alike)


def unless_failed(
    operands: Operands, solves: Callable[[Matrices], Iterator[Launch]]
) -> Iterator[Launch]:
    """Solves for the operand b, but leaves it as it was where there is an `info` that is not 0."""
    given, b, info = operands.read["b"], operands.written["b"], operands.written.get("info")
    yield from operands.in_place("b")
    if info and given == b:
        given = scratch("right-hand sides", b.dtype, b.count, b.rows, b.cols)
        yield copy(given, b)
    yield from solves(b)
    if info:
        yield restore_failed(b, given, info)


def is_large_solve(order: int, sides: int) -> bool:
    """Whether it is quicker in several launches, with or without its factorisation."""
    return order > 448 or (order >= 192 and sides >= 128)


def variants(spec: Spec, count: int, target: Target) -> list[Way]:
    return [Way("halves")]


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    return is_large_solve(spec.order, spec.m * spec.n // spec.order)


def launches(spec: Spec, operands: Operands, way: Way, target: Target) -> Iterator[Launch]:
    yield from operands.in_place("b")
    a, b = operated(operands.read["a"], spec.transpose), operands.written["b"]
    if spec.is_right:
        a, b = a.transposed(), b.transposed()
    upper = spec.is_upper ^ spec.is_transposed ^ spec.is_right
    yield from solve(a, b, target, upper, spec.diag == "unit")
