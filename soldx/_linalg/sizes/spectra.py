"""Cores and pullbacks of padded problems, where the padding would add values or lower the rank."""

import math

import numpy as np

from ..._fuse import real_dtype
from .. import least_squares as plain
from ..cholesky import cholesky
from ..eigen import eigh, hermitian_eigen
from ..qr import q_for, qr, reduced_gradient
from ..recipes import Array, Outcome
from ..routines import adjoint, diagonal, hermitian_whole, is_on_diagonal, with_zero_columns
from ..rules import Arrays, Gradients, folded, unless
from ..scaling import largest, magnitude, normalised
from ..singular import decomposed, svd
from ..triangular import solve_triangular
from ..vectors import from_singular_triplets, in_eigenbasis, turns_basis
from .padding import Sizes


def _resized(x: Array, rows: int, cols: int) -> Array:
    """Cut off, or padded with zeros."""
    for extent in rows, cols:
        x = x.mT[..., :extent]
        x = with_zero_columns(x, extent - x.shape[-1]) if extent > x.shape[-1] else x
    return x


def _split_columns(sizes: Sizes, x: Array, width: int) -> tuple[Array, Array]:
    """The first k columns in `width` of them, and all the others in their places."""
    is_first = sizes.holds(x, ".k")
    return np.where(is_first, x, 0)[..., :width], np.where(is_first, 0, x)


def _size_or_one(x: Array, axis: int | tuple[int, ...]) -> Array:
    size = largest(x, axis, keepdims=True)
    return np.where(size == 0, 1, size)


def _without_ties(sizes: Sizes, values: Array) -> Array:
    """With padding that is tied neither to a problem's own values nor to itself."""
    steps = np.arange(values.shape[-1], like=values).astype(values.dtype) / (2 * values.shape[-1])
    size = _size_or_one(values, -1)
    is_huge = size > float(np.finfo(values.dtype).max) / 2
    # With no room above, these irrational fractions are as unlikely to be met as any.
    apart = size * np.where(is_huge, 1 / math.pi + steps, 1.25 + steps)
    return np.where(sizes.holds(values, "k"), values, apart)


def eigen(sizes: Sizes, a: Array, lower: bool, vectors: bool) -> Outcome:
    """The padding's diagonal lies above the spectrum, so its eigenvalues come last."""
    real = real_dtype(a.dtype)
    most, shrunk = float(np.finfo(real).max), 2.0 ** -(a.shape[-1].bit_length() + 2)
    norm = magnitude(hermitian_whole(a, lower)).sum(axis=-2).max(axis=-1)[..., None, None]
    is_huge = norm > most / 4
    above = np.where(is_huge, most / 2, np.where(norm == 0, 1, 2 * norm))
    is_added = is_on_diagonal(a) & ~sizes.holds(a, "n")
    padded = np.where(is_added, above, a * np.where(is_huge, shrunk, 1).astype(real))
    (w, *v), failed = hermitian_eigen(padded, lower, vectors)
    return (w * np.where(is_huge[..., 0], 1 / shrunk, 1).astype(real), *v), failed


def pull_eigen(
    sizes: Sizes, operands: Arrays, results: Arrays, incoming: Gradients, lower: bool, vectors: bool
) -> Gradients:
    w, v = results if vectors else eigh(operands[0], lower=lower, sizes=sizes.n)
    gw, gv = [*incoming, None][:2]
    inner = in_eigenbasis(_without_ties(sizes, w), gw, None if gv is None else adjoint(v) @ gv)
    return (folded(v @ inner @ adjoint(v), lower),)


def generalised(sizes: Sizes, a: Array, b: Array, lower: bool, vectors: bool, kind: int) -> Outcome:
    """As a standard problem, since no bound on the spectrum is known before that is formed."""
    a, l = hermitian_whole(a, lower), cholesky(b if lower else adjoint(b))
    if kind == 1:
        a = solve_triangular(l, adjoint(solve_triangular(l, a, lower=True)), lower=True)
    else:
        a = adjoint(l) @ a @ l
    if not vectors:
        w = eigh(a, eigvals_only=True, sizes=sizes.n)
        return (w,), np.isnan(w).any(axis=-1)
    w, v = eigh(a, sizes=sizes.n)
    v = l @ v if kind == 3 else solve_triangular(l, v, "C", lower=True)
    return (w, v), np.isnan(w).any(axis=-1)


def pull_qr(
    sizes: Sizes, operands: Arrays, results: Arrays, incoming: Gradients, mode: str
) -> Gradients:
    """As that of a wide matrix: the first k columns, made independent, and then the others."""
    if mode in ("raw", "economic"):
        raise TypeError(f"for problems of different sizes, qr's mode {mode!r} has no derivative.")
    (a,), (m, n) = operands, operands[0].shape[-2:]
    k, r, gr = min(m, n), results[-1], incoming[-1]
    q, gq = (q_for(a, r, sizes), None) if mode == "r" else (results[0], incoming[0])
    (q, rest), is_undefined = _split_columns(sizes, q, k), None
    if gq is not None:
        gq, g_rest = _split_columns(sizes, gq, k)
        if mode == "complete":
            gq, is_undefined = gq - rest @ (adjoint(g_rest) @ q), turns_basis(rest, g_rest)
    if gr is not None:
        gr = np.concatenate(_split_columns(sizes, np.triu(gr[..., :k, :]), k), axis=-1)
    first, later = _split_columns(sizes, r[..., :k, :], k)
    is_added = is_on_diagonal(first) & ~sizes.holds(first, "k")
    r = np.concatenate([np.where(is_added, _size_or_one(first, (-2, -1)), first), later], axis=-1)
    ga = reduced_gradient(np.concatenate(_split_columns(sizes, a, k), axis=-1), q, r, gq, gr)
    ga = np.where(sizes.holds(a, ".k"), _resized(ga[..., :k], m, n), ga[..., k:])
    return (ga if is_undefined is None else unless(is_undefined, ga),)


