"""gesvd for large matrices: one reduction, then bisection, or divide and conquer and products."""

import math
from collections.abc import Iterator

from .._plan.launches import Launch, Target
from .._plan.model import round_up
from .._spec import Spec
from .bands import band_of, bisect, divide_and_conquer
from .copies import copy, extend_by_identity
from .crews import TILE, Crew, crews
from .driver import Operands
from .matrices import Matrices, scratch
from .products import apply_reflectors

_PENDING_COLUMNS = 32
_ROWS_FOR_A_THREAD = 4, 8


def _rows_held(m: int, threads: int) -> int | None:
    return next((rows for rows in _ROWS_FOR_A_THREAD if m <= rows * threads), None)


def _fixed_elements(m: int, n: int, threads: int, rows: int) -> int:
    """What Bidiagonalisation's shared memory starts with."""
    return 2 * _PENDING_COLUMNS + (2 + rows) * threads + round_up(m, TILE) + 2 * round_up(n, TILE)


def singular_value_decomposition(
    a: Matrices,
    s: Matrices,
    u: Matrices | None,
    vt: Matrices | None,
    info: Matrices,
    crew: Crew,
    target: Target,
) -> Iterator[Launch]:
    """u and vt may be square or have only a vector for each value, and one may be a's memory."""
    if a.rows < a.cols:
        a, u, vt = a.transposed(), vt and vt.transposed(), u and u.transposed()
    m, n, band = a.rows, a.cols, band_of(a, is_bidiagonal=True)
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
    yield from crew.launches("bidiagonalise", (rows,), arguments, fixed, [lines, *panels], target)
    if u is None and vt is None:
        yield bisect(band, s)
        return
    v = vt and vt.adjoint()
    vectors = {"left_vectors": u and u.block(0, 0, n, n), "right_vectors": v}
    yield from divide_and_conquer(band, s, vectors, info, target)
    if v:
        yield from apply_reflectors(rights, taus.block(0, 1, n, 1), v, target)
    if u:
        if m > n:
            yield extend_by_identity(u, n)
        yield from apply_reflectors(lefts, taus, u, target)


def variants(spec: Spec, count: int, target: Target) -> list[Crew]:
    (n, m), size = sorted((spec.m, spec.n)), spec.dtype.itemsize

    def fixed_bytes(threads: int) -> float:
        rows = _rows_held(m, threads)
        return _fixed_elements(m, n, threads, rows) * size if rows else math.inf

    return crews(count, m * n * size, fixed_bytes, target)


def is_faster(spec: Spec, count: int, schedule: str) -> bool:
    """Schedules that keep the matrix in registers win wherever they fit."""
    return min(spec.m, spec.n) > 64 and not schedule.startswith(("jacobi", "tile"))


def launches(spec: Spec, operands: Operands, crew: Crew, target: Target) -> Iterator[Launch]:
    a, written, short = operands.read["a"], operands.written, min(spec.m, spec.n)
    u, vt, over = written.get("u"), written.get("vt"), None
    if spec.jobu == "overwrite_vectors":
        u = over = written["a"].block(0, 0, spec.m, short)
    if spec.jobvt == "overwrite_vectors":
        vt = over = written["a"].block(0, 0, short, spec.n)
    if over and over != written["a"] != a:  # no part of a result is left as rubbish
        yield copy(written["a"], a)
    yield from singular_value_decomposition(a, written["s"], u, vt, written["info"], crew, target)
