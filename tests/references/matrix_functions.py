import numpy as np
import scipy.linalg as sla

from ..support import matrices as mx
from . import Reference
from .nonsymmetric import schur_forms


def _make_exponents(spec, rng, batch):
    """Neighbours need different numbers of squarings, and some of their diagonals decay."""
    sizes = np.resize([3, 1e-3, 1], batch)[:, None, None] / spec.m**0.5
    shifts = np.resize([0, 2], batch)[:, None, None] * np.eye(spec.m)
    a = mx.gaussian(rng, (batch, spec.m, spec.m), spec.dtype)
    return [(a * sizes - shifts).astype(spec.dtype)]


def _verify_expm(spec, inputs, result):
    a = mx.wide(inputs[0])
    wanted = sla.expm(a.astype(complex))
    assert not result.info.any()
    mx.assert_small(result.e - wanted, mx.norm(wanted) * (1 + mx.norm(a)), spec.dtype)


def _make_forms(spec, rng, batch):
    return [schur_forms(rng, batch, spec.m, spec.dtype), np.zeros(batch, spec.real_dtype)]


def _verify_trsqrt(spec, inputs, result):
    assert not result.info.any() and np.array_equal(np.isnan(result.t), np.isnan(inputs[0]))
    t, root = (mx.wide(np.nan_to_num(x)) for x in (inputs[0], result.t))
    assert np.all(np.diagonal(root, 0, -2, -1).real >= 0)
    mx.assert_small(root @ root - t, mx.norm(root) ** 2, spec.dtype)


REFERENCES = {
    "expm": Reference(_make_exponents, _verify_expm, ((1,), (6,), (19,)), ((3,), (35,)), 2),
    "trsqrt": Reference(_make_forms, _verify_trsqrt, ((1,), (11,)), ((35,),), 3),
}
