import numpy as np
import scipy.linalg

from ..support import matrices as mx
from . import Reference


def in_band(n, kl, ku):
    """The rows and columns of a band's elements."""
    return np.nonzero(np.tri(n, k=ku, dtype=bool) & ~np.tri(n, k=-kl - 1, dtype=bool))


def stored(a, kl, ku, room=0):
    """LAPACK's storage under `room` more rows, with NaN wherever no element lies."""
    i, j = in_band(n := a.shape[-1], kl, ku)
    ab = np.full((*a.shape[:-2], room + kl + ku + 1, n), np.nan, a.dtype)
    ab[..., room + ku + i - j, j] = a[..., i, j]
    return ab


def dense(ab, kl, ku):
    """From the last kl + ku + 1 rows."""
    i, j = in_band(n := ab.shape[-1], kl, ku)
    a = np.zeros((*ab.shape[:-2], n, n), ab.dtype)
    a[..., i, j] = ab[..., i - j - kl - 1, j]
    return a


def general(rng, batch, n, kl, ku, dtype):
    """It needs pivots, unless it is triangular and would then be nearly singular."""
    a = np.triu(np.tril(mx.gaussian(rng, (batch, n, n), dtype), ku), -kl)
    return a + np.eye(n, dtype=dtype) * (1 if kl and ku else 4 + kl + ku)


def definite(rng, batch, n, kl, dtype):
    half = general(rng, batch, n, kl, 0, dtype)
    a = half @ mx.adjoint(half)
    return (a + mx.adjoint(a)) / 2


def _sides(spec, rng, batch):
    return [mx.gaussian(rng, (batch, spec.m, spec.k), spec.dtype)] * spec.routine.uses_k


def _make_general(spec, rng, batch, has_room=True):
    a = general(rng, batch, spec.m, spec.kl, spec.ku, spec.dtype)
    return [stored(a, spec.kl, spec.ku, spec.kl * has_room), *_sides(spec, rng, batch)]


def _make_gbtrs(spec, rng, batch):
    ab, b = _make_general(spec, rng, batch)
    gbtrf = scipy.linalg.get_lapack_funcs("gbtrf", (ab,))
    factors, pivots, _ = zip(*(gbtrf(one, spec.kl, spec.ku) for one in ab), strict=True)
    return [np.ascontiguousarray(factors), np.int32(pivots) + 1, b]


def _rebuilt(spec, ab, ipiv):
    """Undoes the elimination's steps on U."""
    factors = mx.wide(dense(ab, spec.kl, spec.kl + spec.ku))
    a, problems = np.triu(factors), np.arange(len(ab))
    for j in reversed(range(spec.m)):
        a[:, j + 1 :] += factors[:, j + 1 :, j, None] * a[:, None, j]
        partner = ipiv[:, j] - 1
        a[problems, j], a[problems, partner] = a[problems, partner], a[problems, j]
    return a


def _verify_solution(spec, inputs, result):
    assert not result.info.any()
    mx.assert_solves(mx.wide(dense(inputs[0], spec.kl, spec.ku)), result.b, inputs[1])


def _verify_general(spec, inputs, result):
    a, reach = mx.wide(dense(inputs[0], spec.kl, spec.ku)), spec.kl + spec.ku
    corners = np.isnan(stored(a[0], spec.kl, reach))
    multipliers = np.tril(dense(result.ab, spec.kl, reach), -1)
    assert not result.info.any()
    assert mx.same_bits(result.ab[:, corners], inputs[0][:, corners])
    assert np.abs(multipliers).max() <= (1.415 if spec.is_complex else 1.001)
    mx.assert_small(_rebuilt(spec, result.ab, result.ipiv) - a, mx.norm(a), spec.dtype)
    if spec.routine.uses_k:
        _verify_solution(spec, inputs, result)


def _verify_gbtrs(spec, inputs, result):
    mx.assert_solves(mx.applied(_rebuilt(spec, *inputs[:2]), spec.transpose), result.b, inputs[2])


def _half(spec):
    return (0, spec.kl) if spec.is_upper else (spec.kl, 0)


def _lower(spec, ab):
    half = mx.wide(dense(ab, *_half(spec)))
    return mx.adjoint(half) if spec.is_upper else half


def _make_definite(spec, rng, batch):
    a = definite(rng, batch, spec.m, spec.kl, spec.dtype)
    return [stored(a, *_half(spec)), *_sides(spec, rng, batch)]


def _make_pbtrs(spec, rng, batch):
    a = definite(rng, batch, spec.m, spec.kl, spec.dtype)
    factor = np.linalg.cholesky(a, upper=spec.is_upper)
    return [stored(factor, *_half(spec)), *_sides(spec, rng, batch)]


def _verify_definite(spec, inputs, result):
    half, factor, corner = _lower(spec, inputs[0]), _lower(spec, result.ab), np.isnan(inputs[0])
    a, diagonal = half + mx.adjoint(np.tril(half, -1)), np.diagonal(factor, axis1=-2, axis2=-1)
    assert not result.info.any()
    assert np.all(diagonal.real > 0) and not diagonal.imag.any()
    assert mx.same_bits(result.ab[corner], inputs[0][corner])
    mx.assert_small(factor @ mx.adjoint(factor) - a, mx.norm(a), spec.dtype)
    if spec.routine.uses_k:
        _verify_definite_solution(spec, inputs, result)


def _verify_definite_solution(spec, inputs, result):
    half = _lower(spec, inputs[0])
    assert not result.info.any()
    mx.assert_solves(half + mx.adjoint(np.tril(half, -1)), result.b, inputs[1])


def _verify_pbtrs(spec, inputs, result):
    factor = _lower(spec, inputs[0])
    mx.assert_solves(factor @ mx.adjoint(factor), result.b, inputs[1])


def _make_no_factors(spec, rng, batch):
    return _make_general(spec, rng, batch, has_room=False)


_THINNING = 7
_FACTORS = ((1,), (2,), (10,), (75,)), ((37,),), _THINNING
_SOLVES = ((1, 1, 1), (2, 2, 3), (10, 10, 7), (75, 75, 1)), ((37, 37, 2),), _THINNING

REFERENCES = {
    "gbtrf": Reference(_make_general, _verify_general, *_FACTORS),
    "gbtrs": Reference(_make_gbtrs, _verify_gbtrs, *_SOLVES),
    "gbsv": Reference(_make_general, _verify_general, *_SOLVES),
    "gbsv_no_factors": Reference(_make_no_factors, _verify_solution, *_SOLVES),
    "pbtrf": Reference(_make_definite, _verify_definite, *_FACTORS),
    "pbtrs": Reference(_make_pbtrs, _verify_pbtrs, *_SOLVES),
    "pbsv": Reference(_make_definite, _verify_definite, *_SOLVES),
    "pbsv_no_factors": Reference(_make_definite, _verify_definite_solution, *_SOLVES),
}
