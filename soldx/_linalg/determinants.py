"""Determinants, kept as a mantissa and an exponent so that no step overflows."""

import math

import numpy as np
from numpy.linalg._linalg import SlogdetResult

from .._fuse import real_dtype
from .calls import MATRIX, public, run
from .recipes import Array, Outcome, Recipe, Returned, square
from .routines import diagonal, for_matrix
from .scaling import exponent, magnitude, times_power_of_two

# A product of this many mantissas, each below sqrt(8), is finite in single precision.
_FACTORS_AT_ONCE = 64
# Powers of two that are left for growth during elimination, above a scaled row.
_HEADROOM = 24


def _levelled(a: Array) -> tuple[Array, Array]:
    """(b, e) such that det(a) = det(b) 2^e, and elimination on b stays in range.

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
    return times_power_of_two(a, -rows[..., None]), (rows + columns).sum(axis=-1)


def _split(x: Array) -> tuple[Array, Array]:
    """(m, e) such that x = m 2^e, and m's magnitude is in [1, 2)."""
    if x.dtype.kind == "f":
        half, power = np.frexp(x)
        return 2 * half, power - 1
    power = exponent(magnitude(x))
    return times_power_of_two(x, -power), power


def _mantissa_and_exponent(a: Array) -> tuple[Array, Array]:
    n = a.shape[-1]
    level, power = _levelled(a)
    lu, ipiv, _ = for_matrix("getrf_partial_pivot", a)(level)
    stayed = ipiv == np.arange(1, n + 1, dtype=np.int32, like=ipiv)
    mantissas, powers = _split(diagonal(lu))
    mantissas = np.where(stayed, mantissas, -mantissas)
    power = power + powers.sum(axis=-1)
    mantissa: Array = 1
    for first in range(0, n, _FACTORS_AT_ONCE):
        factors = mantissas[..., first : first + _FACTORS_AT_ONCE]
        mantissa, carried = _split(mantissa * factors.prod(axis=-1))
        power = power + carried
    return mantissa, power


def _det(a: Array) -> Outcome:
    mantissa, power = _mantissa_and_exponent(a)
    return (times_power_of_two(mantissa + 0, power),), None  # adding 0 turns -0 into 0


def _describe_det(a: Array) -> Recipe:
    operand = square(a)
    return Recipe(_det, (operand,), (), (Returned((), operand.dtype, 1),))


@public(_describe_det, a=MATRIX)
def det(a: Array, *, check: bool = True) -> Array:
    """The determinant of each matrix. It overflows or underflows only if its value does."""
    return run(det, a=a, check=check)[0]


def _slogdet(a: Array) -> Outcome:
    mantissa, power = _mantissa_and_exponent(a)
    size = np.abs(mantissa)
    direction = mantissa / size if a.dtype.kind == "c" else np.sign(mantissa)
    logarithm = np.log(size) + power.astype(size.dtype) * math.log(2)
    return (np.where(size == 0, 0, direction), logarithm), None


def _describe_slogdet(a: Array) -> Recipe:
    operand = square(a)
    results = Returned((), operand.dtype, 1), Returned((), real_dtype(operand.dtype))
    return Recipe(_slogdet, (operand,), (), results)


@public(_describe_slogdet, a=MATRIX)
def slogdet(a: Array, *, check: bool = True) -> SlogdetResult:
    """`(sign, logabsdet)` of each determinant. A singular matrix gives `(0, -inf)`."""
    return SlogdetResult(*run(slogdet, a=a, check=check))
