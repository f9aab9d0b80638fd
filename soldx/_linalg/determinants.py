"""Determinants, kept as a mantissa and an exponent so that no step overflows."""

import math
from typing import Any

import numpy as np
from numpy.linalg._linalg import SlogdetResult

from .._fuse import loop, real_dtype
from .calls import MATRIX, public, run
from .cofactors import cofactors
from .lu import signed_pivots
from .recipes import Array, Outcome, Recipe, Returned, square
from .routines import adjoint, diagonal
from .rules import Arrays, Gradients, unless
from .scaling import exponent, magnitude, product, times_power_of_two
from .systems import inv

# Powers of two that are left for growth during elimination, above a scaled row.
_HEADROOM = 24
_MOST_TESTED = 128  # order. Beyond it, scaling costs little and may be spread over many blocks.


def _levelled(a: Array) -> tuple[Array, Array, Array]:
    """(b, r, c) such that a[i, j] = b[i, j] 2^(r[i] + c[j]), and elimination on b stays in range.

    Tiny columns are lifted. Scaling rows changes the choice of pivots, so it is done only if one
    is extreme. Then they go near the top of the range, which keeps their small entries.
    """
    top = int(np.finfo(a.dtype).maxexp)
    is_tiny = magnitude(a).max(axis=-2) < 2.0 ** (-top // 4)
    columns = np.where(is_tiny, -top // 2, 0)
    a = a * np.where(is_tiny, 2.0 ** (top // 2), 1).astype(real_dtype(a.dtype))[..., None, :]
    rows = exponent(magnitude(a).max(axis=-1))
    is_extreme = (np.abs(rows) > top // 4).any(axis=-1, keepdims=True)
    rows = np.where(is_extreme, rows - (top - _HEADROOM), 0)
    return times_power_of_two(a, -rows[..., None]), rows, columns


def _needs_no_levelling(a: Array) -> Array:
    """A quick proof of that: no entry is huge, and none on the diagonal is tiny."""
    bound = 2.0 ** (int(np.finfo(a.dtype).maxexp) // 4)
    is_plain = (magnitude(a).sum(axis=-2) < bound) & (magnitude(diagonal(a)) >= 1 / bound)
    return is_plain.all()


def _with_scale_taken_out(a: Array) -> tuple[Array, Array]:
    """(b, e) such that det(a) = det(b) 2^e."""
    level, rows, columns = _levelled(a)
    return level, (rows + columns).sum(axis=-1, dtype=np.int32)


def _mantissa_and_exponent(a: Array) -> tuple[Array, Array]:
    if a.shape[-1] > _MOST_TESTED:
        level, power = _with_scale_taken_out(a)
    else:
        passes = (~_needs_no_levelling(a)).astype(np.int32)
        start = a, np.zeros_like(a, np.int32, shape=a.shape[:-2])
        level, power = loop(passes, lambda _, state: _with_scale_taken_out(state[0]), start)
    _, _, mantissas, powers = signed_pivots(level)
    return product(mantissas, power + powers.sum(axis=-1, dtype=np.int32))


def _det(a: Array) -> Outcome:
    mantissa, power = _mantissa_and_exponent(a)
    return (times_power_of_two(mantissa + 0, power),), None  # adding 0 turns -0 into 0


def _pull_det(operands: Arrays, _: Arrays, incoming: Gradients) -> Gradients:
    return (incoming[0][..., None, None] * cofactors(operands[0]).conj(),)


def _describe_det(a: Array) -> Recipe:
    operand = square(a)
    return Recipe(_det, (operand,), (), (Returned((), operand.dtype, 1),), pullback=_pull_det)


@public(_describe_det, a=MATRIX)
def det(a: Array, *, sizes: Any = None, check: bool = True) -> Array:
    """The determinant of each matrix. It overflows or underflows only if its value does."""
    return run(det, sizes, a=a, check=check)[0]


def _slogdet(a: Array) -> Outcome:
    mantissa, power = _mantissa_and_exponent(a)
    size = np.abs(mantissa)
    direction = mantissa / size if a.dtype.kind == "c" else np.sign(mantissa)
    logarithm = np.log(size) + power.astype(size.dtype) * math.log(2)
    return (np.where(size == 0, 0, direction), logarithm), None


def _pull_slogdet(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    (a,), (sign, logarithm), (g_sign, g) = operands, results, incoming
    if g_sign is not None and a.dtype.kind == "c":
        g = (0 if g is None else g) + 1j * (g_sign * sign.conj()).imag
    if g is None:
        return (None,)
    level, rows, columns = _levelled(a)
    ga = g[..., None, None] * times_power_of_two(adjoint(inv(level)), -rows[..., None])
    return (unless(~np.isfinite(logarithm), times_power_of_two(ga, -columns[..., None, :])),)


def _describe_slogdet(a: Array) -> Recipe:
    operand = square(a)
    results = Returned((), operand.dtype, 1), Returned((), real_dtype(operand.dtype))
    return Recipe(_slogdet, (operand,), (), results, pullback=_pull_slogdet)


@public(_describe_slogdet, a=MATRIX)
def slogdet(a: Array, *, sizes: Any = None, check: bool = True) -> SlogdetResult:
    """`(sign, logabsdet)` of each determinant. A singular matrix gives `(0, -inf)`."""
    return SlogdetResult(*run(slogdet, sizes, a=a, check=check))
