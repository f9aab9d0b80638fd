"""The LU factorisation, and systems that are solved with it."""

import numpy as np

from .calls import MATRIX, VECTOR, internal, public, run
from .recipes import Array, Operand, Outcome, Recipe, Returned, matrix, right_hand_sides, square
from .routines import adjoint, as_columns, as_given, diagonal, for_matrix, for_system
from .rules import Arrays, Gradients
from .scaling import normalised, split, times_power_of_two
from .triangular import adjoint_solved, divided_by_adjoint, solve_triangular, transpose_mode


def _exchanged(a: Array, piv: Array, step: int) -> Outcome:
    return (for_matrix("laswp", a)(a, piv + 1, k2=piv.shape[-1], incx=step).a,), None


def _pull_exchanged(operands: Arrays, _: Arrays, incoming: Gradients, step: int) -> Gradients:
    return exchanged(incoming[0], operands[1], -step), None


def _describe_exchanged(a: Array, piv: Array, step: int) -> Recipe:
    operands = matrix(a), Operand("piv", piv.shape, piv.dtype)
    result = Returned(a.shape, a.dtype)
    return Recipe(_exchanged, operands, (step,), (result,), pullback=_pull_exchanged)


@internal(_describe_exchanged, a=MATRIX, piv=VECTOR)
def exchanged(a: Array, piv: Array, step: int) -> Array:
    """Makes the row exchanges of `lu_factor` if `step` is 1, and undoes them if it is -1."""
    return run(exchanged, a=a, piv=piv, step=step, check=False)[0]


def signed_pivots(a: Array) -> tuple[Array, Array, Array, Array]:
    """For a core: `lu_factor`'s results, and the split of factors whose product is det(a)."""
    lu, ipiv, _ = for_matrix("getrf_partial_pivot", a)(a)
    stayed = ipiv - 1 == np.arange(a.shape[-1], like=ipiv)
    mantissas, powers = split(diagonal(lu))
    return lu, ipiv - 1, np.where(stayed, mantissas, -mantissas), powers


def _lu_factor(a: Array) -> Outcome:
    lu, ipiv, info = for_matrix("getrf_partial_pivot", a)(a)
    return (lu, ipiv - 1), info != 0


def product_gradient(lu: Array, g: Array) -> Array:
    """That of L U, from that of its packed factors."""
    k, (u, power) = min(lu.shape[-2:]), normalised(np.triu(lu))
    l, gl, gu = np.tril(lu, -1), times_power_of_two(np.tril(g, -1), -power), np.triu(g)
    top, below, beside = np.s_[..., :k, :k], np.s_[..., k:, :], np.s_[..., k:]
    inner = np.tril(adjoint(l[top]) @ gl[top] + gl[top], -1) + np.triu(gu[top] @ adjoint(u[top]))
    if lu.shape[-1] > k:
        inner = inner - np.tril(gu[beside] @ adjoint(u[beside]), -1)
        both = np.concatenate([divided_by_adjoint(inner, u[top]), gu[beside]], axis=-1)
        return solve_triangular(l[top], both, "C", lower=True, unit_diagonal=True)
    inner = inner - np.triu(adjoint(l[below]) @ gl[below])
    half = solve_triangular(l[top], inner, "C", lower=True, unit_diagonal=True)
    return divided_by_adjoint(np.concatenate([half, gl[below]], axis=-2), u[top])


def _pull_lu_factor(_: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    return (exchanged(product_gradient(results[0], incoming[0]), results[1], -1),)


def _read_by_lu_factor(a: Array) -> tuple[Array]:
    return (a,)


def _describe_lu_factor(a: Array, check_finite: bool) -> Recipe:
    operand = matrix(a)
    return Recipe(
        _lu_factor,
        (operand,),
        (),
        (
            Returned(operand.shape, operand.dtype),
            Returned((min(operand.shape),), np.dtype(np.int32)),
        ),
        "the matrix is singular",
        only_warns=True,
        data_read=_read_by_lu_factor if check_finite else None,
        pullback=_pull_lu_factor,
        chooses=True,
    )


@public(_describe_lu_factor, a=MATRIX)
def lu_factor(
    a: Array, overwrite_a: bool = False, check_finite: bool = True, *, check: bool = True
) -> tuple[Array, Array]:
    """`(lu, piv)` for `lu_solve`: row i was exchanged with row `piv[i]`, counting from 0.

    As in SciPy, a singular matrix is factored, with a warning. It is `lu_solve` that fails on it.
    """
    lu, piv = run(lu_factor, a=a, check_finite=check_finite, check=check)
    return lu, piv


def _lu_solve(lu: Array, piv: Array, b: Array, transpose: str) -> Outcome:
    columns = as_columns(b, lu)
    ipiv = piv.astype(np.int32, copy=False) + 1  # what this wraps round is a failure below
    x = for_system("getrs_partial_pivot", columns, transpose=transpose)(lu, ipiv, columns).b
    failed = (diagonal(lu) == 0) | (piv < 0) | (piv >= lu.shape[-1])
    return (as_given(x, b, lu),), failed.any(axis=-1)


def _pull_lu_solve(
    operands: Arrays, results: Arrays, incoming: Gradients, transpose: str
) -> Gradients:
    lu, piv, b = operands
    x, g, sides = (as_columns(each, lu) for each in (results[0], incoming[0], b))
    gb = adjoint_solved(lambda g, trans: lu_solve((lu, piv), g, trans), g, transpose)
    # The matrix A has the gradient -inv(A)^H left right^H. Its inverse holds the exchanges.
    left, right = (g, x) if transpose == "non_transposed" else (sides, gb)
    if transpose == "transposed":
        left, right = left.conj(), right.conj()
    past_u = solve_triangular(lu, left, "C")
    past_l = solve_triangular(lu, past_u, "C", lower=True, unit_diagonal=True)
    gl, gu = past_l @ adjoint(np.triu(lu) @ right), past_u @ adjoint(right)
    return -np.tril(gl, -1) - np.triu(gu), None, as_given(gb, b, lu)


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
        (transpose_mode(trans, factors),),
        (Returned(sides.shape, sides.dtype),),
        "the factors are singular, or piv names no row",
        data_read=_read_by_lu_solve if check_finite else None,
        pullback=_pull_lu_solve,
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
