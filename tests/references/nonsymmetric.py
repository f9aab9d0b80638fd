import numpy as np

from ..support import matrices as mx
from ..support.running import FULL
from . import Reference

THRESHOLD = 40  # LAPACK's 20, in units of half an ulp


def _assert_small(error, scale, dtype):
    """As in LAPACK, no matrix counts as smaller than the least normal number."""
    least = error.shape[-1] * np.finfo(dtype).tiny
    mx.assert_small(error, np.maximum(scale, least), dtype, THRESHOLD)


def assert_similar(a, q, t):
    """A = Q T Q' with a unitary Q."""
    n, wide = a.shape[-1], mx.wide(q)
    _assert_small(
        mx.wide(a) - wide @ mx.wide(t) @ mx.adjoint(wide), n * mx.norm(mx.wide(a)), q.dtype
    )
    _assert_small(mx.adjoint(wide) @ wide - np.eye(n), n, q.dtype)


def assert_schur_form(t, w):
    diagonal, below, above = (np.diagonal(t, k, -2, -1) for k in (0, -1, 1))
    assert not np.tril(t, -2).any() and np.array_equal(w.real, diagonal.real)
    if t.dtype.kind == "c":
        assert not below.any() and np.array_equal(w, diagonal)
        return
    is_pair = below != 0
    assert not (is_pair[..., 1:] & is_pair[..., :-1]).any()
    assert np.all((diagonal[..., 1:] == diagonal[..., :-1])[is_pair])
    assert np.all(np.sign(below[is_pair]) == -np.sign(above[is_pair]))
    parts, expected = np.sqrt(np.abs(mx.wide(below) * above)), np.zeros_like(mx.wide(diagonal))
    expected[..., :-1] += parts
    expected[..., 1:] -= parts
    np.testing.assert_allclose(w.imag, expected, 8 * mx.eps(t.dtype), np.finfo(t.dtype).tiny)


def assert_spectrum(a, w):
    """Each value is one of a nearby matrix, and together they have A's trace."""
    n, size = a.shape[-1], np.maximum(mx.norm(mx.wide(a)), np.finfo(a.dtype).tiny)
    a = (mx.wide(a) / size[..., None, None]).astype(complex)
    values = (mx.wide(w) / size[..., None]).astype(complex)
    shifted = a[..., None, :, :] - values[..., None, None] * np.eye(n)
    bound = THRESHOLD * n * mx.eps(w.dtype)
    assert np.linalg.svd(shifted, compute_uv=False)[..., -1].max() < bound
    assert np.abs(values.sum(-1) - np.trace(a, axis1=-2, axis2=-1)).max() < bound


def unpacked(v, w):
    if v.dtype.kind == "c":
        return v
    part, before, after = w.imag[..., None, :], np.roll(v, 1, -1), np.roll(v, -1, -1)
    return np.where(part > 0, v + 1j * after, np.where(part < 0, before - 1j * v, v))


def assert_eigenvectors(a, w, v):
    """`v` is complex."""
    n, a, wide, eps = a.shape[-1], mx.wide(a), mx.wide(v), mx.eps(v.dtype)
    residual = a @ wide - wide * mx.wide(w)[..., None, :]
    _assert_small(residual, np.sqrt(n) * mx.norm(a) * mx.norm(wide), v.dtype)
    assert np.all(np.abs(np.linalg.norm(wide, axis=-2) - 1) < THRESHOLD * eps)
    largest_real = np.where(v.imag == 0, v.real, 0).max(axis=-2)
    assert np.all(largest_real >= np.abs(v).max(axis=-2) * (1 - 8 * eps))


def _make_square(spec, rng, batch):
    return [mx.gaussian(rng, (batch, spec.m, spec.m), spec.dtype)]


def _q_of(reflectors, tau):
    n, reflectors = reflectors.shape[-1], mx.wide(reflectors)
    q = np.broadcast_to(np.eye(n, dtype=reflectors.dtype), reflectors.shape)
    for k in range(n - 1):
        v = np.where(np.arange(n) > k + 1, reflectors[..., k], np.arange(n) == k + 1)[..., None]
        q = q - tau[..., k, None, None] * (q @ v) @ mx.adjoint(v)
    return q.astype(tau.dtype)


def verify_gehrd(spec, inputs, result):
    assert not np.diagonal(result.a, -1, -2, -1).imag.any()
    assert_similar(inputs[0], _q_of(result.a, result.tau), np.triu(result.a, -1))


def _make_reflectors(spec, rng, batch):
    a = _make_square(spec, rng, batch)[0]
    tau = 2 / (1 + (np.abs(np.tril(a, -2)) ** 2).sum(axis=-2))
    return [a, tau[:, :-1].astype(spec.dtype)]


