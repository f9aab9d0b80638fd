import numpy as np

from ..support import matrices as mx
from ..support.selection import selection
from . import Reference, eigen, svd
from .eigen import THRESHOLD, dense


def _eigenvalues(a):
    size = np.abs(a).max() or 1
    return np.linalg.eigvalsh((a / size).astype(float)) * size


def _singular_values(b):
    """NumPy's own come from dqds, which allows itself 100 ulp."""
    return np.abs(_eigenvalues(np.block([[0 * b, b], [b.T, 0 * b]]))[: len(b)])


def _selected(spectrum, values, is_inside):
    if "vl" in values:
        return spectrum[is_inside(spectrum)]
    return spectrum[values.get("il", 1) - 1 : values.get("iu")]


def _assert_near(found, expected, norm):
    assert found.shape == expected.shape
    mx.assert_small((found - expected)[None], norm, found.dtype, THRESHOLD)


def assert_stebz(spec, d, e, result, values):
    """For a range whose ends are not within rounding of an eigenvalue."""
    assert not result.info.any()
    for t, nev, nsplit, w, iblock, isplit in zip(dense(d, e), *result[:5], strict=True):
        assert not (w[nev:].any() or iblock[nev:].any() or isplit[nsplit:].any())
        w, iblock, bounds = w[:nev], iblock[:nev], np.r_[0, isplit[:nsplit]]
        assert np.all(np.diff(bounds) > 0) and bounds[-1] == spec.m
        assert np.all((iblock >= 1) & (iblock <= nsplit))
        keys = (w, iblock) if spec.ordering == "blocks" else (iblock, w)
        assert np.array_equal(np.lexsort(keys), np.arange(nev))
        spectrum = _eigenvalues(t)
        expected = _selected(spectrum, values, lambda x: (x > values["vl"]) & (x <= values["vu"]))
        _assert_near(np.sort(w), expected, mx.norm(t))
        for block in np.unique(iblock):
            rows = np.s_[bounds[block - 1] : bounds[block]]
            own = _eigenvalues(t[rows, rows])
            found = w[iblock == block]
            _assert_near(found, own[np.abs(own - found[:, None]).argmin(axis=1)], mx.norm(t))


def assert_stein(d, e, nev, w, result):
    assert not result.info.any() and not result.ifail.any() and not result.z.imag.any()
    for t, count, values, z in zip(dense(d, e), nev, w, result.z.real, strict=True):
        assert not z[:, count:].any()
        n, vectors = len(z), mx.wide(z[:, :count])
        mx.assert_small(t @ vectors - vectors * values[:count], n * mx.norm(t), z.dtype, THRESHOLD)
        mx.assert_small(vectors.T @ vectors - np.eye(count), n, z.dtype, THRESHOLD)
        assert np.all(z.max(axis=0) >= -z.min(axis=0))


def assert_bdsvdx(spec, d, e, result, values):
    assert not result.info.any()
    for index, b in enumerate(mx.wide(svd.bidiagonal(d, e, lower=not spec.is_upper))):
        count, s = result.nsv[index], result.s[index]
        assert np.all(np.diff(s) <= 0) and not np.signbit(s).any() and not s[count:].any()
        spectrum = _singular_values(b)
        expected = _selected(spectrum, values, lambda x: (x >= values["vl"]) & (x < values["vu"]))
        _assert_near(s[:count], expected, mx.norm(b))
        if spec.has_vectors:
            assert not result.ifail[index].any() and not result.z[index, :, count:].any()
            u, v = np.split(result.z[index, :, :count], 2)
            for matrix, right, left in (b, v, u), (b.T, u, v):
                svd.assert_orthonormal(left)
                residual = matrix @ right - mx.wide(left) * s[:count]
                svd.assert_small(residual, spec.m * mx.norm(b), s.dtype)


def make_band(spec, rng, batch):
    """steqr's inputs, but every other matrix splits into blocks."""
    d, e, *vectors = eigen.REFERENCES["steqr"].make(spec, rng, batch)
    e[1::2, 2::5] = 0
    return [d, e, *vectors]


def _make_stein(spec, rng, batch):
    d, e = make_band(spec, rng, batch)
    nev = (spec.m - np.arange(batch) % 3 * spec.m // 2).astype(np.int32)
    w, iblock, isplit = np.full_like(d, np.nan), *np.zeros((2, *d.shape), np.int32)
    for index, t in enumerate(dense(d, e).astype(float)):
        ends = np.r_[1 + np.flatnonzero(e[index] == 0), spec.m]
        isplit[index, : len(ends)] = ends
        blocks = [t[a:b, a:b] for a, b in zip([0, *ends], ends, strict=False)]
        found = [(x, k) for k, block in enumerate(blocks, 1) for x in np.linalg.eigvalsh(block)]
        for j, (value, block) in enumerate(found[: nev[index]]):
            w[index, j], iblock[index, j] = value, block
    return [d, e, nev, w, iblock, isplit]


_SIZES = ((1,), (2,), (7,), (35,))
_SCHEDULE_SIZES = ((21,),)

REFERENCES = {
    "stebz": Reference(
        make_band,
        lambda spec, inputs, result: assert_stebz(spec, *inputs, result, selection(spec)),
        _SIZES,
        _SCHEDULE_SIZES,
    ),
    "stein": Reference(
        _make_stein,
        lambda spec, inputs, result: assert_stein(*inputs[:4], result),
        _SIZES,
        _SCHEDULE_SIZES,
    ),
    "bdsvdx": Reference(
        make_band,
        lambda spec, inputs, result: assert_bdsvdx(spec, *inputs, result, selection(spec)),
        _SIZES,
        _SCHEDULE_SIZES,
    ),
}
