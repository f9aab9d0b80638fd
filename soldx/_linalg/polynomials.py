"""Polynomials of a matrix, in few products."""

import functools
from collections.abc import Sequence

import numpy as np

from .recipes import Array

Jet = tuple[Array, ...]  # a matrix, and then its derivative in one direction if that is wanted


def product(x: Jet, y: Jet) -> Jet:
    return x[0] @ y[0], *(dx @ y[0] + x[0] @ dy for dx, dy in zip(x[1:], y[1:], strict=True))


def _sum(x: Jet, y: Jet) -> Jet:
    return tuple(map(np.add, x, y))


def polynomial(coefficients: Sequence[float], x: Jet, square: Jet) -> Jet:
    """The coefficients start with that of x. It is Horner's rule in the cube, as Paterson and
    Stockmeyer have it. A higher power would save a product or two, and crowd the chip's memory."""
    powers = x, square, product(square, x)

    def terms_from(first: int) -> Jet:
        pairs = zip(coefficients[first:], powers, strict=False)
        return functools.reduce(_sum, (tuple(c * part for part in power) for c, power in pairs))

    *earlier, last = range(0, len(coefficients), len(powers))
    total = terms_from(last)
    for first in reversed(earlier):
        total = _sum(terms_from(first), product(powers[-1], total))
    return total
