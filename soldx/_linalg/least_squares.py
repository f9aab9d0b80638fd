"""Least squares, pseudo-inverses and ranks: all that drops small singular values.

A matrix is scaled first, since its singular values or their reciprocals may be out of range where
the answer is not.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from .._fuse import is_traced, real_dtype
from .eigen import UNCONVERGED
from .entry import as_array, public
from .operation import (
    Array,
    DType,
    Operation,
    Outcome,
    Result,
    Shape,
    common_dtype,
    matrix,
    right_hand_sides,
    square,
    tolerance,
)
from .routines import adjoint, as_columns, as_given, product
from .running import run
from .scaling import is_zero, normalised, squared_magnitude, times_power_of_two
from .singular import decomposed

_NUMPY_PINV_CUTOFF = 1e-15
_DOUBLE_EPS, _LEAST_SINGLE = 2.0**-52, 2.0**-149


class _NotGiven:
    def __repr__(self) -> str:
        return "<not given>"


@functools.lru_cache(maxsize=1024)
def _rounding(shape: Shape, dtype: DType, hermitian: bool) -> float:
    """Over the largest singular value, a bound on what rounding makes of one that is 0.

    It is about twice the most that was measured: see docs/linalg.md.
    """
    short, long = min(shape, default=0), max((1, *shape))
    roundings = 6 * math.sqrt(long) if hermitian else 1 + math.sqrt(short) + math.log2(long)
    return roundings * float(np.finfo(dtype).eps)


def _default_cutoff(a: Array, dtype: DType, hermitian: bool, floor: float | None = None) -> float:
    """Above rounding, and no less than the `floor` that NumPy has in double precision."""
    floor = floor or max(a.shape[-2:], default=0) * _DOUBLE_EPS
    return max(_rounding(a.shape[-2:], dtype, bool(hermitian)), floor)


def _as_tolerance(value: Any) -> Any:
    """A Python float if it is one number, since that is passed to a kernel without a copy."""
    return float(value) if isinstance(value, int | np.integer | np.floating) else value


def _scaled_svd(a: Array, job: str, hermitian: bool) -> tuple[Outcome, Array]:
    """The decomposition of a / 2^e, and e with shape (..., 1, 1)."""
    scaled, power = normalised(np.tril(a) if hermitian else a)
    return decomposed(scaled, job, hermitian), power


def _is_kept(s: Array, cutoff: Array) -> Array:
    return s > cutoff[..., None] * s.max(axis=-1, keepdims=True)


def _lstsq(a: Array, b: Array, rcond: Array) -> Outcome:
    m, n = a.shape[-2:]
    ((u, s, vh), failed), a_power = _scaled_svd(a, "some_vectors", False)
    unit = float(np.finfo(a.dtype).epsneg)  # what LAPACK takes a cutoff outside (0, 1) to mean
    is_kept = _is_kept(s, np.where((rcond <= 0) | (rcond >= 1), unit, rcond))
    rank = is_kept.sum(axis=-1).astype(np.int32)

    columns, b_power = normalised(as_columns(b, a), axis=-2)
    projected = product(adjoint(u), columns)
    x = product(adjoint(vh), projected * np.where(is_kept, 1 / s, 0)[..., None])
    x = times_power_of_two(x, b_power - a_power)

    if m > n:
        misfit = times_power_of_two(columns - product(u, projected), b_power)
        residuals = np.where(rank[..., None] == n, squared_magnitude(misfit).sum(axis=-2), np.nan)
    else:
        residuals = np.full_like(s, np.nan, shape=(*s.shape[:-1], columns.shape[-1]))
    residuals = residuals if b.shape[-1] else residuals[..., :0]
    s = times_power_of_two(s, a_power[..., 0])
    return (as_given(x, b, a), residuals, rank, s), failed


def _lstsq_without_columns(a: Array, b: Array, rcond: Array) -> Outcome:
    columns = b[..., None] if b.ndim < a.ndim else b
    residuals, batch = squared_magnitude(columns).sum(axis=-2), a.shape[:-2]
    x = np.zeros_like(b, shape=(*batch, 0, *b.shape[a.ndim - 1 :]))
    rank = np.zeros_like(b, shape=(*batch, 1), dtype=np.int32)[..., 0]  # CuPy ignores shape=()
    return (x, residuals, rank, np.zeros_like(residuals, shape=(*batch, 0))), None


def _describe_lstsq(a: Array, b: Array, rcond: Array) -> Operation:
    system = matrix(a, b)
    sides = right_hand_sides(b, system, LinAlgError)
    (m, n), real = system.shape, real_dtype(system.dtype)
    results = (
        Result((n, *sides.shape[1:]), system.dtype),
        Result(sides.shape[1:] or (1,), real, np.nan),
        Result((), np.dtype(np.int32)),
        Result((min(m, n),), real),
    )
    operands = system, sides, tolerance("rcond", rcond, system)
    if m and not n:
        return Operation(_lstsq_without_columns, operands, (), results, runs_if_empty=True)
    return Operation(_lstsq, operands, (), results, UNCONVERGED)


@public
def lstsq(
    a: Array, b: Array, rcond: Array | None = None, *, check: bool = True
) -> tuple[Array, Array, Array, Array]:
    """`(x, residuals, rank, s)`, where x is the shortest vector that minimises `|a @ x - b|`.

    rcond: singular values up to this fraction of the largest count as zero. By default it lies
    just above rounding errors, and is at least NumPy's max(m, n) * 2.2e-16.

    `residuals` are the squared norms of the misfits. If m <= n or the rank is below n they are
    empty for one problem, and NaN in a batch, inside `fuse`, or on a GPU with `check=False`.
    """
    a, b = as_array(a), as_array(b)
    cutoff = (
        _default_cutoff(a, common_dtype(a, b), False) if rcond is None else _as_tolerance(rcond)
    )
    if type(cutoff) is float and 0 < cutoff < _LEAST_SINGLE and common_dtype(a, b).char in "fF":
        cutoff = _LEAST_SINGLE  # it must not round to 0, which asks for eps
    x, residuals, rank, s = run(_describe_lstsq, (a, b, cutoff), (), check)
    if rank.ndim == 0 and not is_traced(rank) and (check or isinstance(rank, np.generic)):
        m, n = a.shape
        residuals = residuals if m > n and rank == n else residuals[:0]
    return x, residuals, rank, s


def _pinv(a: Array, cutoff: Array, hermitian: bool) -> Outcome:
    ((u, s, vh), failed), power = _scaled_svd(a, "some_vectors", hermitian)
    reciprocals = np.where(_is_kept(s, cutoff), 1 / s, 0)
    inverse = product(adjoint(vh), reciprocals[..., None] * adjoint(u))
    return (times_power_of_two(inverse, -power),), failed


def _describe_pinv(a: Array, cutoff: Array, hermitian: bool) -> Operation:
    operand = square(a) if hermitian else matrix(a)
    operands = operand, tolerance("rcond", cutoff, operand)
    result = Result(operand.shape[::-1], operand.dtype)
    return Operation(_pinv, operands, (bool(hermitian),), (result,), UNCONVERGED)


@public
def pinv(
    a: Array,
    rcond: Array | None = None,
    hermitian: bool = False,
    *,
    rtol: Any = _NotGiven(),  # noqa: B008
    check: bool = True,
) -> Array:
    """The Moore-Penrose pseudo-inverse of each matrix.

    rcond, rtol: singular values up to this fraction of the largest count as zero. It broadcasts
    with the batch. The default lies just above rounding errors, and is at least NumPy's 1e-15.
    `rtol=None` means the default of `matrix_rank`.
    hermitian: read only the lower triangle, and use `eigh`.
    """
    has_rtol = not isinstance(rtol, _NotGiven)
    if has_rtol and rcond is not None:
        raise ValueError("give rcond or rtol, but not both.")
    a = as_array(a)
    if (cutoff := rtol if has_rtol else rcond) is None:
        floor = None if has_rtol else _NUMPY_PINV_CUTOFF
        cutoff = _default_cutoff(a, common_dtype(a), hermitian, floor)
    return run(_describe_pinv, (a, _as_tolerance(cutoff)), (hermitian,), check)[0]


def _rank(a: Array, cutoff: Array, is_absolute: bool, hermitian: bool) -> Outcome:
    ((s,), failed), power = _scaled_svd(a, "no_vectors", hermitian)
    if is_absolute:
        is_kept = s > times_power_of_two(cutoff[..., None], -power[..., 0])
    else:
        is_kept = _is_kept(s, cutoff)
    return (is_kept.sum(axis=-1).astype(np.intp),), failed


def _describe_rank(a: Array, cutoff: Array, is_absolute: bool, hermitian: bool) -> Operation:
    operand = square(a, name="A") if hermitian else matrix(a, name="A")
    operands = operand, tolerance("tol" if is_absolute else "rtol", cutoff, operand)
    results = (Result((), np.dtype(np.intp)),)
    return Operation(_rank, operands, (is_absolute, bool(hermitian)), results, UNCONVERGED)


@public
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
    if tol is not None and rtol is not None:
        raise ValueError("give tol or rtol, but not both.")
    a = as_array(A)
    if a.ndim < 2:
        is_nonzero = ~is_zero(a).all()
        return int(is_nonzero) if isinstance(a, np.ndarray) else is_nonzero.astype(np.intp)
    if (cutoff := rtol if tol is None else tol) is None:
        cutoff = _default_cutoff(a, common_dtype(a), hermitian)
    return run(_describe_rank, (a, _as_tolerance(cutoff)), (tol is not None, hermitian), check)[0]
