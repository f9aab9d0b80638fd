"""Hermitian eigenproblems."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult

from .._call.bind import fetched
from .._fuse import real_dtype
from .calls import MATRIX, VECTOR, Takes, public, run
from .recipes import (
    Array,
    DType,
    Operand,
    Outcome,
    Recipe,
    Returned,
    common_dtype,
    square,
    unknown,
)
from .routines import for_matrix, routine, triangle

UNCONVERGED = "the matrix holds NaN or Inf, or the iteration did not converge"

_DENSE_DRIVERS = ("ev", "evd", "evr", "evx", "gv", "gvd", "gvx")
_TRIDIAGONAL_DRIVERS = ("auto", "stemr", "stebz", "sterf", "stev", "stevd")
_SELECTIONS = {
    **dict.fromkeys(("a", "all", 0), "all"),
    **dict.fromkeys(("v", "value", 1), "value"),
    **dict.fromkeys(("i", "index", 2), "index"),
}

_Span = tuple[int, int] | None  # the first and last eigenvalue wanted, counting from 0


def _span(name: str, indices: Any) -> tuple[int, int]:
    try:
        first, last = map(operator.index, indices)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be two integers, but it is {indices!r}.") from None
    return first, last


def _interval(name: str, bounds: Any) -> tuple[float, float]:
    try:
        low, high = map(float, bounds)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be two numbers, but it is {bounds!r}.") from None
    if not low < high:
        raise ValueError(f"{name} is (low, high] and needs low < high, but it is {bounds!r}.")
    return low, high


def _results(n: int, dtype: DType, vectors: bool, span: _Span) -> tuple[Returned, ...]:
    first, last = span or (0, n - 1)
    if span and not 0 <= first <= last < n:
        raise ValueError(f"indices need 0 <= first <= last < {n}, but they are {span}.")
    w = Returned((last + 1 - first,), real_dtype(dtype))
    return (w, Returned((n, *w.shape), dtype)) if vectors else (w,)


def _by_index(w: Array, v: Array, vectors: bool, span: _Span) -> tuple[Array, ...]:
    results = (w, v) if vectors else (w,)
    return tuple(x[..., span[0] : span[1] + 1] for x in results) if span else results


def _by_value(results: Sequence[Array], low: float, high: float) -> list[Array]:
    if results[0].ndim > 1 or (w := fetched(results[0])) is None:
        raise ValueError(
            "a selection by value has a length that depends on the data, so it cannot be batched "
            "or fused. Select by index, or use the stebz descriptor."
        )
    # NaN stays, as the mark of a failure.
    first, end = int(np.count_nonzero(w <= low)), len(w) - int(np.count_nonzero(w > high))
    return [x[..., first:end] for x in results]


def _job(vectors: bool) -> str:
    return "overwrite_vectors" if vectors else "no_vectors"


def hermitian_eigen(a: Array, lower: bool, vectors: bool, span: _Span = None) -> Outcome:
    v, w, info = for_matrix("heev", a, lower=lower, job=_job(vectors))(a)
    return _by_index(w, v, vectors, span), info != 0


def _describe_standard(a: Array, lower: bool, vectors: bool, span: _Span) -> Recipe:
    operand = square(a)
    results = _results(operand.shape[0], operand.dtype, vectors, span)
    return Recipe(hermitian_eigen, (operand,), (lower, vectors, span), results, UNCONVERGED)


def _generalised(a: Array, b: Array, lower: bool, vectors: bool, span: _Span, kind: int) -> Outcome:
    v, _, w, info = for_matrix("hegv", a, lower=lower, job=_job(vectors), eig_type=kind)(a, b)
    return _by_index(w, v, vectors, span), info != 0


def _read_by_generalised(a: Array, b: Array, lower: bool, *_: Any) -> tuple[Array]:
    """NaN or Inf in `a` is a failure anyway, but Inf in `b` can give finite eigenvalues."""
    return (triangle(b, lower),)


def _describe_generalised(
    a: Array, b: Array, lower: bool, vectors: bool, span: _Span, kind: int, check_finite: bool
) -> Recipe:
    first, second = square(a, b), square(b, a, name="b")
    if first.shape != second.shape:
        raise ValueError(f"a and b must have one order, but they end in {a.shape} and {b.shape}.")
    return Recipe(
        _generalised,
        (first, second),
        (lower, vectors, span, int(kind)),
        _results(first.shape[0], first.dtype, vectors, span),
        "b is not positive definite, a matrix holds NaN or Inf, or the iteration did not converge",
        data_read=_read_by_generalised if check_finite else None,
    )


def _describe_eigh(
    a: Array,
    b: Array | None,
    UPLO: str,
    lower: bool | None,
    type: int,
    subset_by_index: Any,
    driver: str | None,
    check_finite: bool,
    eigvals_only: bool = True,
) -> Recipe:
    if UPLO not in ("L", "l", "U", "u"):
        raise ValueError(f"UPLO must be 'L' or 'U', but it is {UPLO!r}.")
    if lower and UPLO in "Uu":
        raise ValueError("UPLO='U' contradicts lower=True. Give one of them.")
    if type not in (1, 2, 3):
        raise ValueError(f"type must be 1, 2 or 3, but it is {type!r}.")
    if driver is not None and driver not in _DENSE_DRIVERS:
        raise unknown("driver", driver, _DENSE_DRIVERS)
    span = None if subset_by_index is None else _span("subset_by_index", subset_by_index)
    options = UPLO in "Ll" if lower is None else bool(lower), not eigvals_only, span
    if b is None:
        return _describe_standard(a, *options)
    return _describe_generalised(a, b, *options, type, check_finite)


def _run_eigh(
    function: Callable[..., Any], a: Array, UPLO: Any, b: Array | None, bounds: Any, **options: Any
) -> Sequence[Array]:
    if not isinstance(UPLO, str):  # SciPy's second argument
        if b is not None:
            raise TypeError("b was given twice: as the second argument, and by name.")
        UPLO, b = "L", UPLO
    if options["subset_by_index"] is not None and bounds is not None:
        raise ValueError("give subset_by_index or subset_by_value, but not both.")
    interval = None if bounds is None else _interval("subset_by_value", bounds)
    results: Sequence[Array] = run(function, a=a, b=b, UPLO=UPLO, **options)
    return _by_value(results, *interval) if interval else results


_PENCIL = {"a": MATRIX, "b": Takes(2, is_optional=True)}


@public(_describe_eigh, **_PENCIL)
def eigh(
    a: Array,
    UPLO: Any = "L",
    *,
    b: Array | None = None,
    lower: bool | None = None,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
    check: bool = True,
) -> Any:
    """`(eigenvalues, eigenvectors)` of Hermitian matrices: ascending, with vectors as columns.

    UPLO: the triangle that is read, 'L' or 'U'. An array in its place is `b`, as in SciPy.
    b: positive definite, for `a v = w b v` (type 1), `a b v = w v` (2) or `b a v = w v` (3).
    subset_by_index: the first and last eigenvalue to return, counting from 0.
    subset_by_value: return those in (low, high]. Only for one matrix, outside `fuse`.

        normals = eigh(covariances).eigenvectors[..., 0]
    """
    options: dict[str, Any] = {
        "lower": lower,
        "type": type,
        "subset_by_index": subset_by_index,
        "driver": driver,
    }
    options |= {"check_finite": check_finite, "eigvals_only": eigvals_only, "check": check}
    results = _run_eigh(eigh, a, UPLO, b, subset_by_value, **options)
    return results[0] if eigvals_only else EighResult(*results)


@public(_describe_eigh, **_PENCIL)
def eigvalsh(
    a: Array,
    UPLO: Any = "L",
    *,
    b: Array | None = None,
    lower: bool | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
    check: bool = True,
) -> Array:
    """The eigenvalues of `eigh`, without the cost of its vectors."""
    options: dict[str, Any] = {
        "lower": lower,
        "type": type,
        "subset_by_index": subset_by_index,
        "driver": driver,
    }
    options |= {"check_finite": check_finite, "check": check}
    return _run_eigh(eigvalsh, a, UPLO, b, subset_by_value, **options)[0]


def _tridiagonal(d: Array, e: Array, vectors: bool, span: _Span) -> Outcome:
    job = "all_vectors" if vectors else "no_vectors"
    w, _, v, info = routine("htev", d.dtype, d.shape[-1:], job=job)(d, e)
    return _by_index(w, v, vectors, span), info != 0


def _selection(select: str | int) -> str:
    if (
        selection := _SELECTIONS.get(select.lower() if isinstance(select, str) else select)
    ) is None:
        raise unknown("select", select, ("a", "v", "i"))
    return selection


def _describe_tridiagonal(
    d: Array, e: Array, eigvals_only: bool, select: str | int, select_range: Any
) -> Recipe:
    vectors = not eigvals_only
    span = _span("select_range", select_range) if _selection(select) == "index" else None
    dtype = common_dtype(d, e)
    if dtype.kind == "c":
        raise TypeError(f"d and e must be real, but they have dtypes {d.dtype} and {e.dtype}.")
    if not d.ndim or e.shape[-1:] != (d.shape[-1] - 1,):
        raise ValueError(
            "d and e must have shapes (..., n) and (..., n - 1), "
            f"but they end in {d.shape} and {e.shape}."
        )
    n = d.shape[-1]
    operands = Operand("d", (n,), dtype), Operand("e", (n - 1,), dtype)
    results = _results(n, dtype, vectors, span)
    return Recipe(_tridiagonal, operands, (vectors, span), results, UNCONVERGED)


@public(_describe_tridiagonal, d=VECTOR, e=VECTOR)
def eigh_tridiagonal(
    d: Array,
    e: Array,
    eigvals_only: bool = False,
    select: str | int = "a",
    select_range: Any = None,
    check_finite: bool = True,
    tol: float = 0.0,
    lapack_driver: str = "auto",
    *,
    check: bool = True,
) -> Any:
    """`(w, v)` of real symmetric tridiagonal matrices, with diagonal `d` and off-diagonal `e`.

    select: 'a' for all; 'i' for the indices from `select_range[0]` to `select_range[1]`; 'v' for
    the values in (`select_range[0]`, `select_range[1]`], only for one matrix, outside `fuse`.
    """
    if lapack_driver not in _TRIDIAGONAL_DRIVERS:
        raise unknown("lapack_driver", lapack_driver, _TRIDIAGONAL_DRIVERS)
    interval = _interval("select_range", select_range) if _selection(select) == "value" else None
    options = {"select": select, "select_range": None if interval else select_range}
    results = run(eigh_tridiagonal, d=d, e=e, eigvals_only=eigvals_only, **options, check=check)
    results = _by_value(results, *interval) if interval else results
    return results[0] if eigvals_only else tuple(results)
