"""Least squares and pseudo-inverses through the triangle of a QR factorisation.

The triangle has the matrix's singular values. Where none of them is dropped, substitution gives the
answer, so only the other problems get singular vectors. Matrices arrive with a size near 1, and a
cutoff is a fraction of the largest singular value.
"""

from typing import Any, NamedTuple

import numpy as np

from .._spec.rules import MAX_OPERAND_ELEMENTS
from .recipes import Array
from .routines import (
    adjoint,
    called_where,
    diagonal,
    for_matrix,
    is_on_diagonal,
    routine,
    with_zero_columns,
    with_zero_rows,
)
from .scaling import magnitude, rounding, squared_magnitude
from .singular import svd

_PLAIN, _ADJOINT = "non_transposed", "conj_transposed"
_SELDOM, _USUALLY = 1 / 64, 63 / 64
# QR does not pivot, so a dependent column may leave several times the rounding on the diagonal.
_SUSPECT_ROUNDINGS = 16
# For each singular value. Past that the sides cost more than any factorisation, and products with
# singular vectors share them among more blocks than reflectors do.
_MOST_SIDES = 16


class Solution(NamedTuple):
    x: Array
    misfit: Array  # if the columns are independent, each of its own has a residual's norm
    s: Array
    is_kept: Array  # for each of s
    failed: Array


def is_kept(s: Array, cutoff: Array) -> Array:
    return s > cutoff[..., None] * s.max(axis=-1, keepdims=True)


def reciprocals(s: Array, kept: Array) -> Array:
    """As a column, with zeros for the values that are dropped."""
    return np.where(kept, 1 / s, 0)[..., None]


def _either(flags: Array, chosen: Array, other: Array) -> Array:
    """By a flag for each problem."""
    return np.where(flags[(..., *[None] * (chosen.ndim - flags.ndim))], chosen, other)


def _triplets(wanted: Array, triangle: Array) -> Any:
    return called_where(wanted, _SELDOM, for_matrix("gesvd", triangle, job="all_vectors"), triangle)


def _product(wanted: Array, a: Array, b: Array, modes: tuple[str, str], like: Array) -> Array:
    """op(a) op(b) for a square a, where it is wanted. `like` has the result's shape."""
    gemm = routine("gemm", a.dtype, (*like.shape[-2:], a.shape[-1]), transposes=modes)
    return called_where(wanted, _SELDOM, gemm, a, b, like, values=(1, 0)).c


def _reflected(packed: Array, tau: Array, c: Array, transpose: str, side: str = "left") -> Array:
    size = *c.shape[-2:], tau.shape[-1]
    return routine("unmqr", c.dtype, size, transpose=transpose, side=side)(packed, tau, c).c


def _times_q(packed: Array, tau: Array, y: Array) -> Array:
    """By as many columns of Q as y has rows."""
    longer = with_zero_rows(y, packed.shape[-2] - y.shape[-2])
    return _reflected(packed, tau, longer, _PLAIN)


def _by_triangle(r: Array, c: Array, cutoff: Array, is_adjoint: bool, sizes: Any) -> Solution:
    """For the upper triangle r, or for its adjoint.

    Its diagonal shows most deficient problems at once, which spares them a second reduction.
    """
    pivots = magnitude(diagonal(r))
    is_own: Array = sizes.holds(r[..., 0], "k") if sizes else np.True_
    doubt = cutoff + _SUSPECT_ROUNDINGS * rounding(r.shape[-2:], r.dtype)
    is_suspect = (is_own & ~is_kept(pivots, doubt)).any(axis=-1)
    divisor = r
    if sizes:  # a problem that is not of the padded shape's kind leaves a trapezoid
        is_suspect |= sizes.m > sizes.n if is_adjoint else sizes.m < sizes.n
        divisor = np.where(is_own[..., None, :], r, is_on_diagonal(r))
    own_c = np.where(is_own[..., None], c, 0) if sizes else c
    transpose = _ADJOINT if is_adjoint else _PLAIN
    substituted = for_matrix("trsm", c, lower=False, transpose=transpose)(divisor, own_c).b

    alone = called_where(~is_suspect, _USUALLY, for_matrix("gesvd", r, job="no_vectors"), r)
    is_full = np.where(is_suspect, False, (~is_own | is_kept(alone.s, cutoff)).all(axis=-1))
    _, s, u, vh, info = _triplets(~is_full, r)
    s = _either(is_full, alone.s, s)
    kept, modes = is_own & is_kept(s, cutoff), (_PLAIN if is_adjoint else _ADJOINT, _PLAIN)
    first, second = (vh, u) if is_adjoint else (u, vh)
    projected = _product(~is_full, first, c, modes, c)
    truncated = _product(~is_full, second, reciprocals(s, kept) * projected, modes, c)
    x = _either(is_full, substituted, truncated)
    misfit = c - (adjoint(vh) @ np.where(kept[..., None], projected, 0) if is_adjoint else own_c)
    return Solution(x, misfit, s, kept, np.where(is_full, alone.info, info) != 0)


