import numpy as np
import scipy.linalg

from ..support import matrices as mx
from . import Reference
from .cholesky import definite, hermitian, lower
from .lu import interchanged, product
from .triangular import triangular


def assert_inverts(a, inverse, dtype):
    """LAPACK's ratio. Both matrices are wide."""
    n = a.shape[-1]
    mx.assert_small(inverse @ a - np.eye(n), n * mx.norm(a) * mx.norm(inverse), dtype)


def _assert_rest_unchanged(spec, before, after):
    unused = ~mx.triangle_mask(before.shape, spec.fill_mode)
    unused |= np.eye(spec.m, dtype=bool) & (spec.diag == "unit")
    assert mx.same_bits(after[..., unused], before[..., unused])


def _make_triangle(spec, rng, batch):
    n, eye = spec.m, np.eye(spec.m, dtype=bool)
    a = mx.gaussian(rng, (batch, n, n), spec.dtype)
    a = np.where(eye, np.nan if spec.diag == "unit" else a + 4, a / np.sqrt(n))
    return [mx.with_nan_outside(a.astype(spec.dtype), spec.fill_mode)]


def _make_potri(spec, rng, batch):
    factor = np.linalg.cholesky(definite(rng, batch, spec.m, spec.dtype), upper=spec.is_upper)
    return [mx.with_nan_outside(factor, spec.fill_mode)]


def _make_getri(spec, rng, batch):
    a = mx.gaussian(rng, (batch, spec.m, spec.m), spec.dtype)
    factors, ipiv = map(np.array, zip(*map(scipy.linalg.lu_factor, a), strict=True))
    return [factors, (ipiv + 1).astype(np.int32)]


def _verify_lauum(spec, inputs, result):
    factor = lower(inputs[0], spec.fill_mode)
    error = hermitian(result.a, spec.fill_mode) - mx.adjoint(factor) @ factor
    _assert_rest_unchanged(spec, inputs[0], result.a)
    assert not np.diagonal(result.a, axis1=-2, axis2=-1).imag.any()
    mx.assert_small(error, mx.norm(mx.adjoint(factor)) * mx.norm(factor), spec.dtype)


def _verify_trtri(spec, inputs, result):
    assert not result.info.any()
    _assert_rest_unchanged(spec, inputs[0], result.a)
    assert_inverts(triangular(spec, inputs[0]), triangular(spec, result.a), spec.dtype)


def _verify_potri(spec, inputs, result):
    factor = lower(inputs[0], spec.fill_mode)
    assert not result.info.any()
    _assert_rest_unchanged(spec, inputs[0], result.a)
    assert_inverts(factor @ mx.adjoint(factor), hermitian(result.a, spec.fill_mode), spec.dtype)


def _verify_getri(spec, inputs, result):
    assert not result.info.any()
    a = interchanged(product(inputs[0]), inputs[1], undo=True)
    assert_inverts(a, mx.wide(result.a), spec.dtype)


def _make_matinv(spec, rng, batch):
    return [mx.gaussian(rng, (batch, spec.m, spec.m), spec.dtype)]


def _verify_matinv(spec, inputs, result):
    assert not result.info.any()
    assert_inverts(mx.wide(result.a), mx.wide(inputs[0]), spec.dtype)


_ORDERS = ((1,), (5,), (50,))

REFERENCES = {
    "lauum": Reference(_make_triangle, _verify_lauum, _ORDERS[1:], ((37,),)),
    "trtri": Reference(_make_triangle, _verify_trtri, _ORDERS, ((37,),)),
    "potri": Reference(_make_potri, _verify_potri, _ORDERS[1:], ((33,),)),
    "getri": Reference(_make_getri, _verify_getri, _ORDERS, ((37,),)),
    "matinv": Reference(_make_matinv, _verify_matinv, _ORDERS, ((6,), (27,))),
}
