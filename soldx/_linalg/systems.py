"""Linear systems and inverses."""

from typing import Any

import numpy as np

from .calls import MATRIX, VECTOR, public, run
from .recipes import (
    Array,
    Operand,
    Outcome,
    Recipe,
    Returned,
    right_hand_sides,
    square,
    unknown,
)
from .routines import (
    adjoint,
    as_columns,
    as_given,
    diagonal,
    for_matrix,
    for_system,
    is_on_diagonal,
    triangle,
)

_SINGULAR = "the matrix is singular"
_STRUCTURES = (
    *("gen", "general", "pos", "positive definite", "sym", "symmetric", "her", "hermitian"),
    *("diagonal", "tridiagonal", "banded", "upper triangular", "lower triangular"),
)
_MEANINGS = {
    None: "gen",
    "general": "gen",
    "banded": "gen",
    "positive definite": "pos",
    "symmetric": "sym",
    "hermitian": "her",
}
_TRANSPOSES = {
    **dict.fromkeys((0, "N"), "non_transposed"),
    **dict.fromkeys((1, "T"), "transposed"),
    **dict.fromkeys((2, "C"), "conj_transposed"),
}


def _transpose_mode(trans: int | str, a: Operand) -> str:
    if trans not in _TRANSPOSES:
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', but it is {trans!r}.")
    mode = _TRANSPOSES[trans]
    return mode if a.dtype.kind == "c" else mode.removeprefix("conj_")


def _has_zero_diagonal(a: Array) -> Array:
    return (diagonal(a) == 0).any(axis=-1)


def _by_lu(a: Array, b: Array) -> tuple[Array, Array]:
    result = for_system("gesv_partial_pivot", b)(a, b)
    return result.b, result.info != 0


def _hermitian(a: Array, lower: bool) -> Array:
    """The whole matrix, from one triangle."""
    beside = triangle(a, lower, strict=True)
    return np.where(is_on_diagonal(a), a.real, beside + adjoint(beside))


def _read_by_solve(
    a: Array, b: Array, structure: str, lower: bool, transposed: bool
) -> tuple[Array, Array]:
    if structure == "gen":
        return a, b
    if structure in ("diagonal", "tridiagonal"):
        reach = int(structure == "tridiagonal")
        return np.tril(np.triu(a, -reach), reach), b
    return triangle(a, lower), b


def _solve(a: Array, b: Array, structure: str, lower: bool, transposed: bool) -> Outcome:
    if transposed:
        a, lower = a.mT, not lower
    if structure.endswith("triangular"):
        return _solve_triangular(a, b, "non_transposed", lower, False)
    columns = as_columns(b, a)
    if structure == "diagonal":
        x, failed = columns / diagonal(a)[..., None], _has_zero_diagonal(a)
    elif structure == "tridiagonal":  # gtsv does not pivot
        x, failed = _by_lu(np.tril(np.triu(a, -1), 1), columns)
    elif structure == "gen":
        x, failed = _by_lu(a, columns)
    elif structure == "her" and a.dtype.kind == "c":  # sysv is for complex symmetric matrices
        x, failed = _by_lu(_hermitian(a, lower), columns)
    else:
        result = for_system("posv" if structure == "pos" else "sysv", columns, lower=lower)(
            a, columns
        )
        x, failed = result.b, result.info != 0
    return (as_given(x, b, a),), failed


def _describe_solve(
    a: Array, b: Array, assume_a: str | None, lower: bool, transposed: bool, check_finite: bool
) -> Recipe:
    if assume_a is not None and assume_a not in _STRUCTURES:
        raise unknown("assume_a", assume_a, _STRUCTURES)
    structure = _MEANINGS.get(assume_a) or str(assume_a)
    if structure.endswith("triangular"):
        lower = structure.startswith("lower")
    system = square(a, b)
    sides = right_hand_sides(b, system)
    return Recipe(
        _solve,
        (system, sides),
        (structure, bool(lower), bool(transposed)),
        (Returned(sides.shape, sides.dtype),),
        "the matrix is not positive definite" if structure == "pos" else _SINGULAR,
        data_read=_read_by_solve if check_finite else None,
    )


@public(_describe_solve, a=MATRIX, b=MATRIX)
def solve(
    a: Array,
    b: Array,
    lower: bool | None = None,
    overwrite_a: bool | None = None,
    overwrite_b: bool | None = None,
    check_finite: bool | None = None,
    assume_a: str | None = None,
    transposed: bool | None = None,
    *,
    check: bool = True,
) -> Array:
    """Solves `a @ x = b`. `b` is a vector if it has one axis, and else has shape (..., n, k).

    assume_a: 'gen' (the default), 'pos', 'sym', 'her', or another of SciPy's structures.
    lower: for 'pos', 'sym' and 'her', read the lower triangle instead of the upper.
    transposed: solve `a.mT @ x = b`.
    check_finite: raise ValueError for NaN or Inf. By default a call that uses any of SciPy's
    keywords does, as in SciPy, and one without carries them along, as in NumPy.

        x = solve(h, g[..., None], assume_a="pos")[..., 0]    # a batch of vectors
    """
    if check_finite is None:
        check_finite = (lower, overwrite_a, overwrite_b, assume_a, transposed) != (None,) * 5
    options = {"assume_a": assume_a, "lower": lower, "transposed": transposed}
    return run(solve, a=a, b=b, **options, check_finite=check_finite, check=check)[0]


def inverse(a: Array) -> Outcome:
    identity = is_on_diagonal(a).astype(a.dtype)
    x, failed = _by_lu(a, np.broadcast_to(identity, a.shape))
    return (x,), failed


