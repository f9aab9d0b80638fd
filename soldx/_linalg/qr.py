"""The QR factorisation."""

import warnings
from typing import Any

import numpy as np
from numpy.linalg._linalg import QRResult

from .calls import MATRIX, public, run
from .lu import product_gradient
from .recipes import Array, Outcome, Recipe, Returned, matrix, unknown
from .routines import (
    adjoint,
    as_diagonal,
    diagonal,
    for_matrix,
    hermitian_whole,
    is_on_diagonal,
    routine,
    with_zero_columns,
    with_zero_rows,
)
from .rules import Arrays, Gradients, unless
from .scaling import largest, magnitude, normalised, rounding, times_power_of_two
from .triangular import divided_by_adjoint, solve_triangular
from .vectors import COMPLEMENT, turns_basis

_MODES = ("reduced", "complete", "r", "raw")
_DEPRECATED_MODES = {"f": "reduced", "full": "reduced", "e": "economic", "economic": "economic"}
_UNDEFINED = f"the first min(m, n) columns are dependent, or the loss depends on {COMPLEMENT}"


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


def reduced_gradient(a: Array, q: Array, r: Array, gq: Array | None, gr: Array | None) -> Array:
    k = q.shape[-1]
    gq, gr = np.zeros_like(q) if gq is None else gq, np.zeros_like(r) if gr is None else np.triu(gr)
    r, power = normalised(r[..., :k])
    if a.shape[-1] > k:  # the later columns are only multiplied by Q's adjoint
        gq = gq + a[..., k:] @ adjoint(gr[..., k:])
    gq = times_power_of_two(gq, -power)
    inner = hermitian_whole(gr[..., :k] @ adjoint(r) - adjoint(q) @ gq, lower=False)
    ga = np.concatenate([divided_by_adjoint(gq + q @ inner, r), q @ gr[..., k:]], axis=-1)
    is_dependent = magnitude(diagonal(r)) <= rounding(q.shape[-2:], q.dtype) * largest(r, axis=-2)
    return unless(is_dependent.any(axis=-1), ga)


def q_for(a: Array, r: Array, sizes: Any = None) -> Array:
    """It is computed anew, and takes its signs from `r`."""
    q, again = qr(a, sizes=sizes)
    is_opposite = (diagonal(r).real < 0) != (diagonal(again).real < 0)
    return np.where(is_opposite[..., None, :], -q, q)


def _through_reflectors(q: Array, packed: Array, tau: Array, g: Array, gtau: Array | None) -> Array:
    """The gradient of Q. The reflectors are the L of I - Q = L U, and tau is U's diagonal."""
    m, k = q.shape[-2:]
    count = k - (m == k and q.dtype.kind == "f")  # a real reflector of one element is always I
    if not count:
        return np.zeros_like(q)
    l, top = np.tril(packed[..., :count], -1), np.s_[..., :count, :count]
    u = solve_triangular(l[top], is_on_diagonal(q[top]) - q[top], lower=True, unit_diagonal=True)
    u, g = np.triu(u, 1) + as_diagonal(tau[..., :count]), np.tril(g[..., :count], -1)
    if gtau is not None:
        g = g + with_zero_rows(as_diagonal(gtau[..., :count]), m - count)
    return with_zero_columns(-product_gradient(l + with_zero_rows(u, m - count), g), k - count)


def _pull_qr(operands: Arrays, results: Arrays, incoming: Gradients, mode: str) -> Gradients:
    (a,), (m, n) = operands, operands[0].shape[-2:]
    k = min(m, n)
    if mode == "r":
        return (reduced_gradient(a, q_for(a, results[0]), results[0], None, incoming[0]),)
    if mode in ("raw", "economic"):
        packed, g = results[0], np.zeros_like(results[0]) if incoming[0] is None else incoming[0]
        if mode == "raw":
            packed, g, tau, gtau = packed.mT, g.mT, results[1], incoming[1]
        else:
            tau, gtau = qr(a, "raw")[1], None
        r = np.triu(packed[..., :k, :])
        q = q_for(a, r)
        gq = _through_reflectors(q, packed, tau, g, gtau)
        return (reduced_gradient(a, q, r, gq, g[..., :k, :]),)
    (q, r), (gq, gr) = results, incoming
    (q, rest), r, gr = np.split(q, [k], -1), r[..., :k, :], None if gr is None else gr[..., :k, :]
    if gq is None or not rest.shape[-1]:
        return (reduced_gradient(a, q, r, gq, gr),)
    # The other columns move only as far as it takes to stay orthogonal to the first k.
    ga = reduced_gradient(a, q, r, gq[..., :k] - rest @ (adjoint(gq[..., k:]) @ q), gr)
    return (unless(turns_basis(rest, gq[..., k:]), ga),)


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
    return Recipe(
        _qr,
        (operand,),
        (mode,),
        results.get(mode, (q, r)),
        pullback=_pull_qr,
        chooses=True,
        undefined=_UNDEFINED,
    )


@public(_describe_qr, a=MATRIX)
def qr(a: Array, mode: str = "reduced", *, sizes: Any = None, check: bool = True) -> Any:
    """`a = Q @ R`, with Q orthonormal and R upper triangular.

    mode: 'reduced' gives min(m, n) columns of Q and 'complete' all m; 'r' gives R alone; 'raw'
    gives the transposed reflectors and their factors.
    """
    if mode not in _MODES:
        if mode not in _DEPRECATED_MODES:
            raise unknown("mode", mode, _MODES)
        warnings.warn(f"qr's mode {mode!r} is deprecated in NumPy.", DeprecationWarning, 2)
    results = run(qr, sizes, a=a, mode=mode, check=check)
    if _DEPRECATED_MODES.get(mode, mode) in ("reduced", "complete"):
        return QRResult(*results)
    return tuple(results) if mode == "raw" else results[0]
