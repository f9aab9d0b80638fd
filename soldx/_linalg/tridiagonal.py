"""Real symmetric tridiagonal eigenproblems."""

from typing import Any

from .calls import VECTOR, public, run
from .conventions import conventional_eigenpairs
from .eigen import UNCONVERGED
from .recipes import Array, Operand, Outcome, Recipe, common_dtype, unknown
from .routines import routine
from .rules import Arrays, Gradients
from .selections import (
    Span,
    by_index,
    by_value,
    interval_of,
    selected_results,
    span_of,
    whole_spectrum,
)
from .vectors import TIES, in_eigenbasis

_TRIDIAGONAL_DRIVERS = ("auto", "stemr", "stebz", "sterf", "stev", "stevd")
_SELECTIONS = {
    **dict.fromkeys(("a", "all", 0), "all"),
    **dict.fromkeys(("v", "value", 1), "value"),
    **dict.fromkeys(("i", "index", 2), "index"),
}


def _tridiagonal(d: Array, e: Array, vectors: bool, span: Span) -> Outcome:
    job = "all_vectors" if vectors else "no_vectors"
    w, _, v, info = routine("htev", d.dtype, d.shape[-1:], job=job)(d, e)
    return by_index(w, v, vectors, span), info != 0


def _pull_tridiagonal(
    operands: Arrays, results: Arrays, incoming: Gradients, _: bool, span: Span
) -> Gradients:
    w, v, gw, gv = whole_spectrum(lambda: eigh_tridiagonal(*operands), results, incoming, span)
    left = v @ in_eigenbasis(w, gw, None if gv is None else v.mT @ gv)
    beside = left[..., 1:, :] * v[..., :-1, :] + left[..., :-1, :] * v[..., 1:, :]
    return (left * v).sum(axis=-1), beside.sum(axis=-1)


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
    span = span_of("select_range", select_range) if _selection(select) == "index" else None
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
    results = selected_results(n, dtype, vectors, span)
    return Recipe(
        _tridiagonal,
        operands,
        (vectors, span),
        results,
        UNCONVERGED,
        pullback=_pull_tridiagonal,
        chooses=True,
        conventional=conventional_eigenpairs if vectors else None,
        spectrum=0,
        undefined=f"the loss depends on {TIES}" * vectors,
    )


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
    interval = interval_of("select_range", select_range) if _selection(select) == "value" else None
    options = {"select": select, "select_range": None if interval else select_range}
    results = run(eigh_tridiagonal, d=d, e=e, eigvals_only=eigvals_only, **options, check=check)
    results = by_value(results, *interval) if interval else results
    return results[0] if eigvals_only else tuple(results)
