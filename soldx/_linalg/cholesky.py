"""The Cholesky factorisation, and systems that are solved with it."""

from typing import Any

import numpy as np

from .calls import MATRIX, public, run
from .recipes import Array, Outcome, Recipe, Returned, right_hand_sides, square
from .routines import (
    adjoint,
    as_columns,
    as_given,
    for_matrix,
    for_system,
    is_on_diagonal,
    triangle,
)
from .rules import Arrays, Gradients, folded
from .triangular import has_zero_diagonal, solve_triangular

INDEFINITE = "the matrix is not positive definite"


def _cho_factor(a: Array, lower: bool) -> Outcome:
    factor, info = for_matrix("potrf", a, lower=lower)(a)
    return (factor,), info != 0


def _cholesky(a: Array, lower: bool) -> Outcome:
    (factor,), failed = _cho_factor(a, lower)
    return (triangle(factor, lower),), failed


def _pull_cholesky(_: Arrays, results: Arrays, incoming: Gradients, lower: bool) -> Gradients:
    l, gl = (x if lower else adjoint(x) for x in (results[0], triangle(incoming[0], lower)))
    size = l[..., :1, :1].real  # without which the product would have the range of the loss
    inner = adjoint(l) @ (gl * (1 / size))
    inner = np.where(is_on_diagonal(l), inner / 2, np.tril(inner))
    half = size * solve_triangular(l, inner, "C", lower=True)
    return (folded(solve_triangular(l, adjoint(half), "C", lower=True), lower),)


def _describe_cholesky(a: Array, upper: bool) -> Recipe:
    operand = square(a)
    factor = Returned(operand.shape, operand.dtype)
    return Recipe(
        _cholesky, (operand,), (not upper,), (factor,), INDEFINITE, pullback=_pull_cholesky
    )


@public(_describe_cholesky, a=MATRIX)
def cholesky(a: Array, /, *, upper: bool = False, sizes: Any = None, check: bool = True) -> Array:
    """L such that `a = L @ L.mT.conj()`, from the lower triangle; or U, from the upper."""
    return run(cholesky, sizes, a=a, upper=upper, check=check)[0]


def _pull_cho_factor(a: Arrays, results: Arrays, incoming: Gradients, lower: bool) -> Gradients:
    """The other triangle of the result is that of the matrix."""
    (ga,) = _pull_cholesky(a, (triangle(results[0], lower),), incoming, lower)
    return (ga + triangle(incoming[0], not lower, strict=True),)


def _read_by_cho_factor(a: Array, lower: bool) -> tuple[Array]:
    return (triangle(a, lower),)


def _describe_cho_factor(a: Array, lower: bool, check_finite: bool) -> Recipe:
    return _describe_cholesky(a, not lower)._replace(
        core=_cho_factor,
        data_read=_read_by_cho_factor if check_finite else None,
        pullback=_pull_cho_factor,
    )


@public(_describe_cho_factor, a=MATRIX)
def cho_factor(
    a: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    sizes: Any = None,
    check: bool = True,
) -> tuple[Array, bool]:
    """`(c, lower)` for `cho_solve`. One triangle of `c` is the Cholesky factor."""
    return run(cho_factor, sizes, a=a, lower=lower, check_finite=check_finite, check=check)[
        0
    ], lower


def _cho_solve(c: Array, b: Array, lower: bool) -> Outcome:
    columns = as_columns(b, c)
    x = for_system("potrs", columns, lower=lower)(c, columns).b
    return (as_given(x, b, c),), has_zero_diagonal(c)


def _pull_cho_solve(
    operands: Arrays, results: Arrays, incoming: Gradients, lower: bool
) -> Gradients:
    (c, b), x = operands, as_columns(results[0], operands[0])
    l, gb = np.tril(c if lower else adjoint(c)), cho_solve((c, lower), as_columns(incoming[0], c))
    gl = -np.tril(gb @ (adjoint(x) @ l) + x @ (adjoint(gb) @ l))
    return gl if lower else adjoint(gl), as_given(gb, b, c)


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
        pullback=_pull_cho_solve,
    )


@public(_describe_cho_solve, c=MATRIX, b=MATRIX)
def cho_solve(
    c_and_lower: tuple[Array, Any],
    b: Array,
    overwrite_b: bool = False,
    check_finite: bool = True,
    *,
    sizes: Any = None,
    check: bool = True,
) -> Array:
    """Solves `a @ x = b`, given `cho_factor(a)`."""
    c, lower = c_and_lower
    if getattr(lower, "ndim", 0):  # SciPy's cho_factor gives a flag for each problem
        if lower.any() != lower.all() and lower.size:
            raise ValueError("lower must be the same for every problem.")
        lower = bool(lower.any())
    return run(cho_solve, sizes, c=c, b=b, lower=lower, check_finite=check_finite, check=check)[0]
