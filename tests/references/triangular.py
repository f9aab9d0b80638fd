import numpy as np

from ..support import matrices as mx
from . import Reference


def triangular(spec, a):
    """The matrix that `a` stands for."""
    full = mx.wide(mx.triangle(a, spec.fill_mode))
    eye = np.eye(a.shape[-1], dtype=bool)
    return np.where(eye, 1, full) if spec.diag == "unit" else full


def _make_trsm(spec, rng, batch):
    n, eye = spec.order, np.eye(spec.order, dtype=bool)
    a = mx.gaussian(rng, (batch, n, n), spec.dtype)
    a = np.where(eye, np.nan if spec.diag == "unit" else a + 4, a / n).astype(spec.dtype)
    b = mx.gaussian(rng, (batch, spec.m, spec.n), spec.dtype)
    return [mx.with_nan_outside(a, spec.fill_mode), b]


def _verify_trsm(spec, inputs, result):
    system = mx.applied(triangular(spec, inputs[0]), spec.transpose), result.b, inputs[1]
    mx.assert_solves(*(x.swapaxes(-1, -2) if spec.is_right else x for x in system))


REFERENCES = {
    "trsm": Reference(
        _make_trsm, _verify_trsm, ((1, 1), (2, 3), (10, 1), (35, 50)), ((7, 5), (37, 41))
    ),
}
