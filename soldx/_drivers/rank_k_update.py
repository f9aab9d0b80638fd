"""herk and syrk for large matrices: a block for each tile of the result's triangle."""

from collections.abc import Iterator

from .._plan.launches import Launch, Target
from .._spec import Spec
from . import gemm
from .driver import Operands, Way
from .matrices import operated
from .products import multiply

variants, is_faster = gemm.variants, gemm.is_faster


def launches(spec: Spec, operands: Operands, way: Way, target: Target) -> Iterator[Launch]:
    x, c = operated(operands.read["a"], spec.transpose), operands.written["c"]
    is_hermitian = spec.routine.values[0].element == "real"
    y = x.adjoint() if is_hermitian else x.transposed()
    if spec.is_upper:
        x, y, c = y.transposed(), x.transposed(), c.transposed()
    alpha, beta = operands.numbers
    yield multiply(c, x, y, target, alpha, beta, "lower", is_hermitian)
