"""Functions of a Hermitian matrix, through the eigenvalues of its lower triangle.

The derivative scales each entry in the basis of eigenvectors by a divided difference, as Daleckii
and Krein showed. These are written so that nothing cancels between close eigenvalues.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .eigen import eigh, hermitian_eigen
from .recipes import Array, Outcome
from .routines import adjoint, diagonal, is_on_diagonal
from .rules import Arrays, Gradients, first_order_only, folded, unless
from .scaling import is_finite, largest, rounding


class Scalar(NamedTuple):
    """Both take real eigenvalues, the exponent or None, and whether the matrix is complex."""

    values: Callable[[Array, Array, bool], Array]
    differences: Callable[[Array, Array, bool], Array]
    is_cut: bool = True  # along the negative numbers


def _pairs(w: Array, key: Array) -> tuple[Array, Array]:
    """Of each two eigenvalues, the one with the lesser key, and the other."""
    rows, columns = w[..., :, None], w[..., None, :]
    is_less = key[..., :, None] < key[..., None, :]
    return np.where(is_less, rows, columns), np.where(is_less, columns, rows)


def _exp_differences(w: Array, *_: object) -> Array:
    low, high = _pairs(w, w)
    gap = np.where(low == high, 1, low - high)
    return np.exp(high) * np.where(low == high, 1, np.expm1(gap) / gap)


def _log(w: Array, _: Array, is_complex: bool) -> Array:
    return np.log(np.abs(w)) + 1j * (np.pi * (w < 0).astype(w.dtype)) if is_complex else np.log(w)


def _power(w: Array, t: Array, is_complex: bool) -> Array:
    if not is_complex:
        return w**t
    return np.abs(w) ** t * np.where(w < 0, np.exp(1j * np.pi * t), 1)


def _root(w: Array, _: Array, is_complex: bool) -> Array:
    if not is_complex:
        return np.sqrt(w)
    return np.sqrt(np.abs(w)) * np.where(w < 0, 1j * np.ones_like(w), 1)


def _root_differences(w: Array, t: Array, is_complex: bool) -> Array:
    roots = _root(w, t, is_complex)
    return 1 / (roots[..., :, None] + roots[..., None, :])


def _ratios(small: Array, great: Array) -> tuple[Array, Array]:
    """r - 1 and log(r) for r = small / great, or any finite pair if r is 1."""
    excess = np.where(small == great, -0.25, (small - great) / great)
    apart = np.log(np.abs(small)) - np.log(np.abs(great))
    return excess, np.where(excess > -0.5, np.log1p(excess), apart)


def _plain_differences(w: Array, values: Array) -> Array:
    gaps = w[..., :, None] - w[..., None, :]
    return (values[..., :, None] - values[..., None, :]) / np.where(gaps == 0, 1, gaps)


def _log_differences(w: Array, t: Array, is_complex: bool) -> Array:
    small, great = _pairs(w, np.abs(w))
    excess, logarithm = _ratios(small, great)
    alike = np.where(small == great, 1, logarithm / excess) / great
    return np.where(
        (small < 0) == (great < 0), alike, _plain_differences(w, _log(w, t, is_complex))
    )


def _power_differences(w: Array, t: Array, is_complex: bool) -> Array:
    (small, great), each = _pairs(w, np.abs(w)), t[..., None]
    excess, logarithm = _ratios(small, great)
    factor = np.where(small == great, each, np.expm1(each * logarithm) / excess)
    alike = factor * _power(great, each - 1, is_complex)
    is_alike = np.sign(small) == np.sign(great)
    return np.where(is_alike, alike, _plain_differences(w, _power(w, t, is_complex)))


EXP = Scalar(lambda w, *_: np.exp(w), _exp_differences, is_cut=False)
LOG = Scalar(_log, _log_differences)
ROOT = Scalar(_root, _root_differences)
POWER = Scalar(_power, _power_differences)


def _noise(w: Array) -> Array:
    return rounding(w.shape[-1:] * 2, w.dtype, hermitian=True) * largest(w, -1, keepdims=True)


def _off_the_cut(w: Array, t: Array, scalar: Scalar) -> Array:
    """With 0 for what rounding may have made negative, unless the exponent is whole."""
    if not scalar.is_cut:
        return w
    is_noise = (w < 0) & (w >= -_noise(w))
    return np.where(is_noise if t is None else is_noise & (t != np.floor(t)), 0, w)


def hermitian_function(a: Array, scalar: Scalar, t: Array = None) -> Outcome:
    """`t` has an axis of length 1 after the batch's."""
    (w, v), failed = hermitian_eigen(a, True, True)
    values = scalar.values(_off_the_cut(w, t, scalar), t, a.dtype.kind == "c")
    # But for rounding, no entry of the result exceeds the largest value, so it needs no check.
    most = float(np.finfo(w.dtype).max) * (1 - rounding(a.shape[-2:], w.dtype, hermitian=True))
    is_in_range = (np.abs(values) <= most).all(axis=-1)
    return ((v * values[..., None, :]) @ adjoint(v),), failed | ~is_in_range


def hermitian_gradients(a: Array, x: Array, g: Array, scalar: Scalar, t: Array = None) -> Gradients:
    """Of `a`, and of `t` if it is given, from the gradient `g` of the result `x`."""
    (w, v), is_complex = eigh(a), a.dtype.kind == "c"
    w, inner = _off_the_cut(w, t, scalar), adjoint(v) @ g @ v
    differences = scalar.differences(w, t, is_complex)
    ga = folded(v @ (differences.conj() * inner) @ adjoint(v), lower=True)
    # Higher derivatives go through those of the vectors, which have none at a tie.
    reach = _noise(w) + float(np.finfo(w.dtype).eps) ** (2 / 3) * np.abs(w)
    is_close = np.abs(w[..., :, None] - w[..., None, :]) <= reach[..., None]
    is_tied = (is_close & ~is_on_diagonal(a)).any(axis=(-2, -1))
    ga = unless(~is_finite(x) | ~is_finite(differences), first_order_only(is_tied, ga))
    if t is None:
        return (ga,)
    logarithms = _log(np.where((w == 0) & (t > 0), 1, w), t, is_complex)
    rates = scalar.values(w, t, is_complex) * logarithms
    gt = (rates.conj() * diagonal(inner)).real.sum(axis=-1)[..., None, None]
    return ga, unless(~is_finite(x), first_order_only(is_tied, gt))[..., 0, 0]


def pull_hermitian(
    operands: Arrays, results: Arrays, incoming: Gradients, scalar: Scalar
) -> Gradients:
    return hermitian_gradients(operands[0], results[0], incoming[0], scalar)
