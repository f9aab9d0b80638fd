"""Functions of scipy.special, and np.sinc, written so that their derivatives are stable too."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir import operations
from ..tracer import SPECIAL, Tracer, node_of
from .choosing import where
from .joining import at_least
from .reductions import greatest, total
from .registry import as_array, converted, implements
from .shapes import squeeze

_SINC_SERIES = [(-1) ** k / math.factorial(2 * k + 1) for k in range(10)]  # in x * x, for |x| < 1
# B(2k) / 2k, of digamma's series in 1 / x**2. It is exact to rounding once x is past the shift.
_DIGAMMA_SERIES = [1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12]
_DIGAMMA_SHIFT = 10


def _series(coefficients: list[float], x: Any) -> Any:
    result = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        result = result * x + coefficient
    return result


@implements(np.sinc)
def sinc(x: Tracer) -> Any:
    angle = np.pi * x
    is_small = abs(angle) < 1
    small, large = where(is_small, angle, 0), where(is_small, 1, angle)
    return where(is_small, _series(_SINC_SERIES, small * small), np.sin(large) / large)


def digamma(x: Tracer) -> Any:
    """The derivative of gammaln, for real x. Its error is absolute near its zeros."""
    is_reflected = x <= 0
    y = where(is_reflected, 1 - x, x)
    far = y + _DIGAMMA_SHIFT
    square = 1 / far / far
    result = np.log(far) - 0.5 / far - square * _series(_DIGAMMA_SERIES, square)
    for step in reversed(range(_DIGAMMA_SHIFT)):
        result = result - 1 / (y + step)
    angle = np.pi * where(is_reflected, x - np.rint(x), 0.5)
    return where(is_reflected, result - np.pi * np.cos(angle) / np.sin(angle), result)


def _zero_with_no_slope(zero: Tracer) -> Any:
    """For 0 * Inf where that means 0, which has no finite derivative."""
    return np.cbrt(zero)


def _special(function: Callable[..., Any]) -> Callable[..., Any]:
    """A ufunc's stand-in gets its argument in the type that SciPy computes in."""
    SPECIAL[function.__name__] = function
    return function


def _real(name: str, x: Any) -> Tracer:
    if (x := as_array(x)).dtype.kind == "c":
        raise TypeError(f"scipy.special.{name} of complex numbers cannot be traced.")
    return x if x.dtype.kind == "f" else converted(x, float)


@_special
def expit(x: Tracer, /) -> Any:
    is_negative = x < 0
    small = np.exp(where(is_negative, x, -x))
    return where(is_negative, small, 1) / (1 + small)


@_special
def log_expit(x: Tracer, /) -> Any:
    is_negative = x < 0
    return where(is_negative, x, 0) - np.log1p(np.exp(where(is_negative, x, -x)))


@_special
def logit(x: Tracer, /) -> Any:
    is_central, s = (x > 0.25) & (x < 0.75), 2 * x - 1
    return where(is_central, np.log1p(s) - np.log1p(-s), np.log(x / (1 - x)))


@_special
def xlogy(x: Tracer, y: Tracer, /) -> Any:
    x, logarithm = _real("xlogy", x), np.log(y)
    is_void = (x == 0) & (y == y) & ~np.isfinite(logarithm)
    return where(is_void, _zero_with_no_slope(x), x * logarithm)


@_special
def ndtr(x: Tracer, /) -> Any:
    scaled = _real("ndtr", x) * -math.sqrt(0.5)
    return 0.5 * Tracer(operations.elementwise("erfc", scaled.dtype, scaled.node))


def _shift(x: Tracer, axis: Any) -> Tracer:
    """The largest along the axes, where that is finite."""
    largest = greatest(x, axis, keepdims=True, initial=None if x.size else 0)
    return where(np.isfinite(largest), largest, 0)


def _log_of_sum(shifted: Tracer, axis: Any) -> Any:
    """Of exponentials, of which the largest is 1 and would hide small ones."""
    is_top = shifted == 0
    rest = total(np.exp(shifted) - is_top, axis, keepdims=True)
    return np.log1p(rest + (total(is_top, axis, shifted.dtype, keepdims=True) - 1))


@_special
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    if b is not None:
        a, b = np.broadcast_arrays(*map(Tracer, operations.promoted(list(map(node_of, (a, b))))))
    a = at_least(1, _real("logsumexp", a))
    if b is None:
        result = _log_of_sum(a - (shift := _shift(a, axis)), axis) + shift
        sign = where(result == result, converted(result > -np.inf, a.dtype), result)
    else:
        shift = _shift(where(b == 0, -np.inf, a), axis)
        scales, b = np.exp(a - shift), converted(b, a.dtype)
        terms = where((b == 0) & ~np.isfinite(scales), _zero_with_no_slope(b), b * scales)
        sums = total(terms, axis, keepdims=True)
        result, sign = np.log(abs(sums) if return_sign else sums) + shift, np.sign(sums)
    if not keepdims:
        result, sign = (Tracer(squeeze(each, axis).node) for each in (result, sign))
    return (result, sign) if return_sign else result


@_special
def softmax(x: Any, axis: Any = None) -> Any:
    x = _real("softmax", x)
    terms = np.exp(x - greatest(x, axis, keepdims=True))
    return terms / total(terms, axis, keepdims=True)


@_special
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = _real("log_softmax", x)
    shifted = x - _shift(x, axis)
    return shifted - _log_of_sum(shifted, axis)
