"""Triangular systems, and what every kind of system shares."""

from collections.abc import Callable
from typing import Any

from .calls import MATRIX, public, run
from .recipes import Array, Operand, Outcome, Recipe, Returned, right_hand_sides, square
from .routines import adjoint, as_columns, as_given, diagonal, for_matrix, is_transposed, triangle
from .rules import Arrays, Gradients

SINGULAR = "the matrix is singular"
_TRANSPOSES = {
    **dict.fromkeys((0, "N"), "non_transposed"),
    **dict.fromkeys((1, "T"), "transposed"),
    **dict.fromkeys((2, "C"), "conj_transposed"),
}
_OPPOSITES = {"transposed": "non_transposed", "non_transposed": "transposed"}


def transpose_mode(trans: int | str, a: Operand) -> str:
    if trans not in _TRANSPOSES:
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', but it is {trans!r}.")
    mode = _TRANSPOSES[trans]
    return mode if a.dtype.kind == "c" else mode.removeprefix("conj_")


def has_zero_diagonal(a: Array) -> Array:
    return (diagonal(a) == 0).any(axis=-1)


def adjoint_solved(solver: Callable[[Array, str], Array], g: Array, transpose: str) -> Array:
    """Solves with the adjoint of op(a), given a `solver(b, trans)` for a."""
    if transpose == "transposed":
        return solver(g.conj(), "N").conj()
    return solver(g, "C" if transpose == "non_transposed" else "N")


def matrix_gradient(gb: Array, x: Array, transpose: str = "non_transposed") -> Array:
    """That of a, where op(a) x = b, from that of b. Both are matrices."""
    g = -gb @ adjoint(x)
    return g if transpose == "non_transposed" else g.mT if transpose == "transposed" else adjoint(g)


def substituted(a: Array, b: Array, transpose: str, lower: bool, unit: bool) -> Outcome:
    columns = as_columns(b, a)
    side, turned = "left", columns
    if is_transposed(columns) and transpose != "conj_transposed":  # it is solved where it lies
        side, turned, transpose = "right", columns.mT, _OPPOSITES[transpose]
    solver = for_matrix("trsm", turned, lower=lower, unit=unit, transpose=transpose, side=side)
    x = solver(a, turned).b
    x = x if side == "left" else x.mT
    return (as_given(x, b, a),), None if unit else has_zero_diagonal(a)


def _pull_solve_triangular(
    operands: Arrays, results: Arrays, incoming: Gradients, transpose: str, lower: bool, unit: bool
) -> Gradients:
    (a, b), x = operands, as_columns(results[0], operands[0])
    gb = adjoint_solved(
        lambda g, trans: solve_triangular(a, g, trans, lower, unit),
        as_columns(incoming[0], a),
        transpose,
    )
    return triangle(matrix_gradient(gb, x, transpose), lower, strict=unit), as_given(gb, b, a)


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
        substituted,
        (system, sides),
        (transpose_mode(trans, system), bool(lower), unit),
        (Returned(sides.shape, sides.dtype),),
        "" if unit else SINGULAR,
        data_read=_read_by_solve_triangular if check_finite else None,
        pullback=_pull_solve_triangular,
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
    sizes: Any = None,
    check: bool = True,
) -> Array:
    """Solves `op(a) @ x = b`, reading only the upper triangle of `a`, or the lower.

    trans: 0 or 'N' for `a`, 1 or 'T' for its transpose, 2 or 'C' for its conjugate transpose.
    unit_diagonal: take the diagonal to be ones, without reading it.
    """
    options = {"trans": trans, "lower": lower, "unit_diagonal": unit_diagonal}
    return run(
        solve_triangular, sizes, a=a, b=b, **options, check_finite=check_finite, check=check
    )[0]


def divided_by_adjoint(b: Array, upper: Array) -> Array:
    """b times the inverse of the adjoint of an upper triangular matrix."""
    return adjoint(solve_triangular(upper, adjoint(b)))
