import numpy as np

from ..support import lapack
from ..support import matrices as mx
from . import Reference
from .cholesky import definite, hermitian, lower

THRESHOLD = 2 * 60  # LAPACK's, whose unit here is twice the unit roundoff


def dense(d, e):
    """The symmetric tridiagonal matrices, in wider precision."""
    n = d.shape[-1]
    t, i = np.zeros((*d.shape, n), mx.wide(d).dtype), np.arange(n)
    t[..., i, i] = d
    t[..., i[1:], i[:-1]] = t[..., i[:-1], i[1:]] = e
    return t


def assert_values(a, w):
    """Against NumPy's, at a scale where it is safe."""
    size = np.abs(a).max(axis=(-2, -1), keepdims=True)
    size[size == 0] = 1
    expected = (
        np.linalg.eigvalsh((a / size).astype(complex if a.dtype.kind == "c" else float))
        * size[..., 0]
    )
    assert np.all(w[..., 1:] >= w[..., :-1])
    error = (w - expected)[..., None, :]
    mx.assert_small(error, np.abs(expected).max(axis=-1), w.dtype, THRESHOLD)


def assert_similar(a, q, t):
    """A = Q T Q' for a unitary Q."""
    n, wide = a.shape[-1], mx.wide(q)
    mx.assert_small(wide @ t @ mx.adjoint(wide) - a, n * mx.norm(a), q.dtype, THRESHOLD)
    mx.assert_small(mx.adjoint(wide) @ wide - np.eye(n), n, q.dtype, THRESHOLD)


def assert_decomposes(a, w, vectors):
    assert_values(a, w)
    if vectors is not None:
        assert_similar(a, vectors, dense(w, 0))


def _assert_other_triangle_kept(spec, given, result):
    unused = ~mx.triangle_mask(given.shape, spec.fill_mode)
    assert mx.same_bits(result[..., unused], given[..., unused])


def _make_hermitian(spec, rng, batch):
    a = mx.gaussian(rng, (batch, spec.order, spec.order), spec.dtype)
    return [mx.with_nan_outside(a + mx.adjoint(a), spec.fill_mode)]


def lapack_hetrd(a, fill):
    """(a, d, e, tau) for each matrix."""
    n, real = a.shape[-1], a.real.dtype
    results = []
    for one in map(lapack.fortran, a):
        d, e, tau = np.zeros(n, real), np.zeros(n - 1, real), np.zeros(n - 1, a.dtype)
        name = "hetd2" if a.dtype.kind == "c" else "sytd2"
        lapack.call(name, a.dtype, fill[0].upper(), n, one, n, d, e, tau, np.zeros((), np.int32))
        results.append((one, d, e, tau))
    return [np.stack(parts) for parts in zip(*results, strict=True)]


def product_of_reflectors(a, tau, fill):
    """The Q that hetrd's result stands for, or that of as many reflectors as tau has."""
    if fill == "upper":
        return product_of_reflectors(a[:, ::-1, ::-1], tau[:, ::-1], "lower")[:, ::-1, ::-1]
    v = np.tril(mx.wide(a), -2) + np.eye(a.shape[-1], k=-1)
    q = np.zeros_like(v) + np.eye(a.shape[-1])
    for k in range(tau.shape[-1]):
        q -= tau[:, k, None, None] * (q @ v[..., k, None]) * v[:, None, :, k].conj()
    return q


def _verify_hetrd(spec, inputs, result):
    t, fill = dense(result.d, result.e), spec.fill_mode
    q = product_of_reflectors(result.a, result.tau, fill).astype(spec.dtype)
    assert_similar(hermitian(inputs[0], fill), q, t)
    assert np.array_equal(np.triu(lower(result.a, fill), -1), np.tril(t))
    _assert_other_triangle_kept(spec, inputs[0], result.a)


def _verify_latrd(spec, inputs, result):
    """The panel and the updated rest must make up Q' A Q."""
    _assert_other_triangle_kept(spec, inputs[0], result.a)
    flip = np.s_[:: -1 if spec.is_upper else 1]
    given, a, w = (x[:, flip, flip] for x in (inputs[0], result.a, result.w))
    e, tau, k = result.e[:, flip], result.tau[:, flip], spec.k
    v, w, original = np.tril(mx.wide(a), -1)[..., :k], mx.wide(w), hermitian(given, "lower")
    reduced = dense(np.diagonal(a, axis1=1, axis2=2).real, e).astype(v.dtype)
    reduced[:, k:, k:] = (hermitian(a, "lower") - v @ mx.adjoint(w) - w @ mx.adjoint(v))[:, k:, k:]
    q = product_of_reflectors(a, tau[:, :k], "lower").astype(spec.dtype)
    assert_similar(original, q, reduced)
    assert np.all(np.diagonal(v, -1, 1, 2) == 1) and not np.triu(w).any()
    assert mx.same_bits(a[:, k:, k:], given[:, k:, k:])


def _make_ungtr(spec, rng, batch):
    a, _, _, tau = lapack_hetrd(*_make_hermitian(spec, rng, batch), spec.fill_mode)
    a[:, np.abs(np.subtract.outer(*[np.arange(spec.order)] * 2)) <= 1] = np.nan
    return [a, tau]


def _verify_ungtr(spec, inputs, result):
    mx.assert_small(result.a - product_of_reflectors(*inputs, spec.fill_mode), spec.m, spec.dtype)


