import numpy as np

from ..support import matrices as mx
from . import Reference


def assert_optimal(x, slope, size, lower, upper):
    """No variable can move downhill, but for rounding errors in a slope whose terms have `size`."""
    assert np.all((lower <= x) & (x <= upper))
    downhill = np.where(slope > 0, slope * (x > lower), -slope * (x < upper))
    assert np.all(downhill <= 10 * mx.THRESHOLD * mx.eps(x.dtype) * size)


def assert_fits_best(a, b, x, lower, upper):
    a, b = mx.wide(a), mx.wide(b)
    terms = np.linalg.norm(np.matvec(np.abs(a), np.abs(x)) + np.abs(b), axis=-1, keepdims=True)
    slope = np.vecmat(np.matvec(a, x) - b, a)
    assert_optimal(x, slope, np.linalg.norm(a, axis=-2) * terms, lower, upper)


def bounds(rng, shape, dtype):
    """Some are infinite, some are equal, and some exclude 0."""
    lower = mx.gaussian(rng, shape, dtype) / 2 - 0.3
    upper = lower + rng.choice([0, 0.3, 1, 1, np.inf], shape).astype(dtype)
    return np.where(rng.random(shape) < 0.2, -np.inf, lower), upper


def _make(spec, rng, batch):
    a, b = (mx.gaussian(rng, (batch, spec.m, *more), spec.dtype) for more in ((spec.n,), ()))
    return [a, b, *bounds(rng, (batch, spec.n), spec.dtype)]


def _verify(spec, inputs, result):
    assert not result.info.any()
    assert_fits_best(*inputs[:2], result.x, *inputs[2:])


REFERENCES = {
    "bvls": Reference(_make, _verify, ((1, 1), (3, 7), (12, 12), (45, 35)), ((13, 9),), 3),
}
