"""Condition numbers."""

import numpy as np
from numpy.linalg import LinAlgError

from .._fuse import real_dtype
from .calls import MATRIX, public, run
from .recipes import Array, Outcome, Recipe, Returned, matrix, square
from .scaling import normalised, squared_magnitude, times_power_of_two
from .singular import decomposed
from .systems import inverse

_Order = float | str
_ORDERS = (2, -2, 1, -1, np.inf, -np.inf, "fro", "f", "nuc")


def _norm(a: Array, p: _Order) -> Array:
    if p == "nuc":
        (s,), _ = decomposed(a, "no_vectors")
        return s.sum(axis=-1)
    if isinstance(p, str):
        scaled, power = normalised(a)
        root = np.sqrt(squared_magnitude(scaled).sum(axis=(-2, -1)))
        return times_power_of_two(root, power[..., 0, 0])
    sums = np.abs(a).sum(axis=-2 if abs(p) == 1 else -1)
    return sums.max(axis=-1) if p > 0 else sums.min(axis=-1)


def _cond(a: Array, p: _Order) -> Outcome:
    scaled, _ = normalised(a)  # which changes no ratio, and keeps the norms in range
    has_nan = np.isnan(a).any(axis=(-2, -1))
    failed = None
    if p in (2, -2):
        (s,), failed = decomposed(scaled, "no_vectors")
        ratio = s[..., 0] / s[..., -1] if p == 2 else s[..., -1] / s[..., 0]
        failed = failed & (has_nan | ~np.isinf(a).any(axis=(-2, -1)))
    else:
        (inverted,), is_singular = inverse(scaled)
        assert is_singular is not None
        ratio = np.where(is_singular, np.nan, _norm(scaled, p) * _norm(inverted, p))
    # As in NumPy, a ratio without a value is infinite, unless the matrix holds NaN.
    return (np.where(has_nan, np.nan, np.where(np.isnan(ratio), np.inf, ratio)),), failed


def _describe_cond(x: Array, p: _Order | None) -> Recipe:
    order = 2 if p is None else p
    if order not in _ORDERS:
        raise ValueError(f"p must be None, 1, -1, 2, -2, inf, -inf, 'fro' or 'nuc', not {p!r}.")
    is_spectral = order in (2, -2)
    operand = matrix(x, name="x") if is_spectral else square(x, name="x")
    if 0 in operand.shape:
        raise LinAlgError(f"a matrix of shape {operand.shape} has no condition number.")
    failure = "the matrix holds NaN, or the iteration did not converge" if is_spectral else ""
    result = Returned((), real_dtype(operand.dtype))
    return Recipe(_cond, (operand,), (order,), (result,), failure)


@public(_describe_cond, x=MATRIX)
def cond(x: Array, p: _Order | None = None, *, check: bool = True) -> Array:
    """The condition number of each matrix, which is infinite or huge for a singular one.

    p: the norm, as for `numpy.linalg.norm`: None or 2, -2, 1, -1, inf, -inf, 'fro' or 'nuc'.
    """
    return run(cond, x=x, p=p, check=check)[0]
