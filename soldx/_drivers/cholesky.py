"""potrf, potrs and posv for large matrices. Each panel is brought up to date by one product."""

from collections.abc import Iterator

from .._plan.estimate import PROCESSORS
from .._plan.launches import Launch, Target
from .._spec import Spec
from .driver import Operands, Way
from .kernels import Kernel
from .matrices import Matrices
from .products import multiply
from .triangular import BAND, is_large_solve, leaf_order, solve, unless_failed


def factor(a: Matrices, info: Matrices, target: Target) -> Iterator[Launch]:
    """Of the lower triangle, in place."""
    n, leaf = a.rows, leaf_order(a.dtype)
    kernel = Kernel("triangles", "factor_triangle", leaf**2 // BAND, (leaf,), 2)
    for first in range(0, n, leaf):
        width = min(leaf, n - first)
        panel, earlier = (
            a.block(first, first, n - first, width),
            a.block(first, 0, n - first, first),
        )
        if first:
            beside = earlier.block(0, 0, width, first).adjoint()
            yield multiply(panel, earlier, beside, target, -1, 1, "lower")
        triangle = panel.block(0, 0, width, width)
        yield kernel.launch(a.count, triangle, info, first)
        if panel.rows > width:
            yield from solve(triangle, panel.starting(width, 0).adjoint(), target)


def variants(spec: Spec, count: int, target: Target) -> list[Way]:
    return [Way("panels")]


def is_faster(spec: Spec, count: int, schedule: str) -> bool:
    if spec.routine.uses_k and (spec.k >= 128 or not spec.arguments[0].is_written):
        return is_large_solve(spec.m, spec.k)
    return spec.m > (448 if count < PROCESSORS else 512)


def launches(spec: Spec, operands: Operands, way: Way, target: Target) -> Iterator[Launch]:
    a = operands.written.get("a") or operands.read["a"]
    lower = a.adjoint() if spec.is_upper else a
    if "a" in operands.written:
        yield from operands.in_place("a")
        yield from factor(lower, operands.written["info"], target)

    def solves(b: Matrices) -> Iterator[Launch]:
        yield from solve(lower, b, target)
        yield from solve(lower.adjoint(), b, target, upper=True)

    if "b" in operands.written:
        yield from unless_failed(operands, solves)
