"""The matrix of cofactors, which is the determinant's derivative, at singular matrices too."""

import numpy as np

from .._fuse import real_dtype
from .calls import MATRIX, internal, run
from .lu import exchanged, lu_factor, signed_pivots
from .recipes import Array, Outcome, Recipe, Returned, square
from .routines import as_diagonal, diagonal, is_on_diagonal
from .rules import Arrays, Gradients, first_order_only
from .scaling import exponent, magnitude, product, split, times_power_of_two
from .singular import svd
from .triangular import solve_triangular

_OF_ZERO = -(2**14)  # stands for its exponent: far below any other, and safe to sum


def _by_formula(a: Array) -> Array:
    """Up to order 3. A polynomial has every derivative right."""
    if a.shape[-1] == 1:
        return np.ones_like(a)
    if a.shape[-1] == 2:
        opposite = a[..., ::-1, ::-1]
        return np.where(is_on_diagonal(a), opposite, -opposite)
    return np.cross(np.roll(a, -1, axis=-2), np.roll(a, -2, axis=-2))


def _line_exponents(powers: Array, axis: int, order: int) -> Array:
    """The largest of each row or column. A line of zeros takes the least of the others'.

    A derivative omits `order` different lines. So no line is taken to be smaller than that many
    are, or the rounding errors of terms that omit it twice would outgrow the true terms.
    """
    found = powers.max(axis=axis)
    is_empty = found < _OF_ZERO // 2
    least = np.where(is_empty, -_OF_ZERO, found).min(axis=-1, keepdims=True)
    found = np.where(is_empty, np.where(least == -_OF_ZERO, 0, least), found)
    return found if order == 1 else np.maximum(found, np.sort(found)[..., order - 1 : order])


def _equilibrated(a: Array, order: int) -> tuple[Array, Array, Array]:
    """(b, e, t): a = b 2^e by elements, det(a) = det(b) 2^t, and b's lines are of size 1."""
    powers = np.where(a == 0, _OF_ZERO, exponent(magnitude(a)))
    rows = _line_exponents(powers, -1, order)[..., None]
    scales = rows + _line_exponents(powers - rows, -2, order)[..., None, :]
    return times_power_of_two(a, -scales), scales, diagonal(scales).sum(axis=-1)[..., None, None]


def _cofactors(a: Array) -> Outcome:
    """The adjugate of U is det(U) inv(U), whose terms are products of the pivots that they omit.

    So the exponents of tiny pivots, and of zeros, can be taken out of U and put into those terms.
    """
    b, scales, total = _equilibrated(a, 1)
    lu, piv, mantissas, powers = signed_pivots(b)
    pivots, precision = diagonal(lu), int(np.finfo(a.dtype).nmant)
    taken = np.where(pivots == 0, _OF_ZERO, np.where(powers < -precision, powers, 0))
    signs = np.where(piv == np.arange(a.shape[-1], like=piv), 1, -1).astype(real_dtype(a.dtype))
    mantissas = np.where(pivots == 0, signs, mantissas)
    mantissa, power = product(mantissas, np.where(taken == 0, powers, 0).sum(axis=-1))

    through = np.cumsum(taken, axis=-1)
    before, after = through - taken, through[..., -1:] - through
    between = np.minimum(before[..., None, :] - through[..., None], 0)
    lifted = as_diagonal(np.where(taken == 0, pivots, mantissas * signs))
    upper = np.triu(times_power_of_two(lu, between), 1) + lifted
    inverse = solve_triangular(upper, np.broadcast_to(is_on_diagonal(a).astype(a.dtype), a.shape))
    adjugate = times_power_of_two(inverse, before[..., None] + after[..., None, :])

    found = solve_triangular(lu, adjugate.mT, "T", lower=True, unit_diagonal=True)
    found = exchanged(found, piv, -1) * mantissa[..., None, None]
    return (times_power_of_two(found, power[..., None, None] + total - scales),), None


def _pull_cofactors(operands: Arrays, _: Arrays, incoming: Gradients) -> Gradients:
    """At a diagonal matrix, det's second derivatives are the products of all values but two."""
    b, scales, total = _equilibrated(operands[0], 2)
    u, s, vh = svd(b)
    mantissas, powers = split(s)
    mantissas, powers = np.where(s == 0, 1, mantissas), np.where(s == 0, _OF_ZERO, powers)
    mantissa, power = product(mantissas, powers[..., :-2].sum(axis=-1))
    omitted = (
        powers[..., -2:].sum(axis=-1)[..., None, None] - powers[..., None] - powers[..., None, :]
    )
    others = times_power_of_two(1 / (mantissas[..., None] * mantissas[..., None, :]), omitted)
    others = np.where(is_on_diagonal(b), 0, others)

    least = scales.min(axis=(-2, -1), keepdims=True)
    rates = u.mT @ times_power_of_two(incoming[0], least - scales) @ vh.mT
    inner = as_diagonal((others * diagonal(rates)[..., None, :]).sum(axis=-1)) - others * rates.mT
    gb = (u @ inner @ vh) * (mantissa * _phase(u @ vh).conj())[..., None, None]
    ga = times_power_of_two(gb, power[..., None, None] + total - scales - least)
    # A third derivative would lose its digits in the division by the least value.
    return (first_order_only(s[..., -1] <= float(np.finfo(s.dtype).eps) ** 0.5, ga),)


def _phase(unitary: Array) -> Array:
    """Its determinant."""
    lu, piv = lu_factor(unitary)
    directions = diagonal(lu) / np.abs(diagonal(lu))
    return np.where(piv == np.arange(lu.shape[-1], like=piv), directions, -directions).prod(axis=-1)


def _describe_cofactors(a: Array) -> Recipe:
    operand = square(a)
    result = Returned(operand.shape, operand.dtype)
    return Recipe(_cofactors, (operand,), (), (result,), pullback=_pull_cofactors)


@internal(_describe_cofactors, a=MATRIX)
def cofactors(a: Array) -> Array:
    """Element (i, j) is the derivative of det(a) by a[i, j]."""
    return _by_formula(a) if a.shape[-1] <= 3 else run(cofactors, a=a, check=False)[0]
