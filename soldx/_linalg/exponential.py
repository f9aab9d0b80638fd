"""The exponential of a general matrix, and its derivative, by scaling and squaring.

One block takes a small matrix through the routine `expm`. The same method is here as array code,
which can be differentiated again, and whose products many blocks can share. Memory is ample here
and squarings are dear, so its polynomial is longer.
"""

import math

import numpy as np

from .._fuse import loop, real_dtype
from .polynomials import Jet, polynomial, product
from .recipes import Array, Outcome
from .routines import adjoint, as_diagonal, diagonal, for_matrix
from .rules import Arrays, Gradients, unless
from .scaling import exponent, is_finite, largest, squared_magnitude, times_power_of_two

# By an element's bytes. Past it the routine's sums leave the registers, and array code is faster.
_MAX_ROUTINE_ORDER = {4: 128, 8: 128, 16: 80}
# The backward error of Taylor's polynomial of this degree is one rounding while the root of the
# norm of a^2 is below _REACH (Al-Mohy and Higham, 2011).
_DEGREES = {"f": 9, "d": 15}
_REACH = 0.64
_MOST_POWER = {"f": 16, "d": 240}  # of an entry, for the squares of those of a^2 to be finite


def _halved(x: Jet, counts: Array) -> Jet:
    return tuple(times_power_of_two(part, -counts) for part in x)


def _exponential_jet(a: Jet) -> Jet:
    """Each entry of the diagonal is held less 1 until it decays. So a slow part keeps its digits,
    however many squarings a fast one needs."""
    precision = real_dtype(a[0].dtype).char
    early = np.maximum(exponent(largest(a[0], keepdims=True)) - _MOST_POWER[precision], 0)
    a = _halved(a, early)
    square = product(a, a)
    squares = squared_magnitude(square[0]).sum(axis=(-2, -1), keepdims=True)
    late = np.maximum(exponent(squares / _REACH**4) + 4, 0) // 4
    counts = early + late

    def squared(step: Array, state: tuple[Array, Jet]) -> tuple[Array, Jet]:
        ones, (x, *slope) = state
        released = np.where(np.abs(diagonal(x) + ones) < 0.5, ones, 0)
        ones, jet = ones - released, (x + as_diagonal(released), *slope)
        weights = ones[..., :, None] + ones[..., None, :]
        pairs = zip(jet, product(jet, jet), strict=True)
        return ones, tuple(np.where(step < counts, new + weights * old, old) for old, new in pairs)

    coefficients = [1 / math.factorial(k + 1) for k in range(_DEGREES[precision])]
    start = polynomial(coefficients, _halved(a, late), _halved(square, 2 * late))
    ones, (x, *slope) = loop(counts.max(), squared, (np.ones_like(diagonal(a[0]).real), start))
    return x + as_diagonal(ones), *slope


def exponential(a: Array) -> Outcome:
    if a.shape[-1] > _MAX_ROUTINE_ORDER[a.dtype.itemsize]:
        (x,) = _exponential_jet((a,))
        return (x,), ~is_finite(a) | ~is_finite(x)
    x, info = for_matrix("expm", a)(a)
    return (x,), info != 0


def pull_exponential(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    _, g = _exponential_jet((adjoint(operands[0]), incoming[0]))
    return (unless(~is_finite(results[0]), g),)
