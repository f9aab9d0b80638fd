"""Exact scaling by powers of two, which keeps cores right over the whole exponent range."""

import numpy as np

from .._fuse import real_dtype
from .recipes import Array

# Factors in a power of two. Together they span from the least subnormal to overflow.
_PARTS = 3


def magnitude(x: Array) -> Array:
    """Within a factor of sqrt(2) of |x|, and finite if x is."""
    return np.maximum(np.abs(x.real), np.abs(x.imag)) if x.dtype.kind == "c" else np.abs(x)


def exponent(size: Array) -> Array:
    """The e for which size / 2^e is in [1, 2). Zero, Inf and NaN have -1."""
    return np.frexp(size)[1] - 1


def times_power_of_two(x: Array, power: Array) -> Array:
    """np.ldexp, but also for complex x, and with few calls of it if `power` is broadcast."""
    real = real_dtype(x.dtype)
    most = _PARTS * -int(np.finfo(real).minexp)
    power = np.minimum(np.maximum(power, -most), most)
    one = np.ones_like(power, dtype=real)
    for part in range(_PARTS):
        x = x * np.ldexp(one, (power + part) // _PARTS)
    return x


def normalised(x: Array, axis: int | tuple[int, ...] = (-2, -1)) -> tuple[Array, Array]:
    """(x / 2^e, e), whose largest magnitude along `axis` is in [1, 2). `e` keeps its axes."""
    power = exponent(magnitude(x).max(axis=axis, keepdims=True))
    return times_power_of_two(x, -power), power


def squared_magnitude(x: Array) -> Array:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
