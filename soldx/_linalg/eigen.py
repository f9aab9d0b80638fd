"""Dense Hermitian eigenproblems."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult

from .calls import MATRIX, Takes, public, run
from .conventions import conventional_eigenpairs
from .recipes import Array, Outcome, Recipe, square, unknown
from .routines import adjoint, diagonal, for_matrix, hermitian_whole, triangle
from .rules import Arrays, Gradients, folded
from .scaling import squared_magnitude
from .selections import (
    Span,
    by_index,
    by_value,
    interval_of,
    selected_results,
    span_of,
    whole_spectrum,
)
from .sizes.listed import is_listed
from .systems import solve
from .vectors import PHASE, TIES, in_eigenbasis

UNCONVERGED = "the matrix holds NaN or Inf, or the iteration did not converge"
_UNDEFINED = f"the loss depends on {TIES}, or on {PHASE}"

_DENSE_DRIVERS = ("ev", "evd", "evr", "evx", "gv", "gvd", "gvx")


def _job(vectors: bool) -> str:
    return "overwrite_vectors" if vectors else "no_vectors"


def hermitian_eigen(a: Array, lower: bool, vectors: bool, span: Span = None) -> Outcome:
    v, w, info = for_matrix("heev", a, lower=lower, job=_job(vectors))(a)
    return by_index(w, v, vectors, span), info != 0


def _pull_standard(
    operands: Arrays, results: Arrays, incoming: Gradients, lower: bool, _: bool, span: Span
) -> Gradients:
    w, v, gw, gv = whole_spectrum(lambda: eigh(operands[0], lower=lower), results, incoming, span)
    inner = in_eigenbasis(w, gw, None if gv is None else adjoint(v) @ gv)
    return (folded(v @ inner @ adjoint(v), lower),)


def _factored_standard(a: Array, lower: bool, vectors: bool, span: Span) -> Arrays:
    w, v = eigh(a, lower=lower)
    return by_index(w, v, vectors, span)


def _describe_standard(a: Array, lower: bool, vectors: bool, span: Span) -> Recipe:
    operand = square(a)
    results = selected_results(operand.shape[0], operand.dtype, vectors, span)
    return Recipe(
        hermitian_eigen,
        (operand,),
        (lower, vectors, span),
        results,
        UNCONVERGED,
        pullback=_pull_standard,
        chooses=True,
        conventional=conventional_eigenpairs if vectors else None,
        spectrum=0,
        factored=_factored_standard if span or not vectors else None,
        undefined=_UNDEFINED * vectors,
    )


def _generalised(a: Array, b: Array, lower: bool, vectors: bool, span: Span, kind: int) -> Outcome:
    v, _, w, info = for_matrix("hegv", a, lower=lower, job=_job(vectors), eig_type=kind)(a, b)
    return by_index(w, v, vectors, span), info != 0


def _pull_generalised(
    operands: Arrays,
    results: Arrays,
    incoming: Gradients,
    lower: bool,
    _: bool,
    span: Span,
    kind: int,
) -> Gradients:
    """Type 3 is type 1 with the inverse of b, and type 2 is type 3 for the vectors b v."""
    a, b = operands
    w, v, gw, gv = whole_spectrum(
        lambda: eigh(a, b=b, lower=lower, type=kind), results, incoming, span
    )
    # The vectors that meet a, and those that meet b.
    of_a = hermitian_whole(b, lower) @ v if kind == 2 else v
    of_b = solve(b, v, lower, assume_a="pos") if kind == 3 else v
    rates = None if gv is None else adjoint(v) @ gv
    sensitivities = _weighted(a, of_a) + np.abs(w) * _weighted(b, of_b)
    for_a = in_eigenbasis(w, gw, rates, sensitivities)
    for_b = for_a * w[..., None, :]
    if rates is not None:
        for_b = for_b + adjoint(rates) / 2 - (rates if kind == 2 else 0)
    gb = of_b @ for_b @ adjoint(of_b)
    return folded(of_a @ for_a @ adjoint(of_a), lower), folded(-gb if kind == 1 else gb, lower)


def _weighted(a: Array, v: Array) -> Array:
    """For each column, about the size of the terms that cancel in v^H a v."""
    return squared_magnitude(np.sqrt(np.abs(diagonal(a).real))[..., None] * v).sum(axis=-2)


def _read_by_generalised(a: Array, b: Array, lower: bool, *_: Any) -> tuple[Array]:
    """NaN or Inf in `a` is a failure anyway, but Inf in `b` can give finite eigenvalues."""
    return (triangle(b, lower),)


def _describe_generalised(
    a: Array, b: Array, lower: bool, vectors: bool, span: Span, kind: int, check_finite: bool
) -> Recipe:
    first, second = square(a, b), square(b, a, name="b")
    if first.shape != second.shape:
        raise ValueError(f"a and b must have one order, but they end in {a.shape} and {b.shape}.")
    return Recipe(
        _generalised,
        (first, second),
        (lower, vectors, span, int(kind)),
        selected_results(first.shape[0], first.dtype, vectors, span),
        "b is not positive definite, a matrix holds NaN or Inf, or the iteration did not converge",
        data_read=_read_by_generalised if check_finite else None,
        pullback=_pull_generalised,
        chooses=True,
        conventional=conventional_eigenpairs if vectors else None,
        spectrum=0,
        undefined=_UNDEFINED * vectors,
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
    span = None if subset_by_index is None else span_of("subset_by_index", subset_by_index)
    options = UPLO in "Ll" if lower is None else bool(lower), not eigvals_only, span
    if b is None:
        return _describe_standard(a, *options)
    return _describe_generalised(a, b, *options, type, check_finite)


def _run_eigh(
    function: Callable[..., Any],
    a: Array,
    UPLO: Any,
    b: Array | None,
    bounds: Any,
    sizes: Any,
    options: dict[str, Any],
) -> Sequence[Array]:
    if not isinstance(UPLO, str):  # SciPy's second argument
        if b is not None:
            raise TypeError("b was given twice: as the second argument, and by name.")
        UPLO, b = "L", UPLO
    if options["subset_by_index"] is not None and bounds is not None:
        raise ValueError("give subset_by_index or subset_by_value, but not both.")
    if bounds is not None and (sizes is not None or is_listed("eigh", a)):
        raise ValueError("problems of different sizes have no common subset. Index the results.")
    interval = None if bounds is None else interval_of("subset_by_value", bounds)
    results: Sequence[Array] = run(function, sizes, a=a, b=b, UPLO=UPLO, **options)
    return by_value(results, *interval) if interval else results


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
    sizes: Any = None,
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
        "check_finite": check_finite,
        "eigvals_only": eigvals_only,
        "check": check,
    }
    results = _run_eigh(eigh, a, UPLO, b, subset_by_value, sizes, options)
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
    sizes: Any = None,
    check: bool = True,
) -> Array:
    """The eigenvalues of `eigh`, without the cost of its vectors."""
    options: dict[str, Any] = {
        "lower": lower,
        "type": type,
        "subset_by_index": subset_by_index,
        "driver": driver,
        "check_finite": check_finite,
        "check": check,
    }
    return _run_eigh(eigvalsh, a, UPLO, b, subset_by_value, sizes, options)[0]
