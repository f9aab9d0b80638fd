"""General linear systems, those of a stated structure, and inverses."""

from typing import Any

import numpy as np

from .._plan.schedules.cholesky import MAX_RIDING_SIDES
from .._plan.schedules.matinv import fits_in_registers
from .calls import MATRIX, public, run
from .cholesky import INDEFINITE, cho_factor, cho_solve
from .lu import lu_factor, lu_solve
from .recipes import Array, Outcome, Recipe, Returned, right_hand_sides, square, unknown
from .routines import (
    adjoint,
    as_columns,
    as_given,
    diagonal,
    for_matrix,
    for_system,
    hermitian_whole,
    is_on_diagonal,
    triangle,
)
from .rules import Arrays, Gradients, folded
from .triangular import SINGULAR, has_zero_diagonal, matrix_gradient, substituted

_TINY = 16  # an order for which a few threads suffice, though posv with many sides takes a warp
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


def _by_lu(a: Array, b: Array) -> tuple[Array, Array]:
    result = for_system("gesv_partial_pivot", b)(a, b)
    return result.b, result.info != 0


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
        return substituted(a, b, "non_transposed", lower, False)
    columns = as_columns(b, a)
    if structure == "diagonal":
        x, failed = columns / diagonal(a)[..., None], has_zero_diagonal(a)
    elif structure == "tridiagonal":  # gtsv does not pivot
        x, failed = _by_lu(np.tril(np.triu(a, -1), 1), columns)
    elif structure == "gen":
        x, failed = _by_lu(a, columns)
    elif structure == "her" and a.dtype.kind == "c":  # sysv is for complex symmetric matrices
        x, failed = _by_lu(hermitian_whole(a, lower), columns)
    elif structure == "pos" and columns.shape[-1] > MAX_RIDING_SIDES and a.shape[-1] <= _TINY:
        factor, info = for_matrix("potrf", a, lower=lower)(a)
        x, failed = for_system("potrs", columns, lower=lower)(factor, columns).b, info != 0
    else:
        result = for_system("posv" if structure == "pos" else "sysv", columns, lower=lower)(
            a, columns
        )
        x, failed = result.b, result.info != 0
    return (as_given(x, b, a),), failed


def _factored_solve(a: Array, b: Array, structure: str, lower: bool, transposed: bool) -> Arrays:
    """The same solution, by factors that the forward and backward passes can share."""
    if structure == "gen":
        return (lu_solve(lu_factor(a), b, trans=int(transposed)),)
    if structure == "pos":
        return (cho_solve(cho_factor(a.mT if transposed else a, lower != transposed), b),)
    return (solve(a, b, lower, assume_a=structure, transposed=transposed),)


def _pull_solve(
    operands: Arrays,
    results: Arrays,
    incoming: Gradients,
    structure: str,
    lower: bool,
    transposed: bool,
) -> Gradients:
    (a, b), is_hermitian = operands, structure in ("pos", "her")
    x, g = as_columns(results[0], a), as_columns(incoming[0], a)
    if is_hermitian:
        (gb,) = _factored_solve(a, g, structure, lower, transposed)
    else:
        gb = _factored_solve(a, g.conj(), structure, lower, not transposed)[0].conj()
    ga = matrix_gradient(gb, x, "transposed" if transposed else "non_transposed")
    if is_hermitian or structure == "sym":
        return folded(ga, lower, is_hermitian), as_given(gb, b, a)
    return _read_by_solve(ga, as_given(gb, b, a), structure, lower, transposed)


def _factored_with_any_sides(a: Array, b: Array, *options: Any) -> Arrays:
    return (as_given(_factored_solve(a, as_columns(b, a), *options)[0], b, a),)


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
        INDEFINITE if structure == "pos" else SINGULAR,
        data_read=_read_by_solve if check_finite else None,
        pullback=_pull_solve,
        factored=_factored_with_any_sides if structure in ("gen", "pos") else None,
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
    sizes: Any = None,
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
    return run(
        solve,
        sizes,
        a=a,
        b=b,
        assume_a=assume_a,
        lower=lower,
        transposed=transposed,
        check_finite=check_finite,
        check=check,
    )[0]


def inverse(a: Array) -> Outcome:
    in_place = for_matrix("matinv", a)
    if fits_in_registers(in_place._complete("inv")):
        x, info = in_place(a)
        return (x,), info != 0
    identity = is_on_diagonal(a).astype(a.dtype)
    x, failed = _by_lu(a, np.broadcast_to(identity, a.shape))
    return (x,), failed


def _pull_inv(_: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    return (-adjoint(results[0]) @ incoming[0] @ adjoint(results[0]),)


def _describe_inv(a: Array) -> Recipe:
    system = square(a)
    return Recipe(
        inverse,
        (system,),
        (),
        (Returned(system.shape, system.dtype),),
        SINGULAR,
        pullback=_pull_inv,
    )


@public(_describe_inv, a=MATRIX)
def inv(a: Array, *, sizes: Any = None, check: bool = True) -> Array:
    """The inverse of each matrix."""
    return run(inv, sizes, a=a, check=check)[0]
