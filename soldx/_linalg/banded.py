"""Banded systems, in SciPy's storage: row `above + i - j` of column j holds element (i, j)."""

import operator
from typing import Any

import numpy as np

from .._plan.schedules.banded import MAX_COLUMNS
from .calls import MATRIX, public, run
from .cholesky import INDEFINITE
from .recipes import Array, Operand, Outcome, Recipe, Returned, common_dtype, right_hand_sides
from .routines import as_columns, as_given, for_system
from .rules import Arrays, Gradients
from .triangular import SINGULAR


def _rows_stood_for(ab: Array, above: int) -> tuple[Array, Array]:
    """For each place in one band, the nearest row of the matrix, and whether that is its own."""
    diagonals, n = ab.shape[-2:]
    rows = np.arange(diagonals, like=ab)[:, None] + np.arange(n, like=ab) - above
    return np.minimum(np.maximum(rows, 0), n - 1), (rows >= 0) & (rows < n)


def _without_corners(ab: Array, above: int) -> Array:
    return np.where(_rows_stood_for(ab, above)[1], ab, 0)


def _adjoint_band(ab: Array, below: int) -> Array:
    """Its corners hold anything."""
    diagonals = np.arange(ab.shape[-2], like=ab)[::-1, None]
    return ab[..., diagonals, _rows_stood_for(ab, below)[0]].conj()


def _band_of_product(left: Array, right: Array, ab: Array, above: int) -> Array:
    """Of `left @ adjoint(right)`, stored as `ab` is."""
    rows, is_inside = _rows_stood_for(ab, above)
    return np.where(is_inside, (left[..., rows, :] * right[..., None, :, :].conj()).sum(-1), 0)


def _narrowed(ab: Array, below: int, above: int) -> tuple[Array, tuple[int, int]]:
    """Without the diagonals that lie wholly outside the matrix."""
    kl, ku = (min(count, ab.shape[-1] - 1) for count in (below, above))
    return ab[..., above - ku : above + kl + 1, :], (kl, ku)


def _solve_banded(ab: Array, b: Array, below: int, above: int) -> Outcome:
    columns, (narrow, band) = as_columns(b, ab), _narrowed(ab, below, above)
    if columns.shape[-1] <= MAX_COLUMNS:
        result = for_system("gbsv_no_factors", columns, band=band)(narrow, columns)
    else:
        room = np.zeros_like(ab, shape=(*ab.shape[:-2], band[0], ab.shape[-1]))
        result = for_system("gbsv", columns, band=band)(np.concatenate([room, narrow], -2), columns)
    return (as_given(result.b, b, ab),), result.info != 0


def _pull_solve_banded(
    operands: Arrays, results: Arrays, incoming: Gradients, below: int, above: int
) -> Gradients:
    ab, b = operands
    x, g = as_columns(results[0], ab), as_columns(incoming[0], ab)
    gb = solve_banded((above, below), _adjoint_band(ab, below), g)
    return _band_of_product(-gb, x, ab, above), as_given(gb, b, ab)


def _read_by_solve_banded(ab: Array, b: Array, below: int, above: int) -> tuple[Array, Array]:
    return _without_corners(ab, above), b


def _system(ab: Array, b: Array) -> tuple[Operand, Operand]:
    if ab.ndim < 2 or not ab.shape[-2]:
        raise ValueError(f"ab must have shape (..., diagonals, n), but it has {ab.shape}.")
    band = Operand("ab", ab.shape[-2:], common_dtype(ab, b))
    return band, right_hand_sides(b, band._replace(shape=band.shape[-1:]))


def _describe_solve_banded(l_and_u: Any, ab: Array, b: Array, check_finite: bool) -> Recipe:
    band, sides = _system(ab, b)
    counts = tuple(map(operator.index, l_and_u)) if isinstance(l_and_u, tuple) else ()
    if len(counts) != 2 or min(counts) < 0 or sum(counts) + 1 != band.shape[0]:
        raise ValueError(
            "l_and_u must count the diagonals below and above the main one, so that ab has "
            f"l + u + 1 rows. But it is {l_and_u!r}, and ab has {band.shape[0]} rows."
        )
    return Recipe(
        _solve_banded,
        (band, sides),
        counts,
        (Returned(sides.shape, sides.dtype),),
        SINGULAR,
        data_read=_read_by_solve_banded if check_finite else None,
        pullback=_pull_solve_banded,
    )


@public(_describe_solve_banded, ab=MATRIX, b=MATRIX)
def solve_banded(
    l_and_u: tuple[int, int],
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    check: bool = True,
) -> Array:
    """Solves `a @ x = b` with pivoting, where `a` has l diagonals below the main one and u above.

    `ab[u + i - j, j]` is `a[i, j]`. The corners of `ab`, which stand for nothing, are not read.
    """
    options = {"l_and_u": l_and_u, "check_finite": check_finite}
    return run(solve_banded, ab=ab, b=b, **options, check=check)[0]


def _above(ab: Array, lower: bool) -> int:
    """How many diagonals of half a Hermitian band lie above the main one."""
    return 0 if lower else int(ab.shape[-2]) - 1


def _solveh_banded(ab: Array, b: Array, lower: bool) -> Outcome:
    narrow, band = _narrowed(ab, _above(ab, not lower), _above(ab, lower))
    columns = as_columns(b, ab)
    name = "pbsv_no_factors" if columns.shape[-1] <= MAX_COLUMNS else "pbsv"
    result = for_system(name, columns, band=(max(band),), lower=lower)(narrow, columns)
    return (as_given(result.b, b, ab),), result.info != 0


def _pull_solveh_banded(
    operands: Arrays, results: Arrays, incoming: Gradients, lower: bool
) -> Gradients:
    (ab, b), above = operands, _above(operands[0], lower)
    x, gb = as_columns(results[0], ab), solveh_banded(ab, as_columns(incoming[0], ab), lower=lower)
    both = _band_of_product(-gb, x, ab, above) + _band_of_product(x, -gb, ab, above)
    is_main = np.arange(ab.shape[-2], like=ab)[:, None] == above
    return np.where(is_main, both.real / 2, both), as_given(gb, b, ab)


def _read_by_solveh_banded(ab: Array, b: Array, lower: bool) -> tuple[Array, Array]:
    return _without_corners(ab, _above(ab, lower)), b


def _describe_solveh_banded(ab: Array, b: Array, lower: bool, check_finite: bool) -> Recipe:
    band, sides = _system(ab, b)
    return Recipe(
        _solveh_banded,
        (band, sides),
        (bool(lower),),
        (Returned(sides.shape, sides.dtype),),
        INDEFINITE,
        data_read=_read_by_solveh_banded if check_finite else None,
        pullback=_pull_solveh_banded,
    )


@public(_describe_solveh_banded, ab=MATRIX, b=MATRIX)
def solveh_banded(
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
    *,
    check: bool = True,
) -> Array:
    """Solves `a @ x = b` for a Hermitian positive definite band, of which `ab` holds one half.

    With u + 1 rows, `ab[u + i - j, j]` is `a[i, j]` for i <= j; or if `lower`, `ab[i - j, j]` is
    for i >= j.
    """
    return run(solveh_banded, ab=ab, b=b, lower=lower, check_finite=check_finite, check=check)[0]
