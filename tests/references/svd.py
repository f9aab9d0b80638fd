"""The SVD by LAPACK's ratios, and the reduction to bidiagonal form entry by entry."""

import numpy as np

from ..support import lapack
from ..support import matrices as mx
from . import Reference
from .unitary import assert_near, lapack_product, with_workspace

THRESHOLD = 50  # of the SVD tests, whose unit is 2 eps


def assert_small(error, scale, dtype):
    mx.assert_small(error, 2 * np.asarray(scale), dtype, THRESHOLD)


def assert_orthonormal(q):
    assert_small(mx.adjoint(mx.wide(q)) @ mx.wide(q) - np.eye(q.shape[-1]), q.shape[-2], q.dtype)


def assert_svd(a, s, u=None, vt=None):
    """Either factor may be missing, or have more vectors than there are values."""
    order, count = max(a.shape[-2:]), s.shape[-1]
    assert np.all(np.diff(s) <= 0) and not np.signbit(s).any()
    # Scaled, because the oracle works in double precision only.
    size = np.maximum(np.abs(mx.wide(a)).max(axis=(1, 2), keepdims=True), np.finfo(s.dtype).tiny)
    a, values = mx.wide(a) / size, mx.wide(s)[:, None, :] / size
    expected = np.linalg.svd(a.astype(complex), compute_uv=False)[:, None, :]
    assert_small(values - expected, count**0.5 * expected[:, 0, 0], s.dtype)
    sides = [(a, u), (mx.adjoint(a), vt if vt is None else mx.adjoint(vt))]
    for matrix, q in sides:
        if q is not None:
            assert_orthonormal(q)
            images = mx.adjoint(matrix) @ q[..., :count]
            squares = mx.adjoint(images) @ images - values**2 * np.eye(count)
            assert_small(squares, order * mx.norm(a) ** 2, s.dtype)
    if u is not None and vt is not None:
        assert_small((u[..., :count] * values) @ vt[:, :count] - a, order * mx.norm(a), s.dtype)


def assert_gesvd(spec, a, result):
    assert not result.info.any()
    count = min(spec.m, spec.n)
    u = result.a[:, :, :count] if spec.jobu == "overwrite_vectors" else result.u
    vt = result.a[:, :count] if spec.jobvt == "overwrite_vectors" else result.vt
    assert [u is None, vt is None] == [job == "no_vectors" for job in (spec.jobu, spec.jobvt)]
    assert_svd(a, result.s, u, vt)


def bidiagonal(d, e, lower=False):
    return np.stack(
        [np.diag(x) + np.diag(y, -1 if lower else 1) for x, y in zip(d, e, strict=True)]
    )


def _make_dense(spec, rng, batch):
    return [mx.gaussian(rng, (batch, spec.m, spec.n), spec.dtype)]


def _make_bidiagonal(spec, rng, batch):
    read = (argument for argument in spec.arguments if argument.is_read)
    return [mx.gaussian(rng, (batch, *argument.shape), argument.dtype) for argument in read]


def _assert_updated(b, s, left, right):
    """Each side lists pairs (Z, Z Q) or (Z, Z P), which fix Q and P only in part."""
    b, dtype, order = mx.wide(b), s.dtype, s.shape[-1]
    values = mx.wide(s)[:, None, :]
    forms = [(left, left, np.eye(order), 1), (right, right, np.eye(order), 1)]
    forms += [(left, left, b @ mx.adjoint(b), values**2), (left, right, b, values)]
    forms += [(right, right, mx.adjoint(b) @ b, values**2)]
    for firsts, seconds, middle, weights in forms:
        for x, new_x in firsts:
            for y, new_y in seconds:
                error = (mx.wide(new_x) * weights) @ mx.adjoint(new_y) - x @ middle @ mx.adjoint(y)
                scale = mx.norm(x) * mx.norm(middle) * mx.norm(mx.adjoint(y))
                assert_small(error, order * scale, dtype)


def _verify_bdsqr(spec, inputs, result):
    d, e, *matrices = inputs
    before = dict(zip((a.name for a in spec.arguments[2:-1]), matrices, strict=True))
    assert not result.info.any() and not result.e.any()
    b = bidiagonal(d, e, lower=not spec.is_upper)
    assert_svd(b, result.d)

    def pairs(*names):
        found = ((name, before[name], getattr(result, name)) for name in names if name in before)
        return [(x, y) if name == "u" else (mx.adjoint(x), mx.adjoint(y)) for name, x, y in found]

    _assert_updated(b, result.d, pairs("u", "c"), pairs("v"))


def _verify_bdsvd(spec, inputs, result):
    d, e, *given = inputs
    assert not result.info.any()
    identity = np.broadcast_to(np.eye(spec.m), (len(d), spec.m, spec.m))
    u, vt = (given.pop(0) if j == "multiply_vectors" else identity for j in (spec.jobu, spec.jobvt))
    assert_svd(bidiagonal(d, e), result.d)
    left = [] if spec.jobu == "no_vectors" else [(u, result.u)]
    right = [] if spec.jobvt == "no_vectors" else [(mx.adjoint(vt), mx.adjoint(result.vt))]
    _assert_updated(bidiagonal(d, e), result.d, left, right)


def lapack_gebrd(a):
    a, count, real = lapack.fortran(a), min(a.shape), a.real.dtype
    d, e, tauq, taup = (np.zeros(count, dtype) for dtype in (real, real, a.dtype, a.dtype))
    with_workspace("gebrd", a.dtype, *a.shape, a, len(a), d, e, tauq, taup)
    return a, d, e[:-1], tauq, taup


