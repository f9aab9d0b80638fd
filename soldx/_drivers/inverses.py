"""trtri, lauum, potri and getri for large matrices: substitution in an identity, and products.

Each solves with the transposes of its factors, so that X A = I holds to rounding, as in LAPACK.
"""

from collections.abc import Iterator

from .._architectures import WARP
from .._plan.estimate import PROCESSORS
from .._plan.launches import Launch, Target
from .._spec import Spec
from .copies import clear, copy, copy_unless_failed, extend_by_identity
from .driver import Operands, Way, is_staged
from .kernels import Kernel
from .lu import interchange
from .matrices import Matrices, scratch
from .products import multiply
from .triangular import solve


def _room_like(a: Matrices, name: str) -> Matrices:
    room = scratch(name, a.dtype, a.count, a.rows, a.cols)
    return room.transposed() if a.by_rows else room


def _invert(
    x: Matrices, a: Matrices, info: Matrices, target: Target, upper: bool, unit: bool = False
) -> Iterator[Launch]:
    """x becomes the whole inverse of a triangle of a. `info` says if that is singular."""
    reporting = Kernel("zero_pivot", "report_zero_pivot", WARP)
    yield clear(info) if unit else reporting.launch(a.count, info, a)
    yield extend_by_identity(x, 0)
    yield from solve(a.transposed(), x.transposed(), target, not upper, unit, is_alike=True)


def _trtri(spec: Spec, operands: Operands, target: Target) -> Iterator[Launch]:
    a, info, unit = operands.written["a"], operands.written["info"], spec.diag == "unit"
    x = _room_like(a, "inverse")
    yield from _invert(x, a, info, target, spec.is_upper, unit)
    yield copy_unless_failed(a, x, info, spec.fill_mode, has_diagonal=not unit)


def _lower(spec: Spec, a: Matrices) -> Matrices:
    return a.adjoint() if spec.is_upper else a


def _lauum(spec: Spec, operands: Operands, target: Target) -> Iterator[Launch]:
    l = _lower(spec, operands.written["a"])
    x = _room_like(l, "triangle")
    yield copy(x, l, "lower")
    yield multiply(l, x.adjoint(), x, target, part="lower", is_hermitian=True)


def _potri(spec: Spec, operands: Operands, target: Target) -> Iterator[Launch]:
    l, info = _lower(spec, operands.written["a"]), operands.written["info"]
    x, product = _room_like(l, "inverse"), _room_like(l, "product")
    yield from _invert(x, l, info, target, upper=False)
    yield multiply(product, x.adjoint(), x, target, part="lower", is_hermitian=True)
    yield copy_unless_failed(l, product, info, "lower")


def _getri(spec: Spec, operands: Operands, target: Target) -> Iterator[Launch]:
    a, info, pivots = operands.written["a"], operands.written["info"], operands.read["ipiv"]
    x = _room_like(a, "inverse")
    yield from operands.in_place("a")
    yield Kernel("zero_pivot", "report_fault_in_factors", WARP).launch(a.count, info, a, pivots)
    yield extend_by_identity(x, 0)
    yield from solve(a.transposed(), x.transposed(), target, upper=False, is_alike=True)
    yield from solve(a.transposed(), x.transposed(), target, upper=True, unit=True)
    yield interchange(x.transposed(), pivots, 0, a.rows, undoes=True)
    yield copy_unless_failed(a, x, info)


_BY_ENTRY = {"trtri": _trtri, "lauum": _lauum, "potri": _potri, "getri": _getri}


def variants(spec: Spec, count: int, target: Target) -> list[Way]:
    return [Way("halves")]


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    return spec.m > 128 and (count < PROCESSORS or not is_staged(spec))


def launches(spec: Spec, operands: Operands, way: Way, target: Target) -> Iterator[Launch]:
    return _BY_ENTRY[spec.routine.entry](spec, operands, target)
