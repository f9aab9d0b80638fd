"""Cholesky, LU and QR factorisations."""

import warnings
from typing import Any

import numpy as np
from numpy.linalg._linalg import QRResult

from .calls import MATRIX, public, run
from .recipes import Array, Outcome, Recipe, Returned, matrix, square, unknown
from .routines import for_matrix, routine, triangle, with_zero_columns

_INDEFINITE = "the matrix is not positive definite"
_MODES = ("reduced", "complete", "r", "raw")
_DEPRECATED_MODES = {"f": "reduced", "full": "reduced", "e": "economic", "economic": "economic"}


def _cho_factor(a: Array, lower: bool) -> Outcome:
    factor, info = for_matrix("potrf", a, lower=lower)(a)
    return (factor,), info != 0


def _cholesky(a: Array, lower: bool) -> Outcome:
    (factor,), failed = _cho_factor(a, lower)
    return (triangle(factor, lower),), failed


def _describe_cholesky(a: Array, upper: bool) -> Recipe:
    operand = square(a)
    factor = Returned(operand.shape, operand.dtype)
    return Recipe(_cholesky, (operand,), (not upper,), (factor,), _INDEFINITE)


@public(_describe_cholesky, a=MATRIX)
def cholesky(a: Array, /, *, upper: bool = False, check: bool = True) -> Array:
    """L such that `a = L @ L.mT.conj()`, from the lower triangle; or U, from the upper."""
    return run(cholesky, a=a, upper=upper, check=check)[0]


def _read_by_cho_factor(a: Array, lower: bool) -> tuple[Array]:
    return (triangle(a, lower),)


def _describe_cho_factor(a: Array, lower: bool, check_finite: bool) -> Recipe:
    return _describe_cholesky(a, not lower)._replace(
        core=_cho_factor, data_read=_read_by_cho_factor if check_finite else None
    )


@public(_describe_cho_factor, a=MATRIX)
def cho_factor(
    a: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    check: bool = True,
) -> tuple[Array, bool]:
    """`(c, lower)` for `cho_solve`. One triangle of `c` is the Cholesky factor."""
    return run(cho_factor, a=a, lower=lower, check_finite=check_finite, check=check)[0], lower


def _lu_factor(a: Array) -> Outcome:
    lu, ipiv, info = for_matrix("getrf_partial_pivot", a)(a)
    return (lu, ipiv - 1), info != 0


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


def _qr(a: Array, mode: str) -> Outcome:
    m, n = a.shape[-2:]
    packed, tau = for_matrix("geqrf", a)(a)
    if mode == "raw":
        return (packed.mT, tau), None
    if mode == "economic":
        return (packed,), None
    inner = m if mode == "complete" else min(m, n)
    r = np.triu(packed[..., :inner, :])
    if mode == "r":
        return (r,), None
    reflectors = with_zero_columns(packed, inner - n) if inner > n else packed[..., :inner]
    (q,) = routine("ungqr", a.dtype, (m, inner, min(m, n)))(reflectors, tau)
    return (q, r), None


def _describe_qr(a: Array, mode: str) -> Recipe:
    operand, mode = matrix(a), _DEPRECATED_MODES.get(mode, mode)
    (m, n), dtype = operand.shape, operand.dtype
    inner = m if mode == "complete" else min(m, n)
    q, r = Returned((m, inner), dtype, "identity"), Returned((inner, n), dtype)
    results = {
        "r": (r,),
        "raw": (Returned((n, m), dtype), Returned((inner,), dtype)),
        "economic": (Returned((m, n), dtype),),
    }
    return Recipe(_qr, (operand,), (mode,), results.get(mode, (q, r)))


@public(_describe_qr, a=MATRIX)
def qr(a: Array, mode: str = "reduced", *, check: bool = True) -> Any:
    """`a = Q @ R`, with Q orthonormal and R upper triangular.

    mode: 'reduced' gives min(m, n) columns of Q and 'complete' all m; 'r' gives R alone; 'raw'
    gives the transposed reflectors and their factors.
    """
    if mode not in _MODES:
        if mode not in _DEPRECATED_MODES:
            raise unknown("mode", mode, _MODES)
        warnings.warn(f"qr's mode {mode!r} is deprecated in NumPy.", DeprecationWarning, 2)
    results = run(qr, a=a, mode=mode, check=check)
    if _DEPRECATED_MODES.get(mode, mode) in ("reduced", "complete"):
        return QRResult(*results)
    return tuple(results) if mode == "raw" else results[0]
