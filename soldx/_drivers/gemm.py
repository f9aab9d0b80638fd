"""gemm for large matrices: a block for each tile of the result."""

from collections.abc import Iterator

from .._plan.launches import Launch, Target
from .._spec import Spec
from .driver import Operands, Way
from .matrices import operated
from .products import multiply


def variants(spec: Spec, count: int, target: Target) -> list[Way]:
    return [Way("tiles")]


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    return spec.m * spec.n > 128**2


def launches(spec: Spec, operands: Operands, way: Way, target: Target) -> Iterator[Launch]:
    yield from operands.in_place("c")
    a = operated(operands.read["a"], spec.transpose)
    b = operated(operands.read["b"], spec.transpose_b)
    alpha, beta = operands.numbers
    yield multiply(operands.written["c"], a, b, target, alpha, beta)
