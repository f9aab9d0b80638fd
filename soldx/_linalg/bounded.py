"""Least squares and quadratic programs within bounds.

Where the solution is differentiable, the same variables stay at their bounds nearby. So each
derivative is that of a linear system in the others.
"""

import operator

import numpy as np

from .._routines.bounded import STEPS_PER_VARIABLE
from .calls import MATRIX, VECTOR, public, run
from .qr import qr
from .recipes import Array, DType, Operand, Outcome, Recipe, Returned, common_dtype, square
from .routines import as_diagonal, for_matrix, is_on_diagonal
from .rules import Arrays, Gradients, first_order_only
from .scaling import rounding
from .systems import solve
from .triangular import solve_triangular

_MOST_STEPS = 2**31 - 1


def _real_dtype_of(*arrays: Array) -> DType:
    if (dtype := common_dtype(*arrays)).kind == "c":
        raise TypeError(f"bounds apply to real numbers, but the arrays promote to {dtype}.")
    return dtype


def _residual(a: Array, b: Array, x: Array) -> Array:
    return b - np.matvec(a, x)


def _length(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=-1)


def _outer(left: Array, right: Array) -> Array:
    return left[..., :, None] * right[..., None, :]


def _nnls(a: Array, b: Array, maxiter: int) -> Outcome:
    (m, n), short, side = a.shape[-2:], a, b
    zeros = np.zeros_like(a, shape=(*a.shape[:-2], n))
    if not m or not n:
        return (zeros, _length(b)), ~np.isfinite(b).all(axis=-1)
    if m > n + 1:
        whole = np.concatenate([a, b[..., None]], axis=-1)
        reduced = np.triu(for_matrix("geqrf", whole)(whole).a[..., :n, :])
        short, side = reduced[..., :n], reduced[..., n]
    result = for_matrix("bvls", short)(short, side, zeros, zeros + np.inf, maxiter=maxiter)
    distance = _length(_residual(a, b, result.x))
    return (result.x, distance), (result.info != 0) | ~np.isfinite(distance)


def _pull_nnls(operands: Arrays, results: Arrays, incoming: Gradients, _: int) -> Gradients:
    (a, b), (x, distance), (gx, g_distance) = operands, results, incoming
    m, is_free, residual = a.shape[-2], x > 0, _residual(a, b, x)
    ga, gb = np.zeros_like(a), np.zeros_like(b)
    if gx is not None and a.size:
        held = as_diagonal((~is_free).astype(a.dtype))
        q, r = qr(np.concatenate([np.where(is_free[..., None, :], a, 0), held], axis=-2))
        half = solve_triangular(r, np.where(is_free, gx, 0)[..., None], "T")
        gb = (q[..., :m, :] @ half)[..., 0]
        ga = _outer(residual, np.where(is_free, solve_triangular(r, half)[..., 0], 0))
    if g_distance is not None and m:
        # The residual of an exact fit is rounding, and has no direction. If the free columns span
        # the space, the distance stays 0 nearby. Otherwise it has a kink, as abs has.
        spans = is_free.sum(axis=-1) == m
        terms = _length(np.matvec(np.abs(a), x) + np.abs(b))
        is_exact = spans | (distance <= rounding(a.shape[-2:], a.dtype) * terms)
        direction = np.where(is_exact[..., None], 0, residual)
        direction = direction / np.where(is_exact, 1, distance)[..., None]
        pulled = g_distance[..., None] * direction
        gb = gb + first_order_only(is_exact & ~spans, pulled[..., None])[..., 0]
    return ga - _outer(gb, x), gb


def _read_by_nnls(a: Array, b: Array, _: int) -> tuple[Array, Array]:
    return a, b