def solved_by_triplets(a: Array, b: Array, cutoff: Array, sizes: Any) -> Solution:
    """As `solved`, with singular vectors for every problem."""
    u, s, vh = svd(a, full_matrices=False)
    kept = is_kept(s, cutoff) & (sizes.holds(s, "k") if sizes else True)
    projected = adjoint(u) @ b
    x = adjoint(vh) @ (reciprocals(s, kept) * projected)
    fitted = u @ (np.where(kept[..., None], projected, 0) if sizes else projected)
    return Solution(x, b - fitted, s, kept, np.isnan(s[..., 0]))


def solved(a: Array, b: Array, cutoff: Array, sizes: Any) -> Solution:
    """The shortest x that minimises |a x - b|. With `sizes`, both are padded with zeros."""
    (m, n), sides = a.shape[-2:], b.shape[-1]
    if sides > _MOST_SIDES * min(m, n) or max(m, n) * sides > MAX_OPERAND_ELEMENTS:
        return solved_by_triplets(a, b, cutoff, sizes)
    if m < n:
        packed, tau = for_matrix("geqrf", adjoint(a))(adjoint(a))
        found = _by_triangle(np.triu(packed[..., :m, :]), b, cutoff, True, sizes)
        return found._replace(x=_times_q(packed, tau, found.x))
    if sides == 1 and m * (n + 1) <= MAX_OPERAND_ELEMENTS:
        # As one more column, it ends with the norm of its residual.
        joined = np.concatenate([a, b], axis=-1)
        packed = for_matrix("geqrf", joined)(joined).a
        c = packed[..., : n + 1, n:]
    else:
        packed, tau = for_matrix("geqrf", a)(a)
        c = _reflected(packed, tau, b, _ADJOINT)
    found = _by_triangle(np.triu(packed[..., :n, :n]), c[..., :n, :], cutoff, False, sizes)
    rest = c[..., n:, :]
    return found._replace(misfit=np.concatenate([found.misfit, rest], axis=-2) if sizes else rest)


def pseudo_inverse(a: Array, cutoff: Array) -> tuple[Array, Array]:
    """And whether it failed. A bound on the condition number stands in for the singular values."""
    m, n = a.shape[-2:]
    tall = adjoint(a) if m < n else a
    packed, tau = for_matrix("geqrf", tall)(tall)
    r = np.triu(packed[..., : min(m, n), :])
    r = adjoint(r) if m < n else r
    inverse, zero_pivot = for_matrix("trtri", r, lower=m < n)(r)
    squares = [squared_magnitude(x).sum(axis=(-2, -1)) for x in (r, inverse)]
    least = 2 * np.maximum(cutoff, rounding((m, n), a.dtype))
    is_full = (zero_pivot == 0) & (squares[0] * squares[1] * least * least < 1)

    _, s, u, vh, info = _triplets(~is_full, r)
    divided = u * reciprocals(s, is_kept(s, cutoff)).mT
    inverse = _either(
        is_full, inverse, _product(~is_full, vh, divided, (_ADJOINT, _ADJOINT), divided)
    )
    if m < n:
        inverse = _times_q(packed, tau, inverse)
    else:
        longer = with_zero_columns(inverse, m - n) if m > n else inverse
        inverse = _reflected(packed, tau, longer, _ADJOINT, "right")
    return inverse, np.where(is_full, 0, info) != 0
