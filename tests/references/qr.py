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


def _make_gels(spec, rng, batch):
    b = mx.gaussian(rng, (batch, max(spec.m, spec.n), spec.k), spec.dtype)
    b[:, spec.n if spec.is_transposed else spec.m :] = np.nan
    return [*_make_matrix(spec, rng, batch), b]


def assert_fits(a, b, solved):
    """`solved` holds the least-squares solution, and then the residual in another basis."""
    (m, n), dtype = a.shape[-2:], a.dtype
    a, b, x, rest = mx.wide(a), mx.wide(b), mx.wide(solved[:, :n]), mx.wide(solved[:, n:])
    residual, scale = b - a @ x, m * (mx.norm(a) * mx.norm(x) + mx.norm(b))
    lengths = [np.sqrt((np.abs(part) ** 2).sum(axis=1, keepdims=True)) for part in (residual, rest)]
    mx.assert_small(mx.adjoint(a) @ residual, mx.norm(a) * scale, dtype)
    mx.assert_small(lengths[0] - lengths[1], scale, dtype)


def _verify_gels(spec, inputs, result):
    (_verify_geqrf if spec.m >= spec.n else _verify_gelqf)(spec, inputs, result)
    a = mx.applied(inputs[0], spec.transpose)
    rows, cols = a.shape[-2:]
    if rows >= cols:
        return assert_fits(a, inputs[1], result.b)
    # The least solution has no part outside the row space, which the factors just checked span.
    q, x = explicit_q(result.a if spec.m > spec.n else mx.adjoint(result.a), result.tau), result.b
    q = q.conj() if spec.transpose == "transposed" else q
    mx.assert_solves(mx.wide(a), x, inputs[1][:, :rows])
    mx.assert_small(x - q @ (mx.adjoint(q) @ x), cols * mx.norm(mx.wide(x)), x.dtype)


_SHAPES = ((1, 1), (3, 5), (10, 2), (50, 37))
_FEWER_SHAPES = ((3, 5), (37, 34))

REFERENCES = {
    "geqrf": Reference(_make_matrix, _verify_geqrf, _SHAPES, ((7, 6), (37, 41), (150, 70))),
    "gelqf": Reference(_make_matrix, _verify_gelqf, _FEWER_SHAPES, ((5, 9),)),
    "geqlf": Reference(_make_matrix, _verify_geqlf, _FEWER_SHAPES, ((9, 5),)),
    "gels": Reference(
        _make_gels,
        _verify_gels,
        ((1, 1, 1), (3, 5, 2), (10, 10, 15), (50, 35, 1)),
        ((9, 5, 2), (35, 41, 18)),
    ),
}
