"""The singular value decomposition."""

from typing import Any

import numpy as np
from numpy.linalg._linalg import SVDResult

from .._fuse import real_dtype
from .calls import MATRIX, public, run
from .conventions import conventional_triplets
from .eigen import UNCONVERGED, hermitian_eigen
from .recipes import Array, Outcome, Recipe, Returned, matrix, square
from .routines import adjoint, for_matrix
from .rules import Arrays, Gradients, folded
from .vectors import COMPLEMENT, PHASE, TIES, from_singular_triplets

_UNDEFINED = f"the loss depends on {TIES}, on {PHASE}, or on {COMPLEMENT}"


def _general(a: Array, job: str) -> Outcome:
    _, s, u, vh, info = for_matrix("gesvd", a, job=job)(a)
    return (s,) if job == "no_vectors" else (u, s, vh), info != 0


def _hermitian(a: Array, job: str) -> Outcome:
    """From the lower triangle, with the values in no order."""
    results, failed = hermitian_eigen(a, True, job != "no_vectors")
    if job == "no_vectors":
        return (np.abs(results[0]),), failed
    w, v = results
    return (v, np.abs(w), adjoint(np.where(w[..., None, :] < 0, -v, v))), failed


def decomposed(a: Array, job: str, hermitian: bool = False) -> Outcome:
    """(u, s, vh), or (s,) under the Job 'no_vectors'. If `hermitian`, s is not sorted."""
    return _hermitian(a, job) if hermitian else _general(a, job)


def _sorted_hermitian(a: Array, job: str) -> Outcome:
    results, failed = _hermitian(a, job)
    if job == "no_vectors":
        return (-np.sort(-results[0], axis=-1),), failed
    u, s, vh = results
    order = np.argsort(-s, axis=-1)
    return (
        np.take_along_axis(u, order[..., None, :], axis=-1),
        np.take_along_axis(s, order, axis=-1),
        np.take_along_axis(vh, order[..., None], axis=-2),
    ), failed


def _pull_general(operands: Arrays, results: Arrays, incoming: Gradients, job: str) -> Gradients:
    if job == "no_vectors":
        results, incoming = svd(operands[0], full_matrices=False), (None, incoming[0], None)
    return (from_singular_triplets(results, incoming),)


def _pull_hermitian(operands: Arrays, results: Arrays, incoming: Gradients, job: str) -> Gradients:
    if job == "no_vectors":
        results, incoming = svd(operands[0], hermitian=True), (None, incoming[0], None)
    return (folded(from_singular_triplets(results, incoming, hermitian=True), lower=True),)


def _values_with_vectors(a: Array, job: str) -> Arrays:
    return (svd(a, full_matrices=False).S,)


def _describe_svd(a: Array, full_matrices: bool, compute_uv: bool, hermitian: bool) -> Recipe:
    operand = square(a) if hermitian else matrix(a)
    (m, n), dtype, short = operand.shape, operand.dtype, min(operand.shape)
    u = Returned((m, m if full_matrices else short), dtype, "identity")
    s = Returned((short,), real_dtype(dtype))
    vh = Returned((n if full_matrices else short, n), dtype, "identity")
    job = "all_vectors" if full_matrices or m == n else "some_vectors"
    return Recipe(
        _sorted_hermitian if hermitian else _general,
        (operand,),
        (job if compute_uv else "no_vectors",),
        (u, s, vh) if compute_uv else (s,),
        UNCONVERGED,
        pullback=_pull_hermitian if hermitian else _pull_general,
        chooses=True,
        conventional=conventional_triplets if compute_uv else None,
        spectrum=int(bool(compute_uv)),
        factored=None if compute_uv or hermitian else _values_with_vectors,
        undefined=_UNDEFINED if compute_uv else "",
    )


@public(_describe_svd, a=MATRIX)
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    hermitian: bool = False,
    *,
    sizes: Any = None,
    check: bool = True,
) -> Any:
    """`(U, S, Vh)` such that `a = U @ diag(S) @ Vh`, with S descending.

    full_matrices: make U and Vh square, instead of giving min(m, n) vectors in each.
    compute_uv: if false, return S alone.
    hermitian: read only the lower triangle, and use `eigh`.
    """
    results = run(
        svd,
        sizes,
        a=a,
        full_matrices=full_matrices,
        compute_uv=compute_uv,
        hermitian=hermitian,
        check=check,
    )
    return SVDResult(*results) if compute_uv else results[0]


@public(lambda x: _describe_svd(x, False, False, False), x=MATRIX)
def svdvals(x: Array, /, *, sizes: Any = None, check: bool = True) -> Array:
    """The singular values of each matrix, descending."""
    return run(svdvals, sizes, x=x, check=check)[0]
