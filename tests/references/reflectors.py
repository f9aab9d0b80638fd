"""Single and block reflectors, entry by entry against SciPy's LAPACK."""

import numpy as np

from ..support import lapack
from ..support import matrices as mx
from . import Reference
from .unitary import assert_near, lapack_product, reflectors


def _make_larfg(spec, rng, batch):
    return [mx.gaussian(rng, shape, spec.dtype) for shape in ((batch,), (batch, spec.m - 1))]


def _verify_larfg(spec, inputs, result):
    alpha, x, tau = inputs[0].copy(), inputs[1].copy(), np.empty_like(inputs[0])
    for i in range(len(x)):
        lapack.call("larfg", spec.dtype, spec.m, alpha[i, ...], x[i], 1, tau[i, ...])
    assert not result.alpha.imag.any()
    for found, expected in zip(result, (alpha, x, tau), strict=True):
        assert_near(found, expected, 1)


def _make_larf(spec, rng, batch):
    x, tau, a = (mx.gaussian(rng, (batch, *a.shape), spec.dtype) for a in spec.arguments)
    return [x / spec.order**0.5, tau, a]


def _verify_larf(spec, inputs, result):
    def expected(x, tau, a):
        a, work = lapack.fortran(a), np.empty(spec.m + spec.n, spec.dtype)
        lapack.call("larf", spec.dtype, spec.side[0], spec.m, spec.n, x, 1, tau, a, spec.m, work)
        return a

    assert_near(result.a, list(map(expected, *inputs)), spec.order)


def _triangle(spec, v, tau):
    v, t = lapack.fortran(np.nan_to_num(v)), np.zeros((spec.k, spec.k), spec.dtype, order="F")
    options = spec.direct[0], spec.storev[0]
    lapack.call("larft", spec.dtype, *options, spec.order, spec.k, v, len(v), tau, t, spec.k)
    return t


def _fill(spec):
    return "lower" if spec.direct == "backward" else "upper"


def _make_larft(spec, rng, batch):
    return reflectors(
        rng, batch, spec.order, spec.k, spec.dtype, spec.is_row_wise, spec.direct == "backward"
    )


def _verify_larft(spec, inputs, result):
    assert not result.t[:, ~mx.triangle_mask(result.t.shape, _fill(spec))].any()
    assert_near(result.t, [_triangle(spec, *one) for one in zip(*inputs, strict=True)], spec.m)


def _make_larfb(spec, rng, batch):
    """T is not that of V's reflectors, so that all of its triangle must be used."""
    v, _ = _make_larft(spec, rng, batch)
    t, a = (mx.gaussian(rng, (batch, *a.shape), spec.dtype) for a in spec.arguments[1:])
    return [v, mx.with_nan_outside(t, _fill(spec)), a]


def _verify_larfb(spec, inputs, result):
    def expected(v, t, a):
        v, t = (lapack.fortran(np.nan_to_num(x)) for x in (v, t))
        work = np.empty((spec.m + spec.n, spec.k), spec.dtype, order="F")
        middle = spec.direct[0], spec.storev[0], spec.m, spec.n, spec.k, v, len(v), t, spec.k

        def multiply(side, trans, c):
            lapack.call("larfb", spec.dtype, side, trans, *middle, c, spec.m, work, len(work))

        return lapack_product(spec, a, multiply)

    assert_near(result.a, list(map(expected, *inputs)), spec.order)


REFERENCES = {
    "larfg": Reference(_make_larfg, _verify_larfg, ((1,), (2,), (70,)), ((300,),)),
    "larf": Reference(_make_larf, _verify_larf, ((1, 1), (5, 3), (35, 50)), ((37, 41),)),
    "larft": Reference(
        _make_larft, _verify_larft, ((1, 1, 1), (5, 5, 5), (50, 50, 3)), ((45, 45, 37),)
    ),
    "larfb": Reference(
        _make_larfb, _verify_larfb, ((1, 1, 1), (5, 3, 3), (35, 70, 9)), ((67, 70, 19),)
    ),
}