def _describe_nnls(A: Array, b: Array, maxiter: int | None) -> Recipe:
    if A.ndim != 2 or b.shape != A.shape[:1]:
        raise ValueError(
            "A and b must have shapes (..., m, n) and (..., m), "
            f"but they end in {A.shape} and {b.shape}."
        )
    dtype, n = _real_dtype_of(A, b), A.shape[1]
    if (steps := operator.index(maxiter or STEPS_PER_VARIABLE * n)) < 0:
        raise ValueError(f"maxiter cannot be negative, but it is {maxiter}.")
    return Recipe(
        _nnls,
        (Operand("a", A.shape, dtype), Operand("b", b.shape, dtype)),
        (min(steps, _MOST_STEPS),),
        (Returned((n,), dtype), Returned((), dtype)),
        f"the solution overflows, or needs more than maxiter = {steps} steps",
        data_read=_read_by_nnls,
        runs_if_empty=True,
        pullback=_pull_nnls,
    )


@public(_describe_nnls, A=MATRIX, b=VECTOR)
def nnls(
    A: Array,
    b: Array,
    *,
    maxiter: int | None = None,
    check: bool = True,
) -> tuple[Array, Array]:
    """`(x, rnorm)`: the x >= 0 that minimises `norm(A @ x - b)`, and that distance.

    `A` may have any shape and rank, and `b` has shape (..., m).
    maxiter: the most times that a variable may be freed; by default 10 n.
    """
    x, distance = run(nnls, A=A, b=b, maxiter=maxiter, check=check)
    return x, distance


def _symmetric_part(h: Array) -> Array:
    return h + (h.mT - h) / 2


def _box_qp(h: Array, g: Array, lower: Array, upper: Array) -> Outcome:
    """With H = L L', the objective is half of |L' x + inv(L) g|^2, less a constant."""
    factor, info = for_matrix("potrf", h, lower=True)(_symmetric_part(h))
    side = for_matrix("trsm", g[..., None], lower=True)(factor, -g[..., None]).b[..., 0]
    result = for_matrix("bvls", h)(np.triu(factor.mT), side, lower, upper)
    return (result.x,), (info != 0) | (result.info != 0)


def _pull_box_qp(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    (h, g, lower, upper), (x,), (gx,) = operands, results, incoming
    h, is_free = _symmetric_part(h), (lower < x) & (x < upper)
    reduced = np.where(_outer(is_free, is_free), h, is_on_diagonal(h).astype(h.dtype))
    gg = -solve(reduced, np.where(is_free, gx, 0)[..., None], assume_a="pos")[..., 0]
    gg = np.where(is_free, gg, 0)
    g_bound = np.where(is_free, 0, gx + np.matvec(h, gg))
    # Of two equal bounds, the one that the variable presses against holds it.
    is_low = np.where(lower == upper, np.matvec(h, x) + g >= 0, x == lower)
    gh = _symmetric_part(_outer(gg, x))
    return gh, gg, np.where(is_low, g_bound, 0), np.where(is_low, 0, g_bound)


def _describe_box_qp(h: Array, g: Array, lower: Array, upper: Array) -> Recipe:
    dtype = _real_dtype_of(h, g, *(bound for bound in (lower, upper) if bound.ndim))
    _real_dtype_of(lower, upper)
    hessian = square(h, name="h")._replace(dtype=dtype)
    shape = hessian.shape[:1]
    if g.shape != shape or not {lower.shape, upper.shape} <= {shape, (1,), ()}:
        raise ValueError(
            f"g, lower and upper must have shape (..., {shape[0]}), but they end in {g.shape}, "
            f"{lower.shape} and {upper.shape}. A bound may also be one number."
        )
    return Recipe(
        _box_qp,
        (hessian, *(Operand(name, shape, dtype) for name in ("g", "lower", "upper"))),
        (),
        (Returned(shape, dtype),),
        "h is not positive definite, h or g is not finite, or no number lies within the bounds",
        pullback=_pull_box_qp,
    )


@public(_describe_box_qp, h=MATRIX, g=VECTOR, lower=VECTOR, upper=VECTOR)
def box_qp(h: Array, g: Array, lower: Array, upper: Array, *, check: bool = True) -> Array:
    """The x that minimises `x @ h @ x / 2 + g @ x`, for `lower <= x <= upper`.

    The symmetric part of `h` must be positive definite. The others have shape (..., n). A bound may
    be infinite, or one number for all variables. A variable at a bound equals it exactly.
    """
    return run(box_qp, h=h, g=g, lower=lower, upper=upper, check=check)[0]
