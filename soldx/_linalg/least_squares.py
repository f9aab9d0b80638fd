"""Least squares, pseudo-inverses and ranks: all that drops small singular values.

A matrix is scaled first, since its singular values or their reciprocals may be out of range where
the answer is not.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._call.bind import fetched
from .._fuse import real_dtype
from .._fuse.derive import standing_for, times
from .calls import MATRIX, NOT_GIVEN, TOLERANCE, public, run
from .eigen import UNCONVERGED
from .failures import marked
from .recipes import (
    Array,
    Operand,
    Outcome,
    Recipe,
    Returned,
    common_dtype,
    matrix,
    right_hand_sides,
    square,
    tolerance,
)
from .routines import adjoint, as_columns, as_given, hermitian_whole
from .rules import Arrays, Gradients, folded, unless
from .scaling import normalised, rounding, squared_magnitude, times_power_of_two
from .singular import decomposed, svd
from .through_qr import (
    Solution,
    is_kept,
    pseudo_inverse,
    reciprocals,
    solved,
    solved_by_triplets,
)
from .vectors import from_singular_triplets, tied_singular_values

_NUMPY_PINV_CUTOFF = 1e-15
_DOUBLE_EPS = 2.0**-52


def _default_cutoff(a: Operand, hermitian: bool, floor: float | None = None) -> float:
    """Above rounding, and no less than the `floor` that NumPy has in double precision."""
    floor = floor or max(a.shape) * _DOUBLE_EPS
    return max(rounding(a.shape, a.dtype, bool(hermitian)), floor)


def _scaled_svd(a: Array, job: str, hermitian: bool) -> tuple[Outcome, Array]:
    """The decomposition of a / 2^e, and e with shape (..., 1, 1)."""
    scaled, power = normalised(np.tril(a) if hermitian else a)
    return decomposed(scaled, job, hermitian), power


def lstsq_cutoff(rcond: Array, a: Array) -> Array:
    unit = float(np.finfo(a.dtype).epsneg)  # what LAPACK takes a cutoff outside (0, 1) to mean
    return np.where((rcond <= 0) | (rcond >= 1), unit, rcond).astype(real_dtype(a.dtype))


def _truncated_gradient(triplets: Arrays, kept: Array, g: Array, hermitian: bool) -> Array:
    """That of a matrix, from that of the adjoint of its pseudo-inverse, at a fixed rank."""
    (u, s, vh), (m, n) = triplets, g.shape[-2:]
    f = np.where(kept, 1 / s, 0)
    (s_i, s_j), (f_i, f_j) = ((x[..., None], x[..., None, :]) for x in (s, f))
    left = adjoint(u) @ g
    rates = left @ adjoint(vh)
    # A kept triplet is also turned towards each one that is dropped.
    is_across = kept[..., None] != kept[..., None, :]
    high, low = np.maximum(s_i, s_j), np.minimum(s_i, s_j)
    across = (high * rates + low * adjoint(rates)) / (high + low) / (high - low) / high
    ga = u @ np.where(is_across, across, -f_i * adjoint(rates) * f_j) @ vh
    if m > n:
        ga = ga + ((g @ adjoint(vh) - u @ rates) * f_j * f_j) @ vh
    if m < n:
        ga = ga + u @ (f_i * (f_i * (left - rates @ vh)))
    is_cut = is_across & tied_singular_values(s, (m, n), hermitian)[0]
    return unless(is_cut.any(axis=(-2, -1)), ga)


def _full_rank_gradient(a: Array, y: Array, g: Array) -> Array:
    """The same with nothing dropped, given that adjoint `y`. It needs no singular vectors."""
    m, n = a.shape[-2:]
    if m < n:
        return adjoint(_full_rank_gradient(adjoint(a), adjoint(y), adjoint(g)))
    rates = adjoint(y) @ g
    return (g - a @ rates) @ (adjoint(y) @ y) - y @ adjoint(rates) if m > n else -y @ adjoint(rates)


def _inverse_gradient(a: Array, g: Array, cutoff: Array, hermitian: bool) -> Array:
    """As `_truncated_gradient`, in a form whose own derivative exists at ties of a full rank."""
    triplets = svd(a, full_matrices=False, hermitian=hermitian)
    kept = is_kept(triplets.S, cutoff)
    ga = _truncated_gradient(triplets, kept, g, hermitian)
    smooth = _full_rank_gradient(a, adjoint(pinv(a, cutoff, hermitian)), g)
    return standing_for(ga, np.where(kept.all(axis=-1)[..., None, None], smooth, ga))


def least_squares(
    a: Array, b: Array, rcond: Array, sizes: Any = None, solver: Callable[..., Solution] = solved
) -> Outcome:
    """With `sizes`, the operands are padded with zeros."""
    m, n = a.shape[-2:]
    (scaled, a_power), (columns, b_power) = normalised(a), normalised(as_columns(b, a), axis=-2)
    x, misfit, s, kept, failed = solver(scaled, columns, lstsq_cutoff(rcond, a), sizes)
    x, rank = times_power_of_two(x, b_power - a_power), kept.sum(axis=-1).astype(np.int32)
    if sizes or m > n:
        squares = squared_magnitude(times_power_of_two(misfit, b_power)).sum(axis=-2)
        has_any = (sizes.m > sizes.n) & (rank == sizes.n) if sizes else rank == n
        residuals = np.where(has_any[..., None], squares, np.nan)
    else:
        residuals = np.full_like(s, np.nan, shape=(*s.shape[:-1], columns.shape[-1]))
    residuals = residuals if b.shape[-1] else residuals[..., :0]
    s = times_power_of_two(s, a_power[..., 0])
    return (as_given(x, b, a), residuals, rank, s), failed


def _factored_lstsq(a: Array, b: Array, rcond: Array) -> Arrays:
    """Where the derivative takes singular vectors anyway, QR would be one more factorisation."""
    results, failed = least_squares(a, b, rcond, solver=solved_by_triplets)
    return tuple(marked(result, failed) for result in results)


def pull_lstsq(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    (a, b, rcond), (x, residuals, _, _), (gx, g_residuals, _, gs) = operands, results, incoming
    (scaled, a_power), cutoff = normalised(a), lstsq_cutoff(rcond, a)
    u, s, vh = triplets = svd(scaled, full_matrices=False)
    columns, ga, gb = as_columns(b, a), np.zeros_like(a), np.zeros_like(as_columns(b, a))
    if gx is not None:
        (sides, b_power), (g, g_power) = normalised(columns), normalised(as_columns(gx, a))
        ga = _inverse_gradient(scaled, sides @ adjoint(g), cutoff, False)
        ga = times_power_of_two(ga, b_power + g_power - 2 * a_power)
        gb = u @ (reciprocals(s, is_kept(s, cutoff)) * (vh @ g))
        gb = standing_for(gb, adjoint(pinv(scaled, cutoff)) @ g)
        gb = times_power_of_two(gb, g_power - a_power)
    if g_residuals is not None and b.shape[-1]:
        x, rates = as_columns(x, a), 2 * g_residuals[..., None, :]
        is_missing = np.isnan(residuals)[..., None, :]
        pull = times(rates, np.where(is_missing, np.nan, columns - a @ x))
        ga, gb = ga - pull @ adjoint(x), gb + pull
    if gs is not None:
        ga = ga + from_singular_triplets(triplets, (None, gs, None))
    return ga, as_given(gb, b, a), None


def _lstsq_without_columns(a: Array, b: Array, rcond: Array) -> Outcome:
    columns = b[..., None] if b.ndim < a.ndim else b
    residuals, batch = squared_magnitude(columns).sum(axis=-2), a.shape[:-2]
    x = np.zeros_like(b, shape=(*batch, 0, *b.shape[a.ndim - 1 :]))
    rank = np.zeros_like(b, shape=batch, dtype=np.int32)
    return (x, residuals, rank, np.zeros_like(residuals, shape=(*batch, 0))), None


def _describe_lstsq(a: Array, b: Array, rcond: Array | None) -> Recipe:
    system = matrix(a, b)
    sides = right_hand_sides(b, system, LinAlgError)
    (m, n), real = system.shape, real_dtype(system.dtype)
    results = (
        Returned((n, *sides.shape[1:]), system.dtype),
        Returned(sides.shape[1:] or (1,), real, np.nan),
        Returned((), np.dtype(np.int32)),
        Returned((min(m, n),), real),
    )
    # A given cutoff is tested in double, since one that rounds to 0 would ask for eps.
    precision = system.dtype if rcond is None else np.dtype(np.float64)
    operands = system, sides, tolerance("rcond", rcond, precision, _default_cutoff(system, False))
    if m and not n:
        return Recipe(_lstsq_without_columns, operands, (), results, runs_if_empty=True)
    return Recipe(
        least_squares,
        operands,
        (),
        results,
        UNCONVERGED,
        pullback=pull_lstsq,
        factored=_factored_lstsq,
    )


@public(_describe_lstsq, a=MATRIX, b=MATRIX, rcond=TOLERANCE)
def lstsq(
    a: Array, b: Array, rcond: Array | None = None, *, sizes: Any = None, check: bool = True
) -> tuple[Array, Array, Array, Array]:
    """`(x, residuals, rank, s)`, where x is the shortest vector that minimises `|a @ x - b|`.

    rcond: singular values up to this fraction of the largest count as zero. By default it lies
    just above rounding errors, and is at least NumPy's max(m, n) * 2.2e-16.

    `residuals` are the squared norms of the misfits. If m <= n or the rank is below n they are
    empty for one problem, and NaN in a batch, inside `fuse`, or on a GPU with `check=False`.
    """
    x, residuals, rank, s = run(lstsq, sizes, a=a, b=b, rcond=rcond, check=check)
    if getattr(rank, "ndim", None) == 0 and (known := fetched(rank, may_wait=check)) is not None:
        m, n = a.shape[0] if hasattr(a, "shape") else len(a), x.shape[0]
        residuals = residuals if m > n and known == n else residuals[:0]
    return x, residuals, rank, s


def _inverse_from(triplets: Arrays, cutoff: Array) -> Array:
    u, s, vh = triplets
    return adjoint(vh) @ (reciprocals(s, is_kept(s, cutoff)) * adjoint(u))


def _pinv(a: Array, cutoff: Array, hermitian: bool) -> Outcome:
    if hermitian:
        (triplets, failed), power = _scaled_svd(a, "some_vectors", hermitian)
        inverse = _inverse_from(triplets, cutoff)
    else:
        scaled, power = normalised(a)
        inverse, failed = pseudo_inverse(scaled, cutoff)
    return (times_power_of_two(inverse, -power),), failed


def _factored_pinv(a: Array, cutoff: Array, hermitian: bool) -> Arrays:
    scaled, power = normalised(a)
    return (times_power_of_two(_inverse_from(svd(scaled, full_matrices=False), cutoff), -power),)


def _pull_pinv(operands: Arrays, _: Arrays, incoming: Gradients, hermitian: bool) -> Gradients:
    a, cutoff = operands
    scaled, power = normalised(hermitian_whole(a, lower=True) if hermitian else a)
    g, g_power = normalised(adjoint(incoming[0]))
    ga = times_power_of_two(_inverse_gradient(scaled, g, cutoff, hermitian), g_power - 2 * power)
    return folded(ga, lower=True) if hermitian else ga, None


def _describe_pinv(a: Array, rcond: Array | None, hermitian: bool, rtol: Any = NOT_GIVEN) -> Recipe:
    if rtol is not NOT_GIVEN and rcond is not None:
        raise ValueError("give rcond or rtol, but not both.")
    operand = square(a) if hermitian else matrix(a)
    given, floor = (rcond, _NUMPY_PINV_CUTOFF) if rtol is NOT_GIVEN else (rtol, None)
    default = _default_cutoff(operand, hermitian, floor)
    operands = operand, tolerance("rcond", given, operand.dtype, default)
    result = Returned(operand.shape[::-1], operand.dtype)
    return Recipe(
        _pinv,
        operands,
        (bool(hermitian),),
        (result,),
        UNCONVERGED,
        pullback=_pull_pinv,
        factored=None if hermitian else _factored_pinv,
    )


@public(_describe_pinv, a=MATRIX, rcond=TOLERANCE, rtol=TOLERANCE)
def pinv(
    a: Array,
    rcond: Array | None = None,
    hermitian: bool = False,
    *,
    rtol: Any = NOT_GIVEN,
    check: bool = True,
) -> Array:
    """The Moore-Penrose pseudo-inverse of each matrix.

    rcond, rtol: singular values up to this fraction of the largest count as zero. It broadcasts
    with the batch. The default lies just above rounding errors, and is at least NumPy's 1e-15.
    `rtol=None` means the default of `matrix_rank`.
    hermitian: read only the lower triangle, and use `eigh`.
    """
    return run(pinv, a=a, rcond=rcond, rtol=rtol, hermitian=hermitian, check=check)[0]


def _rank(a: Array, cutoff: Array, is_absolute: bool, hermitian: bool) -> Outcome:
    ((s,), failed), power = _scaled_svd(a, "no_vectors", hermitian)
    if is_absolute:
        kept = s > times_power_of_two(cutoff[..., None], -power[..., 0])
    else:
        kept = is_kept(s, cutoff)
    return (kept.sum(axis=-1).astype(np.intp),), failed


def _rank_of_vector(a: Array, cutoff: Array) -> Outcome:
    return ((a != 0).any(axis=tuple(range(cutoff.ndim, a.ndim))).astype(np.intp),), None


def _describe_rank(A: Array, tol: Array | None, rtol: Array | None, hermitian: bool) -> Recipe:
    if tol is not None and rtol is not None:
        raise ValueError("give tol or rtol, but not both.")
    name, given = ("rtol", rtol) if tol is None else ("tol", tol)
    results = (Returned((), np.dtype(np.intp)),)
    if A.ndim < 2:
        vector = Operand("A", A.shape, common_dtype(A))
        return Recipe(
            _rank_of_vector, (vector, tolerance(name, given, vector.dtype, 0)), (), results
        )
    operand = square(A, name="A") if hermitian else matrix(A, name="A")
    operands = operand, tolerance(name, given, operand.dtype, _default_cutoff(operand, hermitian))
    return Recipe(_rank, operands, (tol is not None, bool(hermitian)), results, UNCONVERGED)


@public(_describe_rank, A=MATRIX, tol=TOLERANCE, rtol=TOLERANCE)
def matrix_rank(
    A: Array,
    tol: Array | None = None,
    hermitian: bool = False,
    *,
    rtol: Array | None = None,
    check: bool = True,
) -> Array:
    """The number of singular values above `tol`, or above `rtol` times the largest.

    By default `rtol` lies just above rounding errors, and is at least max(m, n) * 2.2e-16. Both
    broadcast with the batch. An integer cannot be NaN, so with `check=False` and inside `fuse` a
    failed problem has rank -1.
    """
    (rank,) = run(matrix_rank, A=A, tol=tol, rtol=rtol, hermitian=hermitian, check=check)
    return int(rank) if isinstance(rank, np.generic) and np.ndim(A) < 2 else rank