def _make_unmtr(spec, rng, batch):
    return [*_make_ungtr(spec, rng, batch), mx.gaussian(rng, (batch, spec.m, spec.n), spec.dtype)]


def _verify_unmtr(spec, inputs, result):
    a, tau, c = inputs
    q = mx.applied(product_of_reflectors(a, tau, spec.fill_mode), spec.transpose)
    expected = c @ q if spec.is_right else q @ c
    mx.assert_small(result.c - expected, spec.order * mx.norm(c), spec.dtype)


def _make_tridiagonal(spec, rng, batch):
    band = [mx.gaussian(rng, (batch, n), spec.real_dtype) for n in (spec.m, spec.m - 1)]
    if spec.job != "multiply_vectors":
        return band
    q = np.stack([mx.orthonormal(rng, spec.m, spec.m, spec.dtype) for _ in range(batch)])
    return [*band, q.astype(spec.dtype)]


def _verify_tridiagonal(spec, inputs, result):
    t = dense(*inputs[:2])
    assert not result.info.any() and not result.e.any()
    if spec.job == "multiply_vectors":
        t = inputs[2] @ t @ mx.adjoint(inputs[2])
    assert_decomposes(t, result.d, result[2] if spec.has_vectors else None)


def _verify_heev(spec, inputs, result):
    assert not result.info.any()
    a = hermitian(inputs[0], spec.fill_mode)
    assert_decomposes(a, result.w, result.a if spec.has_vectors else None)
    if not spec.has_vectors:
        _assert_other_triangle_kept(spec, inputs[0], result.a)


def _make_hegv(spec, rng, batch):
    b = mx.with_nan_outside(definite(rng, batch, spec.m, spec.dtype), spec.fill_mode)
    return [*_make_hermitian(spec, rng, batch), b]


def _make_hegst(spec, rng, batch):
    factor = np.linalg.cholesky(definite(rng, batch, spec.m, spec.dtype), upper=spec.is_upper)
    return [*_make_hermitian(spec, rng, batch), mx.with_nan_outside(factor, spec.fill_mode)]


def _standard_form(spec, a, factor):
    a, factor = hermitian(a, spec.fill_mode), lower(factor, spec.fill_mode)
    if spec.eig_type != 1:
        return mx.adjoint(factor) @ a @ factor
    inverse = np.linalg.inv(factor.astype(np.complex128))
    return inverse @ a @ mx.adjoint(inverse)


def _verify_hegst(spec, inputs, result):
    expected = _standard_form(spec, *inputs)
    error = hermitian(result.a, spec.fill_mode) - expected
    mx.assert_small(error, spec.m * mx.norm(expected), spec.dtype)
    _assert_other_triangle_kept(spec, inputs[0], result.a)


def _verify_hegv(spec, inputs, result):
    a, b = (hermitian(x, spec.fill_mode) for x in inputs)
    factor, n = lower(result.b, spec.fill_mode), spec.m
    assert not result.info.any()
    mx.assert_small(factor @ mx.adjoint(factor) - b, n * mx.norm(b), spec.dtype)
    _assert_other_triangle_kept(spec, inputs[1], result.b)
    assert_values(_standard_form(spec, inputs[0], result.b), result.w)
    if not spec.has_vectors:
        return _assert_other_triangle_kept(spec, inputs[0], result.a)
    v = mx.wide(result.a)
    scaled = v * result.w[:, None]
    left, right = [(a @ v, b @ scaled), (a @ b @ v, scaled), (b @ a @ v, scaled)][spec.eig_type - 1]
    mx.assert_small(left - right, n * mx.norm(right), spec.dtype, THRESHOLD)
    metric = np.linalg.inv(b.astype(np.complex128)) if spec.eig_type == 3 else b
    mx.assert_small(mx.adjoint(v) @ metric @ v - np.eye(n), n, spec.dtype, THRESHOLD)


_ORDERS = ((1,), (2,), (5,), (35,))
_HETRD = Reference(_make_hermitian, _verify_hetrd, _ORDERS, ((4,), (19,)))
_UNGTR = Reference(_make_ungtr, _verify_ungtr, _ORDERS, ((7,), (37,)))
_UNMTR = Reference(_make_unmtr, _verify_unmtr, ((1, 1), (2, 5), (35, 9)), ((9, 6),))
_QL = Reference(_make_tridiagonal, _verify_tridiagonal, _ORDERS, ((37,),))

REFERENCES = {
    **dict.fromkeys(("hetrd", "sytrd"), _HETRD),
    **dict.fromkeys(("ungtr", "orgtr"), _UNGTR),
    **dict.fromkeys(("unmtr", "ormtr"), _UNMTR),
    **dict.fromkeys(("sterf", "steqr"), _QL),
    "latrd": Reference(
        _make_hermitian, _verify_latrd, ((1, 1, 1), (5, 5, 5), (35, 35, 8)), ((37, 37, 3),)
    ),
    "htev": Reference(_make_tridiagonal, _verify_tridiagonal, _ORDERS, ((37,),)),
    "heev": Reference(_make_hermitian, _verify_heev, _ORDERS, ((6,), (37,))),
    "hegst": Reference(_make_hegst, _verify_hegst, _ORDERS, ((19,),)),
    "hegv": Reference(_make_hegv, _verify_hegv, ((1,), (4,), (35,)), ((5,),)),
}
