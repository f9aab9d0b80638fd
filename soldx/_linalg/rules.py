"""What the pullbacks share.

A pullback takes the operands, the results, their gradients and the core's options, and gives the
operands' gradients. A gradient is that of the function as it is computed, so an element that is not
read gets 0. For a real loss of complex z it is dL/dRe z + i dL/dIm z. Where it does not exist it is
NaN, and so is its own derivative.
"""

from collections.abc import Sequence

import numpy as np

from .._fuse.derive import kink, standing_for
from .recipes import Array
from .routines import adjoint, is_on_diagonal, triangle

Arrays = Sequence[Array]
Gradients = Sequence[Array]  # with None for one that is zero whatever the values


def folded(g: Array, lower: bool, hermitian: bool = True) -> Array:
    """The gradient of one triangle, from that of the whole matrix that it stands for."""
    mirrored, own = (adjoint(g), g.real) if hermitian else (g.mT, g)
    return np.where(is_on_diagonal(g), own, triangle(g + mirrored, lower))


def unless(is_undefined: Array, g: Array) -> Array:
    """The matrices `g`, but NaN in some problems."""
    return np.where(is_undefined[..., None, None], kink(g + np.nan), g)


def first_order_only(is_rough: Array, g: Array) -> Array:
    """The matrices `g`, whose own derivative is NaN in some problems."""
    return standing_for(g, np.where(is_rough[..., None, None], kink(g), g))
