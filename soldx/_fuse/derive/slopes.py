"""The derivatives of elementwise operations and of reductions, for both modes.

An elementwise rule takes a change t of one argument, the result y and the arguments, and gives the
change of the result. Where that is real, the real part is meant. At a kink it gives the mean of the
two sides.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.constants import positions
from ..ir.graph import Constant, Elementwise, Node
from ..trace.numpy_functions.special import digamma
from .marks import array, kink, times

Slope = Callable[..., Any]

# These are constant between their jumps, and so is the sign of a real number.
STEPS = frozenset({"constant", "floor", "ceil", "trunc", "rint", "floor_divide"})


def _same(t: Any, *values: Any) -> Any:
    return t


def _over(t: Any, divisor: Any) -> Any:
    """A division of 0, which is common in a gradient, takes a GPU's slow path."""
    return t * (1 / divisor) if t.ndim > divisor.ndim else t / divisor


def _along(x: Any, size: Any) -> Any:
    """The slope of a norm."""
    return np.where(size == 0, kink(x), x.conj() / size)


def _direction(x: Any, size: Any) -> Any:
    """The same for an absolute value."""
    return _along(x, size) if x.dtype.kind == "c" else np.where(x == 0, kink(x), np.sign(x))


def _by_base(t: Any, y: Any, x: Any, p: Any) -> Any:
    if isinstance(p.node, Constant) and not p.ndim:
        known = p.node.value[()]
        return t * (known * x ** (known - 1) if known else known)
    return t * np.where((p == 0) & (x == 0), kink(p), p * x ** (p - 1))


def _by_exponent(t: Any, y: Any, x: Any, p: Any) -> Any:
    return t * np.where((x == 0) & (p.real > 0), kink(x), y * np.log(x))


def _shared(t: Any, y: Any, a: Any, b: Any) -> Any:
    return np.where(a == b, t / 2, t)


def _across(t: Any, y: Any, x: Any) -> Any:
    return (t - y * (y.conj() * t).real) / abs(x)


def _over_squares(t: Any, a: Any, b: Any, top: Any) -> Any:
    size = np.hypot(a, b)
    return t * (top / size) / size


