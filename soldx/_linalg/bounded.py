"""Least squares and quadratic programs within bounds.

Where the solution is differentiable, the same variables stay at their bounds nearby. So each
derivative is that of a linear system in the others.
"""

import operator
from typing import NamedTuple

import numpy as np

from .._fuse import loop
from .._routines.bounded import STEPS_PER_VARIABLE
from .calls import MATRIX, VECTOR, public, run
from .qr import qr
from .recipes import Array, DType, Operand, Outcome, Recipe, Returned, common_dtype, square
from .routines import as_diagonal, diagonal, for_matrix, for_system, is_on_diagonal
from .rules import Arrays, Gradients, first_order_only
from .scaling import rounding
from .systems import solve
from .triangular import solve_triangular

_MOST_STEPS = 2**31 - 1
_MOST_EXCHANGES = 8
_MOST_ATTEMPTS = 8
_LENIENCE = 64  # how far the last attempt may be from the tolerance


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


def _among(is_free: Array, h: Array) -> Array:
    """The identity takes the rows and columns of the other variables."""
    return np.where(_outer(is_free, is_free), h, is_on_diagonal(h).astype(h.dtype))


def _by_exchanges(h: Array, g: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The primal-dual active set method, and whether it settled: it is quick, but may cycle.

    A variable's aim is where it would go alone. Each pass holds all whose aims are out of bounds,
    and solves for the rest.
    """

    def holding(aim: Array) -> tuple[Array, Array]:
        is_free = (lower < aim) & (aim < upper)
        return is_free, np.where(is_free, 0, np.clip(aim, lower, upper))

    def exchange(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_free, held = holding(state[0])
        side = np.where(is_free, -g - np.matvec(h, held), 0)[..., None]
        solved = for_system("posv", side, lower=True)(_among(is_free, h), side)
        x = np.where(is_free, solved.b[..., 0], held)
        aim = np.where(is_free, x, x - (np.matvec(h, x) + g) / diagonal(h))
        stays_free, stays_held = holding(aim)
        is_same = ((stays_free == is_free) & (stays_held == held)).all(axis=-1)
        return aim, is_same & (solved.info == 0)

    start = -g / diagonal(h), np.zeros_like(g[..., 0], bool)
    aim, is_settled = loop(_MOST_EXCHANGES, exchange, start, until=lambda state: state[1].all())
    return np.clip(aim, lower, upper), is_settled


class _Attempt(NamedTuple):
    x: Array
    error: Array  # its steepest slope downhill, over the terms of H x; NaN after a failure
    is_pinned: Array  # for the next attempt
    g: Array


def _box_qp(h: Array, g: Array, lower: Array, upper: Array) -> Outcome:
    """What exchanges leave unsolved goes to bvls, which cannot cycle.

    With H = L L', the objective is half of |L' x + inv(L) g|^2, less a constant. That spreads the
    rounding error of a large g, which only presses its variable against a bound, over the others.
    So a solution that is not optimal to within its own rounding is found again, with such variables
    pinned and their pressure left out.
    """
    h, limits = _symmetric_part(h), np.finfo(h.dtype)
    (factor, info), scales = for_matrix("potrf", h, lower=True)(h), np.sqrt(diagonal(h))
    tolerance = (16 + h.shape[-1]) * limits.eps

    def judged(x: Array) -> _Attempt:
        pull, terms = np.matvec(h, x), np.matvec(np.abs(h), np.abs(x) + limits.tiny)
        size = np.maximum((terms / scales).max(axis=-1, keepdims=True), limits.tiny)
        slope = (pull + g) / scales / size
        is_stopped = np.where(slope > 0, x == lower, x == upper)
        error = np.where(is_stopped, 0, np.abs(slope)).max(axis=-1)
        is_pinned = is_stopped & (np.abs(slope) > tolerance)
        return _Attempt(x, error, is_pinned, np.where(is_pinned, -pull, g))

    def improve(_: Array, state: _Attempt) -> _Attempt:
        side = for_matrix("trsm", g[..., None], lower=True)(factor, -state.g[..., None]).b[..., 0]
        bounds = (np.where(state.is_pinned, state.x, bound) for bound in (lower, upper))
        result = for_matrix("bvls", h)(np.triu(factor.mT), side, *bounds)
        new = judged(np.where(is_over(state)[..., None], state.x, result.x))
        error = np.where(result.info == 0, new.error, np.nan)
        return new._replace(error=np.where(is_over(state), state.error, error))

    def is_over(state: _Attempt) -> Array:
        return ~(state.error > tolerance)

    x, is_settled = _by_exchanges(h, g, lower, upper)
    is_valid = (np.isfinite(x) & np.isfinite(g) & (lower <= upper)).all(axis=-1)
    error = judged(x).error
    error = np.where(is_settled & is_valid & (error <= tolerance), error, np.inf)
    start = _Attempt(x, np.where(info == 0, error, np.nan), np.zeros_like(g, bool), g)
    x, error, *_ = loop(_MOST_ATTEMPTS, improve, start, until=lambda state: is_over(state).all())
    return (x,), ~(error <= _LENIENCE * tolerance)


def _pull_box_qp(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    (h, g, lower, upper), (x,), (gx,) = operands, results, incoming
    h, is_free = _symmetric_part(h), (lower < x) & (x < upper)
    gg = -solve(_among(is_free, h), np.where(is_free, gx, 0)[..., None], assume_a="pos")[..., 0]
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
