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


def fits(rng, count, m, n):
    """Matrices and right-hand sides, by kind."""

    def picked(a, factors):
        columns = rng.integers(0, max(1, n // 2), (count, 1, n))
        return np.take_along_axis(a, columns, -1) * rng.choice(factors, (count, 1, n))

    a, b = rng.standard_normal((count, m, n)), rng.standard_normal((count, m))
    whole, sparse = rng.integers(-1, 2, (count, m, n)), rng.integers(0, 2, (count, n))
    decays = np.exp(-np.outer(np.linspace(0, 4, m), np.geomspace(0.2, 10, n))) + 0 * a
    return {
        "random": (a, b),
        "parallel": (picked(a, [1, 2, 0.5]), b),
        "opposed": (picked(a, [1, -1, 2, -4]), b),
        "zero columns": (a * sparse[:, None], b),
        "zero": (0 * a, b),
        "ties": (whole, rng.integers(-2, 3, (count, m))),
        "b = 0": (a, 0 * b),
        "exact": (a, np.matvec(a, sparse)),
        "exact ties": (whole, np.matvec(whole, sparse)),
        "graded": (a * np.logspace(-6, 6, n), b),
        "decays": (decays, np.matvec(decays, sparse) + b / 100),
    }


def _make(spec, rng, batch):
    a, b = (mx.gaussian(rng, (batch, spec.m, *more), spec.dtype) for more in ((spec.n,), ()))
    return [a, b, *bounds(rng, (batch, spec.n), spec.dtype)]


def _verify(spec, inputs, result):
    assert not result.info.any()
    assert_fits_best(*inputs[:2], result.x, *inputs[2:])


REFERENCES = {
    "bvls": Reference(_make, _verify, ((1, 1), (3, 7), (12, 12), (45, 35)), ((13, 9),), 3),
}
