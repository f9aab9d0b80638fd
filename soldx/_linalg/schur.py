"""The Hessenberg and Schur forms."""

from typing import Any

import numpy as np

from .._fuse import loop
from .calls import MATRIX, public, run
from .eigen import UNCONVERGED
from .recipes import Array, Outcome, Recipe, Returned, square, unknown
from .routines import adjoint, for_matrix, is_on_diagonal
from .rules import Arrays, Gradients, unless
from .scaling import largest, magnitude, rounding

_OUTPUTS = ("real", "complex", "r", "c")


def _read_whole(a: Array, *_: Any) -> tuple[Array]:
    return (a,)


def _hessenberg(a: Array, calc_q: bool) -> Outcome:
    if a.shape[-1] <= 2:  # as in SciPy, even if LAPACK would make the subdiagonal real
        identity = np.broadcast_to(is_on_diagonal(a).astype(a.dtype), a.shape)
        return (a, identity)[: 1 + calc_q], None
    packed, tau = for_matrix("gehrd", a)(a)
    h = np.triu(packed, -1)
    return (h, for_matrix("unghr", a)(packed, tau).a) if calc_q else (h,), None


def _with_basis(a: Array, h: Array) -> Arrays:
    """Q with the signs that go with `h`, which a second reduction may round its way out of."""
    other, q = hessenberg(a, calc_q=True)
    flips = (np.diagonal(other, -1, -2, -1).real < 0) != (np.diagonal(h, -1, -2, -1).real < 0)
    is_odd = np.cumsum(flips, -1, np.int32)[..., None, :] % 2 == 1
    return h, np.concatenate([q[..., :1], np.where(is_odd, -q[..., 1:], q[..., 1:])], axis=-1)


def _pull_hessenberg(
    operands: Arrays, results: Arrays, incoming: Gradients, calc_q: bool
) -> Gradients:
    """The gradient is Q G Q^H, where G is that of H but for entries that H cannot change. Those
    are found from the last column back, so that turning Q by itself would not change the loss."""
    (a,), n = operands, operands[0].shape[-1]
    gh, gq = incoming[0], incoming[1] if calc_q else None
    if n <= 2:
        return (gh,)
    h, q = results if calc_q else _with_basis(a, results[0])
    rates = np.zeros_like(h) if gq is None else adjoint(q) @ gq
    rates, positions = rates - adjoint(rates), np.arange(n, like=h)

    def complete_column(step: Array, g: Array) -> Array:
        j = n - 1 - step
        column, row = np.s_[..., :, j, None], np.s_[..., j, :, None]
        turning = rates[column] + adjoint(h) @ g[column] - g @ h[row].conj()
        turning = turning - adjoint(g) @ h[column] + h @ g[row].conj()
        entries = turning / h[..., j, j - 1].real[..., None, None]
        phase = 0.5j * entries.imag if h.dtype.kind == "c" else 0
        rows = positions[:, None]
        entries = np.where(rows > j, entries, np.where(rows == j, phase, 0))
        return g + np.where(positions == j - 1, entries, 0)

    g = loop(n - 1, complete_column, np.zeros_like(h) if gh is None else np.triu(gh, -1))
    divisors = np.diagonal(h, -1, -2, -1)[..., : n - 2 + (h.dtype.kind == "c")]
    is_reduced = magnitude(divisors) <= rounding((n, n), h.dtype) * largest(h)[..., None]
    return (unless(is_reduced.any(axis=-1), q @ g @ adjoint(q)),)


def _describe_hessenberg(a: Array, calc_q: bool, check_finite: bool) -> Recipe:
    operand = square(a)
    return Recipe(
        _hessenberg,
        (operand,),
        (bool(calc_q),),
        (Returned(operand.shape, operand.dtype),) * (1 + bool(calc_q)),
        data_read=_read_whole if check_finite else None,
        pullback=_pull_hessenberg,
        chooses=True,
    )


@public(_describe_hessenberg, a=MATRIX)
def hessenberg(
    a: Array,
    calc_q: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    check: bool = True,
) -> Any:
    """`h`, which is zero below its subdiagonal, or `(h, q)` such that `a = q @ h @ q.mT.conj()`."""
    results = run(hessenberg, a=a, calc_q=calc_q, check_finite=check_finite, check=check)
    return tuple(results) if calc_q else results[0]


def _schur(a: Array) -> Outcome:
    t, _, z, info = for_matrix("gees", a, job="all_vectors")(a)
    return (t, z), info != 0


def _describe_schur(a: Array, output: str) -> Recipe:
    if output not in _OUTPUTS:
        raise unknown("output", output, _OUTPUTS)
    operand = square(a)
    if output.startswith("c"):
        operand = operand._replace(dtype=np.result_type(operand.dtype, np.complex64))
    result = Returned(operand.shape, operand.dtype)
    return Recipe(_schur, (operand,), (), (result, result), UNCONVERGED)


@public(_describe_schur, a=MATRIX)
def schur(
    a: Array,
    output: str = "real",
    lwork: int | None = None,
    overwrite_a: bool = False,
    sort: None = None,
    check_finite: bool = True,
    *,
    check: bool = True,
) -> tuple[Array, Array]:
    """`(t, z)` such that `a = z @ t @ z.mT.conj()`, where `z` is unitary. It has no derivative.

    output: for real `a`, 'real' gives a 2 x 2 block in `t` for each pair of complex eigenvalues,
    and 'complex' a triangular `t`.
    """
    if sort is not None:
        raise ValueError("schur cannot sort the eigenvalues. Leave sort out.")
    t, z = run(schur, a=a, output=output, check=check)
    return t, z