def _verify_unghr(spec, inputs, result):
    _assert_small(result.a - _q_of(*inputs), spec.m, spec.dtype)


def _nan_below(a, depth):
    return np.where(np.tri(a.shape[-1], k=-depth - 1, dtype=bool), np.nan, a).astype(a.dtype)


def _make_hessenberg(spec, rng, batch):
    h = _nan_below(_make_square(spec, rng, batch)[0], 1)
    z = np.stack([mx.orthonormal(rng, spec.m, spec.m, spec.dtype) for _ in range(batch)])
    return [h, z.astype(spec.dtype)] if spec.job == "multiply_vectors" else [h]


def _assert_schur(spec, a, t, w, z, info):
    assert not info.any() and (z is not None) == spec.has_vectors
    assert_schur_form(t, w)
    if z is not None:
        return assert_similar(a, z, t)
    assert_spectrum(a, w)
    before, after = (np.linalg.norm(mx.wide(x), axis=(-2, -1)) for x in (a, t))
    np.testing.assert_allclose(after, before, THRESHOLD * spec.m * mx.eps(a.dtype))


def _verify_hseqr(spec, inputs, result):
    h = np.triu(inputs[0], -1)
    if spec.job == "multiply_vectors":
        h = inputs[1] @ mx.wide(h) @ mx.adjoint(inputs[1])
    _assert_schur(spec, h, *result)


def verify_gees(spec, inputs, result):
    _assert_schur(spec, inputs[0], *result)


def verify_geev(spec, inputs, result):
    a, w = inputs[0], result.w
    assert not result.info.any()
    assert [v is None for v in (result.vl, result.vr)] == [
        job == "no_vectors" for job in (spec.jobu, spec.jobvt)
    ]
    assert_spectrum(a, w)
    if not spec.is_complex:
        assert np.array_equal(w[w.imag < 0], np.roll(w, 1, -1)[w.imag < 0].conj())
    if result.vr is not None:
        assert_eigenvectors(a, w, unpacked(result.vr, w))
    if result.vl is not None:
        assert_eigenvectors(mx.adjoint(a), w.conj(), unpacked(result.vl, w))


def schur_forms(rng, batch, n, dtype):
    """Real ones have blocks of order 2 in random places."""
    t = np.triu(mx.gaussian(rng, (batch, n, n), dtype)) / n**0.5 + 3 * np.eye(n, dtype=dtype)
    if np.dtype(dtype).kind == "c":
        return _nan_below(t, 0)
    for matrix in t:
        for k in range(1, n):
            if rng.random() < 0.6 and (k == 1 or not matrix[k - 1, k - 2]):
                matrix[k, k], matrix[k, k - 1] = matrix[k - 1, k - 1], -3 * matrix[k - 1, k]
    return _nan_below(t, 1)


def _make_sylvester(spec, rng, batch):
    forms = [schur_forms(rng, batch, n, spec.dtype) for n in (spec.m, spec.n)]
    return [*forms, mx.gaussian(rng, (batch, spec.m, spec.n), spec.dtype)]


def verify_trsyl(spec, inputs, result, isgn=1):
    a, b, c = (mx.wide(np.nan_to_num(x)) for x in inputs)
    a, b, x = mx.applied(a, spec.transpose), mx.applied(b, spec.transpose_b), mx.wide(result.c)
    assert not result.info.any()
    residual = a @ x + isgn * x @ b - result.scale[..., None, None] * c
    _assert_small(residual, (mx.norm(a) + mx.norm(b)) * mx.norm(x), spec.dtype)


_SIZES, _SCHEDULE_SIZES = ((1,), (2,), (11,)), ((4,), (34,)) if FULL else ((4,),)
_THINNING = 7
_REFLECTORS = Reference(_make_reflectors, _verify_unghr, _SIZES, ((11,),))

REFERENCES = {
    "gehrd": Reference(_make_square, verify_gehrd, _SIZES, _SCHEDULE_SIZES, _THINNING),
    "unghr": _REFLECTORS,
    "orghr": _REFLECTORS,
    "hseqr": Reference(_make_hessenberg, _verify_hseqr, _SIZES, _SCHEDULE_SIZES, _THINNING),
    "gees": Reference(_make_square, verify_gees, _SIZES, _SCHEDULE_SIZES, _THINNING),
    "geev": Reference(_make_square, verify_geev, _SIZES, _SCHEDULE_SIZES, _THINNING),
    "trsyl": Reference(_make_sylvester, verify_trsyl, ((1, 2), (7, 10)), ((35, 34),), _THINNING),
}
