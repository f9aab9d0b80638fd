"""Conjugation, interchanges and rotations, entry by entry against SciPy's LAPACK."""

import numpy as np

from ..support import lapack
from ..support import matrices as mx
from . import Reference
from .unitary import assert_near


def _make_lacgv(spec, rng, batch):
    return [mx.gaussian(rng, (batch, spec.m), spec.dtype)]


def _verify_lacgv(spec, inputs, result):
    assert mx.same_bits(result.x, inputs[0].conj())


def interchanged(a, ipiv, k1, k2, incx):
    results = [lapack.fortran(problem) for problem in a]
    for one, pivots in zip(results, ipiv, strict=True):
        lapack.call("laswp", a.dtype, one.shape[1], one, len(one), k1, k2, pivots.copy(), incx)
    return np.array(results)


def _make_laswp(spec, rng, batch):
    a = mx.gaussian(rng, (batch, spec.m, spec.n), spec.dtype)
    return [a, rng.integers(1, spec.m + 1, (batch, spec.m), np.int32)]


def _verify_laswp(spec, inputs, result):
    assert mx.same_bits(result.a, interchanged(*inputs, 1, spec.m, 1))


def _make_lasr(spec, rng, batch):
    angles = rng.uniform(-np.pi, np.pi, (batch, spec.order - 1)).astype(spec.real_dtype)
    return [np.cos(angles), np.sin(angles), mx.gaussian(rng, (batch, spec.m, spec.n), spec.dtype)]


def _verify_lasr(spec, inputs, result):
    def expected(c, s, a):
        a, options = lapack.fortran(a), (spec.side[0], spec.pivot[0], spec.direct[0])
        lapack.call("lasr", spec.dtype, *options, spec.m, spec.n, c, s, a, spec.m)
        return a

    assert_near(result.a, list(map(expected, *inputs)), spec.order)


_SHAPES = ((1, 1), (5, 3), (35, 50))

REFERENCES = {
    "lacgv": Reference(_make_lacgv, _verify_lacgv, ((1,), (70,)), ((300,),)),
    "laswp": Reference(_make_laswp, _verify_laswp, _SHAPES, ((37, 41),)),
    "lasr": Reference(_make_lasr, _verify_lasr, _SHAPES, ((37, 41),)),
}