def _completed(sizes: Sizes, u: Array, rows: str, is_full: bool) -> Array:
    """Orthonormal within the problem's own rows. The vector of a singular value that is zero may
    have strayed into the padding, and the others change only by rounding."""
    q, r = qr(np.where(sizes.holds(u, f"{rows}k"), u, 0), "complete" if is_full else "reduced")
    signs = _resized(diagonal(r).real[..., None, :], 1, q.shape[-1])
    return np.where(signs < 0, -q, q)


def singular(sizes: Sizes, a: Array, vectors: bool, is_full: bool) -> Outcome:
    if not vectors:
        return decomposed(a, "no_vectors")
    (u, s, vh), failed = decomposed(a, "some_vectors")
    v = _completed(sizes, adjoint(vh), "n", is_full)
    return (_completed(sizes, u, "m", is_full), s, adjoint(v)), failed


def hermitian_svd(sizes: Sizes, a: Array, vectors: bool) -> Outcome:
    """A problem that is not square fails."""
    w, v = eigh(a, sizes=sizes.n) if vectors else (eigh(a, eigvals_only=True, sizes=sizes.n), a)
    failed = np.isnan(w).any(axis=-1) | (sizes.m != sizes.n)
    order = np.argsort(np.where(sizes.holds(w, "n"), -np.abs(w), 1), axis=-1)
    w = np.take_along_axis(w, order, axis=-1)
    if not vectors:
        return (np.abs(w),), failed
    v = np.take_along_axis(v, order[..., None, :], axis=-1)
    return (v, np.abs(w), adjoint(np.where(w[..., None, :] < 0, -v, v))), failed


def pull_singular(
    sizes: Sizes, operands: Arrays, results: Arrays, incoming: Gradients, vectors: bool, full: bool
) -> Gradients:
    """As that of a tall matrix, for which a wide problem is transposed."""
    (a,), (m, n) = operands, operands[0].shape[-2:]
    if not vectors:
        results, incoming = svd(a, False, sizes=(sizes.m, sizes.n)), (None, incoming[0], None)
    k, is_tall = min(m, n), (sizes.m >= sizes.n)[..., None, None]
    rows = max(m, n) + 1

    def turned(u: Array, vh: Array) -> tuple[Array, Array]:
        u, v = (_resized(x, rows, rows - 1 if full and vectors else k) for x in (u, adjoint(vh)))
        first, rest = _split_columns(sizes, np.where(is_tall, u, v), k)
        long = np.concatenate([first, rest], axis=-1) if full and vectors else first
        return long, adjoint(np.where(is_tall, v, u)[..., :k, :k])

    (u, s, vh), (gu, gs, gvh) = results, incoming
    if gu is not None or gvh is not None:
        gu, gvh = turned(*(np.zeros_like(x) if g is None else g for x, g in ((u, gu), (vh, gvh))))
    u, vh = turned(u, vh)
    ga = from_singular_triplets((u, _without_ties(sizes, s), vh), (gu, gs, gvh))
    return (np.where(is_tall, _resized(ga, m, n), _resized(adjoint(ga), m, n)),)


def _cutoff(sizes: Sizes, a: Array, rcond: Array, is_default: bool) -> Array:
    """The default is that of the problem's own shape."""
    if not is_default:
        return rcond
    short, long = sizes.k.astype(rcond.dtype), np.maximum(sizes.m, sizes.n).astype(rcond.dtype)
    roundings = 1 + np.sqrt(short) + np.log2(np.maximum(long, 1))
    return np.maximum(roundings * float(np.finfo(a.dtype).eps), long * float(np.finfo(float).eps))


def least_squares(sizes: Sizes, a: Array, b: Array, rcond: Array, is_default: bool) -> Outcome:
    return plain.least_squares(a, b, _cutoff(sizes, a, rcond, is_default), sizes)


def pull_lstsq(
    sizes: Sizes, operands: Arrays, results: Arrays, incoming: Gradients, is_default: bool
) -> Gradients:
    """Whatever the cutoff, it drops what rounding makes of the padding's singular values."""
    a, b, rcond = operands
    s = svd(normalised(a)[0], full_matrices=False).S
    noise = 2 * (np.where(sizes.holds(s, "k"), 0, s) / _size_or_one(s, -1)).max(axis=-1)
    cutoff = np.maximum(plain.lstsq_cutoff(_cutoff(sizes, a, rcond, is_default), a), noise)
    return plain.pull_lstsq((a, b, cutoff), results, incoming)
