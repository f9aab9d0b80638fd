"""gesvd for large matrices: one reduction, then bisection, or divide and conquer and products."""

from collections.abc import Iterator

from .._plan.launches import Launch, Target
from .._plan.model import ceil_div, round_up
from .bands import band_of, bisect, divide_and_conquer
from .copies import extend_by_identity
from .crews import TILE, Crew
from .matrices import Matrices, scratch
from .products import apply_reflectors

_PENDING_COLUMNS = 32
MOST_ROWS_FOR_A_THREAD = 8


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

    rows = round_up(ceil_div(m, crew.threads), MOST_ROWS_FOR_A_THREAD // 2)
    fixed = 2 * _PENDING_COLUMNS + (2 + rows) * crew.threads + tall + 2 * wide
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
