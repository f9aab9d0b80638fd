"""hegv for large matrices: Cholesky, and solves or products on each side of a standard problem."""

from collections.abc import Iterator

from .._architectures import WARP
from .._plan.launches import Launch, Target
from .._spec import Spec
from . import cholesky, hermitian_eigen
from .copies import copy, expand_hermitian
from .crews import Crew
from .driver import Operands
from .kernels import Kernel
from .matrices import scratch
from .products import multiply
from .triangular import solve

variants = hermitian_eigen.variants


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    """Past order 96, only a tile of the lower triangle leaves room for the steps around it."""
    is_crowded = spec.m > 96 and not schedule.startswith("tile")
    return is_crowded or hermitian_eigen.is_faster(spec, count, schedule, by_rows)


def launches(spec: Spec, operands: Operands, crew: Crew, target: Target) -> Iterator[Launch]:
    written, n = operands.written, spec.m
    a, l = (x.adjoint() if spec.is_upper else x for x in (operands.read["a"], written["b"]))
    info, vectors = written["info"], written["a"] if spec.has_vectors else None
    minors = scratch("failed minors", info.dtype, a.count, 1)
    c, factor, half = (scratch(name, a.dtype, a.count, n, n) for name in ("C", "L", "A L"))
    yield from operands.in_place("b")
    yield from cholesky.factor(l, minors, target)
    yield expand_hermitian(c, a)
    if spec.eig_type == 1:
        yield from solve(l, c, target)
        yield from solve(l, c.adjoint(), target)
    else:
        yield copy(factor, l, "lower")
        yield multiply(half, c, factor, target)
        yield multiply(c, factor.adjoint(), half, target)
    yield from hermitian_eigen.hermitian_eigen(c, written["w"], vectors, info, crew, target)
    if vectors and spec.eig_type == 3:
        factor, standard = (scratch(name, a.dtype, a.count, n, n) for name in ("L again", "Y"))
        yield from (copy(factor, l, "lower"), copy(standard, vectors))
        yield multiply(vectors, factor, standard, target)
    elif vectors:
        yield from solve(l.adjoint(), vectors, target, upper=True)
    yield Kernel("triangles", "report_factor", WARP).launch(a.count, info, minors, l)
