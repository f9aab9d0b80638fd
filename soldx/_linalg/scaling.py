"""Sizes of values and of rounding errors, and exact scaling by powers of two, which keeps cores
right over the whole exponent range."""

import math

import numpy as np

from .._fuse import real_dtype
from .recipes import Array, DType, Shape

# Factors in a power of two. Together they span from the least subnormal to overflow.
_PARTS = 3
# A product of this many mantissas, each below sqrt(8), is finite in single precision.
_FACTORS_AT_ONCE = 64


def magnitude(x: Array) -> Array:
    """Within a factor of sqrt(2) of |x|, and finite if x is."""
    return np.maximum(np.abs(x.real), np.abs(x.imag)) if x.dtype.kind == "c" else np.abs(x)


def largest(x: Array, axis: int | tuple[int, ...] = (-2, -1), keepdims: bool = False) -> Array:
    return magnitude(x).max(axis=axis, keepdims=keepdims)


def is_finite(x: Array) -> Array:
    """For each matrix."""
    return np.isfinite(x).all(axis=(-2, -1))


def rounding(shape: Shape, dtype: DType, hermitian: bool = False) -> float:
    """Over the largest singular value, a bound on what rounding makes of one that is 0.

    It is about twice the most that was measured: see docs/linalg.md.
    """
    short, long = min(shape, default=0), max((1, *shape))
    roundings = 6 * math.sqrt(long) if hermitian else 1 + math.sqrt(short) + math.log2(long)
    return roundings * float(np.finfo(dtype).eps)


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
    power = exponent(largest(x, axis, keepdims=True))
    return times_power_of_two(x, -power), power


def split(x: Array) -> tuple[Array, Array]:
    """(m, e) such that x = m 2^e, and m's magnitude is in [1, 2)."""
    if x.dtype.kind == "f":
        half, power = np.frexp(x)
        return 2 * half, power - 1
    power = exponent(magnitude(x))
    return times_power_of_two(x, -power), power


def product(mantissas: Array, power: Array) -> tuple[Array, Array]:
    """The split of 2^power times the product of `mantissas` along their last axis."""
    mantissa: Array = 1
    for first in range(0, mantissas.shape[-1], _FACTORS_AT_ONCE):
        factors = mantissas[..., first : first + _FACTORS_AT_ONCE]
        mantissa, carried = split(mantissa * factors.prod(axis=-1))
        power = power + carried
    return mantissa, power


def squared_magnitude(x: Array) -> Array:
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
