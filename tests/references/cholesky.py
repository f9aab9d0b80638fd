import numpy as np

from ..support import matrices as mx
from . import Reference


def definite(rng, batch, n, dtype):
    g = mx.gaussian(rng, (batch, n, n), dtype)
    a = g @ mx.adjoint(g) + n * np.eye(n, dtype=dtype)
    return (a + mx.adjoint(a)) / 2


def lower(a, fill):
    """The stored triangle, as a lower one."""
    half = mx.wide(mx.triangle(a, fill))
    return mx.adjoint(half) if fill == "upper" else half


def hermitian(a, fill):
    half = lower(a, fill)
    return half + mx.adjoint(np.tril(half, -1))


def _make_potrf(spec, rng, batch):
    return [mx.with_nan_outside(definite(rng, batch, spec.m, spec.dtype), spec.fill_mode)]


def _make_posv(spec, rng, batch):
    return [*_make_potrf(spec, rng, batch), mx.gaussian(rng, (batch, spec.m, spec.k), spec.dtype)]


def _make_potrs(spec, rng, batch):
    factor = np.linalg.cholesky(definite(rng, batch, spec.m, spec.dtype), upper=spec.is_upper)
    b = mx.gaussian(rng, (batch, spec.m, spec.k), spec.dtype)
    return [mx.with_nan_outside(factor, spec.fill_mode), b]


def _verify_potrf(spec, inputs, result):
    a, factor = hermitian(inputs[0], spec.fill_mode), lower(result.a, spec.fill_mode)
    unused = ~mx.triangle_mask(a.shape, spec.fill_mode)
    diagonal = np.diagonal(result.a, axis1=-2, axis2=-1)
    assert not result.info.any()
    assert np.all(diagonal.real > 0) and not diagonal.imag.any()
    assert mx.same_bits(result.a[..., unused], inputs[0][..., unused])
    mx.assert_small(factor @ mx.adjoint(factor) - a, spec.m * mx.norm(a), spec.dtype)


def _verify_posv(spec, inputs, result):
    _verify_potrf(spec, inputs, result)
    mx.assert_solves(hermitian(inputs[0], spec.fill_mode), result.b, inputs[1])


def _verify_potrs(spec, inputs, result):
    factor = lower(inputs[0], spec.fill_mode)
    mx.assert_solves(factor @ mx.adjoint(factor), result.b, inputs[1])


_SOLVES = ((1, 1, 1), (3, 3, 2), (10, 10, 15), (50, 50, 1))

REFERENCES = {
    "potrf": Reference(
        _make_potrf, _verify_potrf, ((1,), (2,), (5,), (50,)), ((7,), (37,), (131,))
    ),
    "potrs": Reference(_make_potrs, _verify_potrs, _SOLVES, ((7, 7, 3), (37, 37, 18))),
    "posv": Reference(_make_posv, _verify_posv, _SOLVES, ((7, 7, 3), (37, 37, 2), (131, 131, 9))),
}
