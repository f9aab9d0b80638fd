import numpy as np

from ..support import lapack
from ..support import matrices as mx
from . import Reference


def symmetric(rng, batch, n, dtype):
    g = mx.gaussian(rng, (batch, n, n), dtype)
    return g + g.swapaxes(-1, -2)


def completed(a, fill):
    """The symmetric matrix that a triangle stands for."""
    half = mx.wide(mx.triangle(a, fill))
    return np.where(mx.triangle_mask(a.shape, fill), half, half.swapaxes(-1, -2))


def lapack_sytrf(a, fill):
    """The factors, pivots and info of each matrix."""

    def factor(matrix):
        n, factors, info = len(matrix), lapack.fortran(matrix), np.zeros((), np.int32)
        ipiv, work = np.zeros(n, np.int32), np.empty(n, a.dtype)
        lapack.call("sytrf", a.dtype, fill[0], n, factors, n, ipiv, work, n, info)
        return factors, ipiv, info

    return tuple(map(np.array, zip(*map(factor, a), strict=True)))


def _rebuilt_lower(factors, ipiv):
    steps, k = [], 0
    while k < len(ipiv) and ipiv[k]:
        end = k + 1 + (ipiv[k] < 0)
        assert ipiv[end - 1] == ipiv[k] and end <= abs(ipiv[k]) <= len(ipiv)
        steps.append((k, end))
        k = end
    a = completed(factors, "lower")
    for k, end in reversed(steps):
        multipliers, exchanged = a[end:, k:end].copy(), [end - 1, abs(ipiv[k]) - 1]
        a[end:, k:end] = multipliers @ a[k:end, k:end]
        a[k:end, end:] = a[end:, k:end].T
        a[end:, end:] += a[end:, k:end] @ multipliers.T
        a[exchanged] = a[exchanged[::-1]]
        a[:, exchanged] = a[:, exchanged[::-1]]
        # The columns before k are not of this step's matrix, so the interchange is not theirs.
        a[exchanged, :k] = a[exchanged[::-1], :k]
    return a


def rebuilt(factors, ipiv, fill):
    """L D L^T or U D U^T. Where ipiv is 0, the factors hold what is left to factor."""
    if fill == "upper":
        mirrored = np.sign(ipiv) * (ipiv.shape[-1] + 1) - ipiv
        return rebuilt(factors[:, ::-1, ::-1], mirrored[:, ::-1], "lower")[:, ::-1, ::-1]
    return np.array(list(map(_rebuilt_lower, factors, ipiv)))


def assert_factors(a, factors, ipiv, fill):
    whole, unused = completed(a, fill), ~mx.triangle_mask(a.shape, fill)
    assert mx.same_bits(factors[..., unused], a[..., unused])
    mx.assert_small(rebuilt(factors, ipiv, fill) - whole, a.shape[-1] * mx.norm(whole), a.dtype)


def _make_sytrf(spec, rng, batch):
    return [mx.with_nan_outside(symmetric(rng, batch, spec.m, spec.dtype), spec.fill_mode)]


def _make_sysv(spec, rng, batch):
    return [*_make_sytrf(spec, rng, batch), mx.gaussian(rng, (batch, spec.m, spec.k), spec.dtype)]


def _make_sytrs(spec, rng, batch):
    a, b = _make_sysv(spec, rng, batch)
    return [*map(np.ascontiguousarray, lapack_sytrf(a, spec.fill_mode)[:2]), b]


def _verify_sytrf(spec, inputs, result):
    assert not result.info.any() and result.ipiv.all()
    assert_factors(inputs[0], result.a, result.ipiv, spec.fill_mode)


def _verify_lasyf(spec, inputs, result):
    n, nb = spec.m, spec.k
    is_set = (np.arange(n) < result.kb[:, None])[:, :: -1 if spec.is_upper else 1]
    assert not result.info.any()
    assert set(result.kb) <= ({nb - 1, nb} if nb < n else {n})
    # The others are cleared by a batched call, and left alone by `execute`.
    assert result.ipiv[is_set].all() and len(set(result.ipiv[~is_set])) <= 1
    assert_factors(inputs[0], result.a, result.ipiv * is_set, spec.fill_mode)


def _verify_sysv(spec, inputs, result):
    _verify_sytrf(spec, inputs, result)
    mx.assert_solves(completed(inputs[0], spec.fill_mode), result.b, inputs[1])


def _verify_sytrs(spec, inputs, result):
    mx.assert_solves(rebuilt(*inputs[:2], spec.fill_mode), result.b, inputs[2])


_SOLVES = ((1, 1, 1), (10, 10, 15), (50, 50, 2))

REFERENCES = {
    "sytrf": Reference(_make_sytrf, _verify_sytrf, ((2,), (50,)), ((37,),)),
    "lasyf": Reference(_make_sytrf, _verify_lasyf, ((5, 5, 2), (50, 50, 20)), ((37, 37, 33),)),
    "sytrs": Reference(_make_sytrs, _verify_sytrs, _SOLVES[1:], ((19, 19, 5),)),
    "sysv": Reference(_make_sysv, _verify_sysv, _SOLVES, ((37, 37, 1),)),
}