def lapack_factor(vect, a, tau):
    """The thin Q or P' of one matrix, from its packed reflectors."""
    m, n = a.shape
    part = lapack.fortran(a[:, : min(m, n)] if vect == "Q" else a[: min(m, n)])
    k = n if vect == "Q" else m
    with_workspace("ungbr", a.dtype, vect, *part.shape, k, part, len(part), np.array(tau))
    return part


def assert_reduces(a, result):
    """LAPACK forms the factors, so this also shows that it reads the reflectors alike."""
    m, n = a.shape[-2:]
    b = bidiagonal(result.d, result.e, lower=m < n)
    band = bidiagonal(np.ones_like(result.d), np.ones_like(result.e), lower=m < n) > 0
    assert np.array_equal(result.a[:, : min(m, n), : min(m, n)][band], b[band])
    q = np.stack([lapack_factor("Q", *one) for one in zip(result.a, result.tauq, strict=True)])
    pt = np.stack([lapack_factor("P", *one) for one in zip(result.a, result.taup, strict=True)])
    assert_orthonormal(q)
    assert_orthonormal(mx.adjoint(pt))
    assert_small(q @ mx.wide(b) @ pt - a, max(m, n) * mx.norm(mx.wide(a)), a.dtype)


def _verify_labrd(spec, inputs, result):
    m, n, k = spec.m, spec.n, spec.k
    for matrix, *found in zip(inputs[0], *result, strict=True):
        a, (d, e) = lapack.fortran(matrix), np.zeros((2, k), spec.real_dtype)
        tauq, taup = np.zeros((2, k), spec.dtype)
        x, y = (np.zeros((rows, k), spec.dtype, "F") for rows in (m, n))
        lapack.call("labrd", spec.dtype, m, n, k, a, m, d, e, tauq, taup, x, m, y, n)
        if k == min(m, n):  # LAPACK's complex routines leave the last entry unreflected
            a[k - 1, k - 1] = d[k - 1]
        expected = a, d, e, tauq, taup, np.tril(x, -1), np.tril(y, -1)
        for own, other in zip(found, expected, strict=True):
            assert_near(own[None], other[None], 4 * max(m, n))


def _reflectors(spec, rng, batch, order, lines):
    """The reflectors of a factor, in `lines` columns or rows that are otherwise NaN."""
    offset = spec.k + spec.is_row_wise > order
    a, taus = np.full((batch, order, lines), np.nan, spec.dtype), []
    tails = np.nonzero(np.tri(order, min(order, spec.k), -1 - offset))
    for problem in a:
        shape = (spec.k, order) if spec.is_row_wise else (order, spec.k)
        packed, _, _, tauq, taup = lapack_gebrd(mx.gaussian(rng, shape, spec.dtype))
        problem[tails] = (packed.T if spec.is_row_wise else packed)[tails]
        taus.append(taup if spec.is_row_wise else tauq)
    return [np.ascontiguousarray(a.swapaxes(1, 2) if spec.is_row_wise else a), np.array(taus)]


def _vect(spec):
    return "P" if spec.is_row_wise else "Q"


def _make_forming(spec, rng, batch):
    return _reflectors(spec, rng, batch, max(spec.m, spec.n), min(spec.m, spec.n))


def _verify_forming(spec, inputs, result):
    expected = [lapack.fortran(np.nan_to_num(a)) for a in inputs[0]]
    for a, tau in zip(expected, inputs[1], strict=True):
        with_workspace("ungbr", spec.dtype, _vect(spec), spec.m, spec.n, spec.k, a, spec.m, tau)
    assert_near(result.a, expected, max(spec.m, spec.n))


def _make_applying(spec, rng, batch):
    reflectors = _reflectors(spec, rng, batch, spec.order, min(spec.order, spec.k))
    return reflectors + _make_dense(spec, rng, batch)


def _verify_applying(spec, inputs, result):
    def expected(a, tau, c):
        middle = spec.m, spec.n, spec.k, lapack.fortran(np.nan_to_num(a)), len(a), tau

        def multiply(side, trans, c):
            with_workspace("unmbr", spec.dtype, _vect(spec), side, trans, *middle, c, spec.m)

        return lapack_product(spec, c, multiply)

    assert_near(result.c, list(map(expected, *inputs)), spec.order)


_FORMING = Reference(
    _make_forming,
    _verify_forming,
    ((1, 1, 1), (9, 5, 4), (5, 9, 4), (34, 34, 34), (35, 35, 40)),
    ((7, 7, 8),),
)
_APPLYING = Reference(
    _make_applying, _verify_applying, ((1, 1, 2), (9, 5, 5), (35, 37, 36)), ((7, 6, 7),)
)
_ORDERS = ((1,), (5,), (35,)), ((4,), (35,))

REFERENCES = {
    "gebrd": Reference(
        _make_dense,
        lambda spec, inputs, result: assert_reduces(*inputs, result),
        ((1, 1), (3, 5), (37, 34)),
        ((6, 5), (19, 35)),
    ),
    "labrd": Reference(
        _make_dense, _verify_labrd, ((1, 1, 1), (3, 5, 3), (37, 34, 4)), ((7, 6, 3),)
    ),
    "ungbr": _FORMING,
    "orgbr": _FORMING,
    "unmbr": _APPLYING,
    "ormbr": _APPLYING,
    "bdsqr": Reference(_make_bidiagonal, _verify_bdsqr, *_ORDERS),
    "bdsvd": Reference(_make_bidiagonal, _verify_bdsvd, *_ORDERS),
    "gesvd": Reference(
        _make_dense,
        lambda spec, inputs, result: assert_gesvd(spec, *inputs, result),
        ((1, 1), (3, 5), (10, 10), (37, 21)),
        ((4, 3), (18, 35)),
    ),
}
