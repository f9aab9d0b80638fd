import numpy as np
import scipy.linalg

from ..support import matrices as mx
from . import Reference


def general(rng, batch, m, n, dtype):
    return mx.gaussian(rng, (batch, m, n), dtype)


def dominant(rng, batch, m, n, dtype):
    """Safe to factor without interchanges."""
    return general(rng, batch, m, n, dtype) + 2 * max(m, n) * np.eye(m, n, dtype=dtype)


def product(factors):
    """L U"""
    m, n = factors.shape[-2:]
    packed, steps = mx.wide(factors), min(m, n)
    return (np.tril(packed, -1)[..., :steps] + np.eye(m, steps)) @ np.triu(packed)[..., :steps, :]


def interchanged(a, ipiv, undo=False):
    a = a.copy()
    for matrix, pivots in zip(a, ipiv, strict=True):
        for row, partner in list(enumerate(pivots - 1))[:: -1 if undo else 1]:
            matrix[[row, partner]] = matrix[[partner, row]]
    return a


def assert_factors(a, factors, ipiv=None):
    """LAPACK's ratio; and with interchanges, that no multiplier is larger than they allow."""
    if ipiv is not None:
        assert np.all((ipiv > np.arange(ipiv.shape[-1])) & (ipiv <= a.shape[-2]))
        bound = np.sqrt(2) if a.dtype.kind == "c" else 1
        assert np.abs(np.tril(factors, -1)).max() <= bound * (1 + 8 * mx.eps(a.dtype))
        a = interchanged(a, ipiv)
    mx.assert_small(product(factors) - a, a.shape[-1] * mx.norm(mx.wide(a)), a.dtype)


def _pivots(spec):
    return any(argument.name == "ipiv" for argument in spec.arguments)


def _make_getrf(spec, rng, batch):
    return [(general if _pivots(spec) else dominant)(rng, batch, spec.m, spec.n, spec.dtype)]


def _make_gesv(spec, rng, batch):
    return [*_make_getrf(spec, rng, batch), general(rng, batch, spec.m, spec.k, spec.dtype)]


def _make_getrs(spec, rng, batch):
    a, b = _make_gesv(spec, rng, batch)
    factors, ipiv = map(np.array, zip(*map(scipy.linalg.lu_factor, a), strict=True))
    return [factors, (ipiv + 1).astype(np.int32), b] if _pivots(spec) else [factors, b]


def _make_modified_lu(spec, rng, batch):
    short, long = sorted((spec.m, spec.n))
    q = np.array([mx.orthonormal(rng, long, short, spec.dtype) for _ in range(batch)], spec.dtype)
    return [q if spec.m >= spec.n else np.ascontiguousarray(mx.adjoint(q))]


def _verify_getrf(spec, inputs, result):
    assert not result.info.any()
    assert_factors(inputs[0], result.a, result.ipiv if _pivots(spec) else None)


def _verify_gesv(spec, inputs, result):
    _verify_getrf(spec, inputs, result)
    mx.assert_solves(mx.applied(mx.wide(inputs[0]), spec.transpose), result.b, inputs[1])


def _verify_getrs(spec, inputs, result):
    a = product(inputs[0])
    a = interchanged(a, inputs[1], undo=True) if _pivots(spec) else a
    mx.assert_solves(mx.applied(a, spec.transpose), result.b, inputs[-1])


def _verify_modified_lu(spec, inputs, result):
    shifted, steps = inputs[0].copy(), np.arange(min(spec.m, spec.n))
    shifted[:, steps, steps] -= result.s
    assert np.all((result.s == 1) | (result.s == -1))
    assert np.all((-result.s * result.q[:, steps, steps]).real >= 1)
    assert_factors(shifted, result.q)


_SHAPES = ((1, 1), (3, 2), (5, 10), (50, 41))
_SOLVES = ((1, 1, 1), (3, 3, 2), (10, 10, 15), (50, 50, 1))

REFERENCES = {
    "getrf_no_pivot": Reference(_make_getrf, _verify_getrf, _SHAPES[1:], ((7, 9),)),
    "getrf_partial_pivot": Reference(
        _make_getrf, _verify_getrf, _SHAPES, ((7, 6), (37, 43), (141, 131))
    ),
    "getrs_no_pivot": Reference(_make_getrs, _verify_getrs, _SOLVES[1:3], ((7, 7, 3),)),
    "getrs_partial_pivot": Reference(_make_getrs, _verify_getrs, _SOLVES, ((19, 19, 3),)),
    "gesv_no_pivot": Reference(_make_gesv, _verify_gesv, _SOLVES[1:3], ((19, 19, 2),)),
    "gesv_partial_pivot": Reference(_make_gesv, _verify_gesv, _SOLVES, ((7, 7, 3), (37, 37, 2))),
    "modified_lu": Reference(_make_modified_lu, _verify_modified_lu, _SHAPES[1:], ((21, 19),)),
}
