import numpy as np

from ..support import matrices as mx
from . import Reference
from .qr import assert_factors


def assert_pivoted_factors(a, result):
    """A P = Q R, and no step passed over a longer column than the one it took."""
    order = result.jpvt - 1
    assert np.all(np.sort(order) == np.arange(a.shape[-1]))
    assert_factors(np.take_along_axis(a, order[..., None, :], -1), result.a, result.tau)
    squares = np.abs(np.triu(mx.wide(result.a))[..., : result.tau.shape[-1], :]) ** 2
    remaining = np.cumsum(squares[..., ::-1, :], axis=-2)[..., ::-1, :]
    taken = np.diagonal(squares, axis1=-2, axis2=-1)
    assert np.all(np.triu(remaining).max(axis=-1) <= taken * (1 + 100 * np.sqrt(mx.eps(a.dtype))))


def _make(spec, rng, batch):
    return [mx.gaussian(rng, (batch, spec.m, spec.n), spec.dtype)]


def _verify(spec, inputs, result):
    assert_pivoted_factors(inputs[0], result)


REFERENCES = {"geqp3": Reference(_make, _verify, ((1, 1), (3, 5), (50, 37)), ((21, 41),))}
