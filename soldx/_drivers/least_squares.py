"""gels for large matrices: QR by panels, block reflectors and a substitution."""

from collections.abc import Iterator

import numpy as np

from .._plan.launches import Launch, Target
from .._spec import Spec
from . import qr
from .copies import clear, copy, measure, rescale
from .crews import Crew
from .driver import Operands
from .matrices import scratch
from .products import apply_reflectors
from .triangular import solve

variants, is_faster = qr.variants, qr.is_faster


def launches(spec: Spec, operands: Operands, crew: Crew, target: Target) -> Iterator[Launch]:
    """As in qr/least_squares.cuh, every case is one of two on a matrix that is not wide."""
    yield from operands.in_place("a")
    yield from operands.in_place("b")
    a, tau, b = (operands.written[name] for name in ("a", "tau", "b"))
    is_wide = a.rows < a.cols
    a = a.adjoint() if is_wide else a
    b = b.adjoint().transposed() if spec.transpose == "transposed" else b
    (m, n), fits = (a.rows, a.cols), is_wide == spec.is_transposed
    r, top, rest = a.block(0, 0, n, n), b.block(0, 0, n, b.cols), b.starting(n, 0)

    a_size, b_size = (scratch(f"size of {x}", np.dtype(np.int32), a.count, 1) for x in "AB")
    one = a_size._replace(rows=0)
    for matrix, size in (a, a_size), (b if fits else top, b_size):
        yield from measure(size, matrix)
        yield rescale(matrix, size, one)
    yield from qr.factor(a, tau, crew, target)
    v = scratch("reflectors", a.dtype, a.count, m, n)
    yield copy(v, a)
    if fits:
        yield from apply_reflectors(v, tau, b, target, adjoint=True)
        yield from solve(r, top, target, upper=True)
        yield from [rescale(rest, one, b_size)] * (m > n)
    else:
        yield from solve(r.adjoint(), top, target)
        yield from [clear(rest)] * (m > n)
        yield from apply_reflectors(v, tau, b, target)
    yield rescale(r, one, a_size, "upper")
    yield rescale(top if fits else b, a_size, b_size)
