"""potrf, potrs and posv for large matrices. They go by panels, with products between."""

from collections.abc import Iterator

from .._plan.estimate import PROCESSORS
from .._plan.launches import Launch, Target
from .._spec import Spec
from .driver import Operands, Way, is_staged, stays_in_cache
from .kernels import Kernel
from .matrices import Matrices
from .products import multiply
from .triangular import BAND, is_large_solve, leaf_order, solve, unless_failed

# One product brings a panel up to date; or each panel updates all the rest, which passes over more
# memory but has tiles enough for a whole GPU.
LEFT_LOOKING, RIGHT_LOOKING = Way("left-looking"), Way("right-looking")


def factor(
    a: Matrices, info: Matrices, target: Target, way: Way = LEFT_LOOKING
) -> Iterator[Launch]:
    """Of the lower triangle, in place."""
    n, leaf = a.rows, leaf_order(a.dtype)
    kernel = Kernel("triangles", "factor_triangle", leaf**2 // BAND, (leaf,), 2)
    for first in range(0, n, leaf):
        width, rows = min(leaf, n - first), n - first
        if first:
            depth, cols = (first, width) if way == LEFT_LOOKING else (leaf, rows)
            earlier = a.block(first, first - depth, rows, depth)
            beside = earlier.block(0, 0, cols, depth).adjoint()
            yield multiply(
                a.block(first, first, rows, cols), earlier, beside, target, -1, 1, "lower"
            )
        triangle = a.block(first, first, width, width)
        yield kernel.launch(a.count, triangle, info, first)
        if rows > width:
            below = a.block(first + width, first, rows - width, width)
            yield from solve(triangle, below.adjoint(), target)


def variants(spec: Spec, count: int, target: Target) -> list[Way]:
    ways = [LEFT_LOOKING, RIGHT_LOOKING] if spec.arguments[0].is_written else [LEFT_LOOKING]
    return ways[::-1] if stays_in_cache(spec, count) else ways


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    if spec.routine.uses_k and (spec.k >= 128 or not spec.arguments[0].is_written):
        return is_large_solve(spec.m, spec.k)
    if count <= PROCESSORS // (2 if spec.is_complex else 4):  # one launch would leave the GPU idle
        return not is_staged(spec)
    return spec.m > (448 if count < PROCESSORS else 512)


def launches(spec: Spec, operands: Operands, way: Way, target: Target) -> Iterator[Launch]:
    a = operands.written.get("a") or operands.read["a"]
    lower = a.adjoint() if spec.is_upper else a
    if "a" in operands.written:
        yield from operands.in_place("a")
        yield from factor(lower, operands.written["info"], target, way)

    def solves(b: Matrices) -> Iterator[Launch]:
        yield from solve(lower, b, target)
        yield from solve(lower.adjoint(), b, target, upper=True)

    if "b" in operands.written:
        yield from unless_failed(operands, solves)
