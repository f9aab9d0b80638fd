"""Condition numbers. They are made of other functions, whose derivatives give theirs."""

import numpy as np
from numpy.linalg import LinAlgError

from .._fuse import real_dtype
from .._fuse.derive import kink, standing_for
from .calls import MATRIX, public, run
from .recipes import Array, Outcome, Recipe, Returned, matrix, square
from .scaling import normalised, squared_magnitude, times_power_of_two
from .singular import svdvals
from .systems import inv

_Order = float | str
_ORDERS = (2, -2, 1, -1, np.inf, -np.inf, "fro", "f", "nuc")


def _norm(a: Array, p: _Order) -> Array:
    if p == "nuc":
        return svdvals(a).sum(axis=-1)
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
        s = svdvals(scaled)
        ratio = s[..., 0] / s[..., -1] if p == 2 else s[..., -1] / s[..., 0]
        failed = np.isnan(s[..., 0]) & (has_nan | ~np.isinf(a).any(axis=(-2, -1)))
    else:
        ratio = _norm(scaled, p) * _norm(inv(scaled), p)
    # As in NumPy, a ratio without a value is infinite, unless the matrix holds NaN.
    result = np.where(has_nan, np.nan, np.where(np.isnan(ratio), np.inf, ratio))
    smooth = np.where(np.isfinite(result), ratio, kink(a.real.sum(axis=(-2, -1))))
    return (standing_for(result, smooth),), failed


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