def _describe_inv(a: Array) -> Recipe:
    system = square(a)
    return Recipe(inverse, (system,), (), (Returned(system.shape, system.dtype),), _SINGULAR)


@public(_describe_inv, a=MATRIX)
def inv(a: Array, *, check: bool = True) -> Array:
    """The inverse of each matrix."""
    return run(inv, a=a, check=check)[0]


def _solve_triangular(a: Array, b: Array, transpose: str, lower: bool, unit: bool) -> Outcome:
    columns = as_columns(b, a)
    x = for_matrix("trsm", columns, lower=lower, unit=unit, transpose=transpose)(a, columns).b
    return (as_given(x, b, a),), None if unit else _has_zero_diagonal(a)


def _read_by_solve_triangular(
    a: Array, b: Array, transpose: str, lower: bool, unit: bool
) -> tuple[Array, Array]:
    return triangle(a, lower, strict=unit), b


def _describe_solve_triangular(
    a: Array, b: Array, trans: int | str, lower: bool, unit_diagonal: bool, check_finite: bool
) -> Recipe:
    system, unit = square(a, b), bool(unit_diagonal)
    sides = right_hand_sides(b, system)
    return Recipe(
        _solve_triangular,
        (system, sides),
        (_transpose_mode(trans, system), bool(lower), unit),
        (Returned(sides.shape, sides.dtype),),
        "" if unit else _SINGULAR,
        data_read=_read_by_solve_triangular if check_finite else None,
    )


@public(_describe_solve_triangular, a=MATRIX, b=MATRIX)
def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    check: bool = True,
) -> Array:
    """Solves `op(a) @ x = b`, reading only the upper triangle of `a`, or the lower.

    trans: 0 or 'N' for `a`, 1 or 'T' for its transpose, 2 or 'C' for its conjugate transpose.
    unit_diagonal: take the diagonal to be ones, without reading it.
    """
    options = {"trans": trans, "lower": lower, "unit_diagonal": unit_diagonal}
    return run(solve_triangular, a=a, b=b, **options, check_finite=check_finite, check=check)[0]


def _cho_solve(c: Array, b: Array, lower: bool) -> Outcome:
    columns = as_columns(b, c)
    x = for_system("potrs", columns, lower=lower)(c, columns).b
    return (as_given(x, b, c),), _has_zero_diagonal(c)


def _read_by_cho_solve(c: Array, b: Array, lower: bool) -> tuple[Array, Array]:
    return triangle(c, lower), b


def _describe_cho_solve(c: Array, b: Array, lower: bool, check_finite: bool) -> Recipe:
    factor = square(c, b, name="c")
    sides = right_hand_sides(b, factor)
    return Recipe(
        _cho_solve,
        (factor, sides),
        (bool(lower),),
        (Returned(sides.shape, sides.dtype),),
        "the factor is singular",
        data_read=_read_by_cho_solve if check_finite else None,
    )


@public(_describe_cho_solve, c=MATRIX, b=MATRIX)
def cho_solve(
    c_and_lower: tuple[Array, Any],
    b: Array,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    check: bool = True,
) -> Array:
    """Solves `a @ x = b`, given `cho_factor(a)`."""
    c, lower = c_and_lower
    if getattr(lower, "ndim", 0):  # SciPy's cho_factor gives a flag for each problem
        if lower.any() != lower.all() and lower.size:
            raise ValueError("lower must be the same for every problem.")
        lower = bool(lower.any())
    return run(cho_solve, c=c, b=b, lower=lower, check_finite=check_finite, check=check)[0]


def _lu_solve(lu: Array, piv: Array, b: Array, transpose: str) -> Outcome:
    columns = as_columns(b, lu)
    ipiv = piv.astype(np.int32, copy=False) + 1  # what this wraps round is a failure below
    x = for_system("getrs_partial_pivot", columns, transpose=transpose)(lu, ipiv, columns).b
    failed = (diagonal(lu) == 0) | (piv < 0) | (piv >= lu.shape[-1])
    return (as_given(x, b, lu),), failed.any(axis=-1)


def _read_by_lu_solve(lu: Array, piv: Array, b: Array, transpose: str) -> tuple[Array, Array]:
    return lu, b


def _describe_lu_solve(
    lu: Array, piv: Array, b: Array, trans: int | str, check_finite: bool
) -> Recipe:
    factors = square(lu, b, name="lu")
    sides = right_hand_sides(b, factors)
    n = factors.shape[0]
    if piv.shape[-1:] != (n,):
        raise ValueError(f"piv must have shape (..., {n}), but it ends in {piv.shape}.")
    if piv.dtype.kind not in "iu" and n:
        raise TypeError(f"piv must hold integers, but it has dtype {piv.dtype}.")
    integers = np.dtype(np.int32 if np.can_cast(piv.dtype, np.int32) else np.int64)
    return Recipe(
        _lu_solve,
        (factors, Operand("piv", (n,), integers), sides),
        (_transpose_mode(trans, factors),),
        (Returned(sides.shape, sides.dtype),),
        "the factors are singular, or piv names no row",
        data_read=_read_by_lu_solve if check_finite else None,
    )


@public(_describe_lu_solve, lu=MATRIX, piv=VECTOR, b=MATRIX)
def lu_solve(
    lu_and_piv: tuple[Array, Array],
    b: Array,
    trans: int | str = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    check: bool = True,
) -> Array:
    """Solves `op(a) @ x = b`, given `lu_factor(a)`. `trans` is as for `solve_triangular`."""
    lu, piv = lu_and_piv
    return run(lu_solve, lu=lu, piv=piv, b=b, trans=trans, check_finite=check_finite, check=check)[
        0
    ]
