"""gesvd for large matrices: one reduction, then bisection, or divide and conquer and products.

A tall matrix is first reduced to a square one by QR.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from .._plan.launches import Launch, Target
from .._plan.model import round_up
from .._spec import Spec
from . import qr
from .bands import Band, band_of, bisect, divide_and_conquer
from .copies import copy, copy_normalised, extend_by_identity
from .crews import TILE, Crew, crews
from .driver import Operands
from .kernels import Kernel
from .matrices import Matrices, scratch
from .products import apply_reflectors

_PENDING_COLUMNS = 32
_ROWS_FOR_A_THREAD = 4, 8


class Crews(NamedTuple):
    reduction: Crew
    qr: Crew | None = None

    @property
    def label(self) -> str:
        return self.reduction.label + (f", after QR with {self.qr.label}" if self.qr else "")


def _rows_held(m: int, threads: int) -> int | None:
    return next((rows for rows in _ROWS_FOR_A_THREAD if m <= rows * threads), None)


def _fixed_elements(m: int, n: int, threads: int, rows: int) -> int:
    """What Bidiagonalisation's shared memory starts with."""
    return 2 * _PENDING_COLUMNS + (2 + rows) * threads + round_up(m, TILE) + 2 * round_up(n, TILE)


def _through_bidiagonal(
    a: Matrices,
    band: Band,
    s: Matrices,
    u: Matrices | None,
    vt: Matrices | None,
    info: Matrices,
    crew: Crew,
    target: Target,
) -> Iterator[Launch]:
    m, n = a.rows, a.cols
    tall, wide = round_up(m, TILE), round_up(n, TILE)
    lefts = scratch("left reflectors", a.dtype, a.count, tall, n)._replace(rows=m)
    rights = scratch("right reflectors", a.dtype, a.count, n, n if vt else 0)
    taus = scratch("taus", a.dtype, a.count, n, 2)

    rows = _rows_held(m, crew.threads)
    assert rows
    fixed = _fixed_elements(m, n, crew.threads, rows)
    parts = crew.blocks * _PENDING_COLUMNS
    lines = m, parts, n, parts, crew.blocks * tall
    panels = (wide * _PENDING_COLUMNS,), (tall * _PENDING_COLUMNS,)
    arguments = a, band.entries, band.scales, lefts, rights, taus, info
    kernel = Kernel("bidiagonalise", "bidiagonalise", crew.threads, (rows,))
    yield from crew.launches(kernel, arguments, fixed, [lines, *panels], target)
    if u is None and vt is None:
        yield bisect(band, s)
        return
    v = vt and vt.adjoint()
    vectors = {"left_vectors": u and u.block(0, 0, n, n), "right_vectors": v}

    def transformed_back(kind: str) -> Iterator[Launch]:
        if kind == "right_vectors" and v:
            yield from apply_reflectors(rights, taus.block(0, 1, n, 1), v, target)
        elif u:
            yield from [extend_by_identity(u, n)] * (m > n)
            yield from apply_reflectors(lefts, taus, u, target)

    yield from divide_and_conquer(band, s, vectors, info, target, transformed_back)


def singular_value_decomposition(
    a: Matrices,
    s: Matrices,
    u: Matrices | None,
    vt: Matrices | None,
    info: Matrices,
    crew: Crews,
    target: Target,
) -> Iterator[Launch]:
    """u and vt may be square or have only a vector for each value, and one may be a's memory."""
    if a.rows < a.cols:
        a, u, vt = a.transposed(), vt and vt.transposed(), u and u.transposed()
    m, n, band = a.rows, a.cols, band_of(a, is_bidiagonal=True, scales=3 if crew.qr else 2)
    if not crew.qr:
        yield from _through_bidiagonal(a, band, s, u, vt, info, crew.reduction, target)
        return
    factored, r = scratch("QR", a.dtype, a.count, m, n), scratch("R", a.dtype, a.count, n, n)
    tau, leading = scratch("tau of QR", a.dtype, a.count, n), u and u.block(0, 0, n, n)
    yield from copy_normalised(factored, a, band.scales.starting(2, 0))
    yield from qr.factor(factored, tau, crew.qr, target)
    yield copy(r, factored.block(0, 0, n, n), "upper")
    yield from _through_bidiagonal(r, band, s, leading, vt, info, crew.reduction, target)
    if u:
        yield extend_by_identity(u, n)
        yield from apply_reflectors(factored, tau, u, target)


def variants(spec: Spec, count: int, target: Target) -> list[Crews]:
    (n, m), size = sorted((spec.m, spec.n)), spec.dtype.itemsize

    def reducing(m: int) -> list[Crew]:
        def fixed_bytes(threads: int) -> float:
            rows = _rows_held(m, threads)
            return _fixed_elements(m, n, threads, rows) * size if rows else math.inf

        return crews(count, m * n * size, fixed_bytes, target)

    direct = list(map(Crews, reducing(m)))
    first = qr.panel_crews(m, size, count, target)[:1] if m > n else []
    after_qr = [Crews(crew, panels) for panels in first for crew in reducing(n)]
    return after_qr + direct if 6 * m >= 11 * n else direct + after_qr


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    """Schedules that keep the matrix in registers win wherever they fit."""
    return min(spec.m, spec.n) > 64 and not schedule.startswith(("jacobi", "tile"))


def launches(spec: Spec, operands: Operands, crew: Crews, target: Target) -> Iterator[Launch]:
    a, written, short = operands.read["a"], operands.written, min(spec.m, spec.n)
    u, vt, over = written.get("u"), written.get("vt"), None
    if spec.jobu == "overwrite_vectors":
        u = over = written["a"].block(0, 0, spec.m, short)
    if spec.jobvt == "overwrite_vectors":
        vt = over = written["a"].block(0, 0, short, spec.n)
    if over and over != written["a"]:  # no part of a result is left as rubbish
        yield from operands.in_place("a")
    yield from singular_value_decomposition(a, written["s"], u, vt, written["info"], crew, target)
