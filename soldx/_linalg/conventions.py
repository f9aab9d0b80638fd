"""Signs, phases and orders that depend on the matrix alone, and not on the schedule that ran.

A backward pass runs a loop again, perhaps under another plan, and must meet the same results there.
"""

import numpy as np

from .recipes import Array
from .routines import adjoint, with_zero_columns
from .rules import Arrays
from .scaling import rounding


def _weights(count: int) -> Array:
    """Of no pattern, so that symmetry leaves no vector orthogonal to them."""
    return np.cos(np.arange(1, count + 1) ** 2.0)


def _phases(v: Array) -> Array:
    """A row that turns each column so that its weighted sum is positive."""
    weights = _weights(v.shape[-2]).astype(v.real.dtype)
    sums = (v * weights[:, None]).sum(axis=-2, keepdims=True)
    return np.where(sums == 0, 1, np.sign(sums).conj())


def conventional_eigenpairs(w: Array, v: Array) -> Arrays:
    return w, v * _phases(v)


def conventional_triplets(u: Array, s: Array, vh: Array) -> Arrays:
    """The two vectors of a value turn together, unless it is zero or they have none."""
    if u.shape[-2] < vh.shape[-1]:
        v, _, uh = conventional_triplets(adjoint(vh), s, adjoint(u))
        return adjoint(uh), s, adjoint(v)
    v, extra = adjoint(vh), u.shape[-1] - s.shape[-1]
    right, values = _phases(v), s[..., None, :]
    noise = rounding((u.shape[-2], v.shape[-2]), s.dtype) * values[..., :1]
    shared = np.where(values > noise, right, 0)
    shared = with_zero_columns(shared, extra) if extra else shared
    return u * np.where(shared == 0, _phases(u), shared), s, adjoint(v * right)


def conventional_order(w: Array, *vectors: Array) -> Arrays:
    """Of complex eigenvalues."""
    real, imaginary = _weights(2).tolist()
    order = np.argsort(real * w.real + imaginary * w.imag, axis=-1)
    columns = (np.take_along_axis(v, order[..., None, :], axis=-1) for v in vectors)
    return np.take_along_axis(w, order, axis=-1), *columns