# A rule for each argument, or None for one that has no effect between jumps.
SLOPES: dict[str, tuple[Slope | None, ...]] = {
    **dict.fromkeys(("positive", "cast", "real"), (_same,)),
    "imag": (lambda t, y, x: t * -1j,),
    "complex": (_same, lambda t, y, a, b: t * 1j),
    "conjugate": (lambda t, y, x: t.conj(),),
    "where": (None, _same, _same),
    "standing_for": (None, _same),
    "kink": (lambda t, y, x: t * np.nan,),
    "times": (lambda t, y, g, x: times(t, x), lambda t, y, g, x: t * g),
    "negative": (lambda t, y, x: -t,),
    "add": (_same, _same),
    "subtract": (_same, lambda t, y, a, b: -t),
    "multiply": (lambda t, y, a, b: t * b, lambda t, y, a, b: t * a),
    "divide": (lambda t, y, a, b: _over(t, b), lambda t, y, a, b: -_over(t, b) * y),
    "reciprocal": (lambda t, y, x: -t * y * y,),
    "square": (lambda t, y, x: 2 * t * x,),
    "sqrt": (lambda t, y, x: t / (2 * y),),
    "cbrt": (lambda t, y, x: t / (3 * y * y),),
    **dict.fromkeys(("power", "float_power"), (_by_base, _by_exponent)),
    **dict.fromkeys(("absolute", "fabs"), (lambda t, y, x: t * _direction(x, y),)),
    "sign": (_across,),
    "copysign": (lambda t, y, a, b: t * _direction(a, y) * np.copysign(1, b), None),
    "hypot": (lambda t, y, a, b: t * _along(a, y), lambda t, y, a, b: t * _along(b, y)),
    **dict.fromkeys(("maximum", "minimum", "fmax", "fmin"), (_shared, _shared)),
    "exp": (lambda t, y, x: t * y,),
    "exp2": (lambda t, y, x: t * y * math.log(2),),
    "expm1": (lambda t, y, x: t * np.exp(x),),
    "log": (lambda t, y, x: t / x,),
    "log2": (lambda t, y, x: t / x * (1 / math.log(2)),),
    "log10": (lambda t, y, x: t / x * (1 / math.log(10)),),
    "log1p": (lambda t, y, x: t / (1 + x),),
    "logaddexp": (
        lambda t, y, a, b: t * np.exp(-np.logaddexp(0, b - a)),
        lambda t, y, a, b: t * np.exp(-np.logaddexp(0, a - b)),
    ),
    "erf": (lambda t, y, x: t * np.exp(-x * x) * (2 / math.sqrt(math.pi)),),
    "erfc": (lambda t, y, x: t * np.exp(-x * x) * (-2 / math.sqrt(math.pi)),),
    "gammaln": (lambda t, y, x: t * digamma(x),),
    "sin": (lambda t, y, x: t * np.cos(x),),
    "cos": (lambda t, y, x: -t * np.sin(x),),
    "tan": (lambda t, y, x: t * (1 + y * y),),
    "sinh": (lambda t, y, x: t * np.cosh(x),),
    "cosh": (lambda t, y, x: t * np.sinh(x),),
    "tanh": (lambda t, y, x: t * ((1 - y) * (1 + y)),),
    "arcsin": (lambda t, y, x: t / np.sqrt((1 - x) * (1 + x)),),
    "arccos": (lambda t, y, x: -t / np.sqrt((1 - x) * (1 + x)),),
    "arctan": (lambda t, y, x: t / (1 + x * x),),
    "arcsinh": (lambda t, y, x: t / np.hypot(1, x),),
    "arccosh": (lambda t, y, x: t / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    "arctanh": (lambda t, y, x: t / ((1 - x) * (1 + x)),),
    "arctan2": (
        lambda t, y, a, b: _over_squares(t, a, b, b),
        lambda t, y, a, b: _over_squares(t, a, b, -a),
    ),
    **dict.fromkeys(("fmod", "remainder"), (_same, lambda t, y, a, b: t * np.rint((y - a) / b))),
    "heaviside": (None, _same),
    "ldexp": (lambda t, y, x, exponent: np.ldexp(t, exponent), None),
    "mantissa": (lambda t, y, x: np.ldexp(t, -np.frexp(x)[1]),),
    **dict.fromkeys(("deg2rad", "radians"), (lambda t, y, x: np.deg2rad(t),)),
    **dict.fromkeys(("rad2deg", "degrees"), (lambda t, y, x: np.rad2deg(t),)),
}

# These rules are their own adjoints. Any other is linear over the complex numbers.
SELF_ADJOINT = frozenset({"conjugate", "sign", "add", "subtract", "negative", "where", "positive"})

# Of the result and the arguments: where each argument matters, if that is not everywhere.
REACHES: dict[str, tuple[Slope | None, ...]] = {
    "where": (None, lambda y, c, a, b: c, lambda y, c, a, b: ~c),
    "maximum": (lambda y, a, b: ~(a < b), lambda y, a, b: ~(b < a)),
    "minimum": (lambda y, a, b: ~(a > b), lambda y, a, b: ~(b > a)),
    **dict.fromkeys(("fmax", "fmin"), (lambda y, a, b: a == y, lambda y, a, b: b == y)),
    "heaviside": (None, lambda y, a, b: a == 0),
    "times": (None, lambda y, g, x: (g != 0) | np.isfinite(x)),
}


def slopes_of(node: Elementwise) -> tuple[Slope | None, ...]:
    if node.operation in STEPS or (node.operation == "sign" and node.dtype.kind == "f"):
        return (None,) * len(node.args)
    return SLOPES.get(node.operation) or (_unknown(node),) * len(node.args)


def _unknown(node: Elementwise) -> Slope:
    def refuse(*values: Any) -> Any:
        raise TypeError(f"{node.operation} has no derivative here.\n  at {node.location}")

    return refuse


def _product_of_others(y: Any, x: Any) -> Any:
    """It divides by nothing, so it is right at zeros, to any order."""
    pairs = (x.shape[-1],) * 2
    is_own = array(positions(pairs, 0)) == array(positions(pairs, 1))
    return np.where(is_own, 1, x[..., None, :]).prod(-1)


def _share_of_extreme(y: Any, x: Any) -> Any:
    return 1 / (x == y).sum(-1, x.dtype, keepdims=True)


# Of the result, with a last axis of 1, and the terms: the slope by each term, which matters only
# where the second rule holds.
WEIGHTS: dict[str, tuple[Slope | None, Slope | None]] = {
    "sum": (None, None),
    "prod": (_product_of_others, None),
    "norm": (lambda y, x: _along(x, y), None),
    **dict.fromkeys(("max", "min"), (_share_of_extreme, lambda y, x: (x == y) | (y != y))),
}


def values_of(node: Node) -> list[Any]:
    """What an elementwise rule takes after the change."""
    return [array(each) for each in (node, *node.args)]
