"""The exponential of a general matrix, by a Padé approximant with scaling and squaring."""

import math

import numpy as np

from .._fuse import loop, real_dtype
from .recipes import Array, Outcome
from .routines import adjoint, as_diagonal, diagonal, for_matrix, is_on_diagonal
from .rules import Arrays, Gradients, unless
from .scaling import is_finite, times_power_of_two
from .systems import solve

# For each precision a degree, and the size up to which its backward error is one rounding
# (Higham, 2005). Higher degrees reach further, but their sums cancel for a decaying matrix.
_APPROXIMANTS = {"f": (5, 1.88), "d": (9, 2.09)}
_LOW_POWER, _HIGH_POWER = 4, 6

Jet = tuple[Array, ...]  # a matrix, and then its derivative in one direction if that is wanted


def _product(x: Jet, y: Jet) -> Jet:
    return x[0] @ y[0], *(dx @ y[0] + x[0] @ dy for dx, dy in zip(x[1:], y[1:], strict=True))


def _halvings(a: Array, reach: float) -> Array:
    """Each problem's count, from the roots of the norms of |a|^4 and |a|^6.

    These bound the approximant's error (Al-Mohy and Higham, 2009), and for a matrix that is far
    from normal they are far below its norm. Products with one row give them.
    """
    sizes, limits = np.abs(a), np.finfo(a.dtype)

    def raised(_: Array, state: Jet) -> Jet:
        row = (state[0][..., :, None] * sizes).sum(axis=-2)
        top = np.maximum(row.max(axis=-1), limits.tiny)
        return row / top[..., None], state[1] + np.log2(top)

    low = loop(_LOW_POWER, raised, (np.ones_like(sizes[..., 0]), np.zeros_like(sizes[..., 0, 0])))
    high = loop(_HIGH_POWER - _LOW_POWER, raised, low)
    count = np.ceil(np.maximum(low[1] / _LOW_POWER, high[1] / _HIGH_POWER) - math.log2(reach))
    return np.where(count > 0, np.minimum(count, int(limits.maxexp)), 0).astype(np.int32)


def _approximant_less_one(a: Jet, degree: int) -> Jet:
    identity, powers = is_on_diagonal(a[0]).astype(a[0].dtype), [_product(a, a)]
    while len(powers) < degree // 2:
        powers.append(_product(powers[-1], powers[0]))

    def alternate_terms(first: int) -> Jet:
        ranks = range(first, degree + 1, 2)
        constant, *weights = (math.comb(degree, k) / math.perm(2 * degree, k) for k in ranks)
        value, *slope = (
            sum(weight * power for weight, power in zip(weights, parts, strict=True))
            for parts in zip(*powers, strict=True)
        )
        return value + constant * identity, *slope

    even, odd = alternate_terms(0), _product(a, alternate_terms(1))
    denominator = even[0] - odd[0]
    x = solve(denominator, 2 * odd[0])
    if len(a) == 1:
        return (x,)
    return x, solve(denominator, 2 * odd[1] - (even[1] - odd[1]) @ x)


def _exponential_jet(a: Jet) -> Jet:
    """Each entry of the diagonal is held less 1 until it decays. So a slow part keeps its digits,
    however many squarings a fast one needs."""
    degree, reach = _APPROXIMANTS[real_dtype(a[0].dtype).char]
    counts = _halvings(a[0], reach)[..., None, None]

    def squared(step: Array, state: tuple[Array, Jet]) -> tuple[Array, Jet]:
        ones, (x, *slope) = state
        released = np.where(np.abs(diagonal(x) + ones) < 0.5, ones, 0)
        ones, jet = ones - released, (x + as_diagonal(released), *slope)
        weights = ones[..., :, None] + ones[..., None, :]
        pairs = zip(jet, _product(jet, jet), strict=True)
        return ones, tuple(np.where(step < counts, new + weights * old, old) for old, new in pairs)

    start = _approximant_less_one(tuple(times_power_of_two(x, -counts) for x in a), degree)
    ones, (x, *slope) = loop(counts.max(), squared, (np.ones_like(diagonal(a[0]).real), start))
    return x + as_diagonal(ones), *slope


def exponential(a: Array) -> Outcome:
    x, info = for_matrix("expm", a)(a)
    return (x,), info != 0


def pull_exponential(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    _, g = _exponential_jet((adjoint(operands[0]), incoming[0]))
    return (unless(~is_finite(results[0]), g),)
