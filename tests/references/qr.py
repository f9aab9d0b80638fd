import numpy as np

from ..support import matrices as mx
from . import Reference


def explicit_q(packed, tau):
    """The first min(m, n) columns of H(1) ... H(r), from geqrf's output."""
    packed, tau, (m, n) = mx.wide(packed), mx.wide(tau), packed.shape[-2:]
    vectors = np.tril(packed, -1) + np.eye(m, n)
    q = np.zeros_like(packed[..., : min(m, n)]) + np.eye(m, min(m, n))
    for k in reversed(range(min(m, n))):
        v = vectors[..., k:, k : k + 1]
        q[..., k:, k:] -= tau[..., k, None, None] * v * (mx.adjoint(v) @ q[..., k:, k:])
    return q


def assert_factors(a, packed, tau):
    """LAPACK's two ratios for a QR factorisation."""
    m, order = a.shape[-2], tau.shape[-1]
    q, r = explicit_q(packed, tau), np.triu(mx.wide(packed))[..., :order, :]
    assert not np.diagonal(r, axis1=-2, axis2=-1).imag.any()
    mx.assert_small(q @ r - a, m * mx.norm(mx.wide(a)), a.dtype)
    mx.assert_small(mx.adjoint(q) @ q - np.eye(order), m, a.dtype)


def _make_matrix(spec, rng, batch):
    return [mx.gaussian(rng, (batch, spec.m, spec.n), spec.dtype)]


def _verify_geqrf(spec, inputs, result):
    assert_factors(inputs[0], result.a, result.tau)


def _verify_gelqf(spec, inputs, result):
    assert_factors(mx.adjoint(inputs[0]), mx.adjoint(result.a), result.tau)


def _verify_geqlf(spec, inputs, result):
    assert_factors(inputs[0][..., ::-1, ::-1], result.a[..., ::-1, ::-1], result.tau[..., ::-1])


_SHAPES = ((1, 1), (3, 5), (10, 2), (50, 37))
_FEWER_SHAPES = ((3, 5), (37, 34))

REFERENCES = {
    "geqrf": Reference(_make_matrix, _verify_geqrf, _SHAPES, ((7, 6), (37, 41), (150, 70))),
    "gelqf": Reference(_make_matrix, _verify_gelqf, _FEWER_SHAPES, ((5, 9),)),
    "geqlf": Reference(_make_matrix, _verify_geqlf, _FEWER_SHAPES, ((9, 5),)),
}
