"""QR and LQ in several launches."""

import numpy as np
import pytest
import scipy.linalg

from soldx._drivers import Driver
from soldx._drivers.unitary import Blocks

from ..support import matrices as mx
from ..support.running import FULL, ON_GPU, run
from .cases import ALONE, routine

DTYPES = ["float32", "float64", "complex64", "complex128"] if ON_GPU or FULL else ["float32"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_column_is_right_at_its_own_size(rng, dtype):
    m, n = (700, 150) if ON_GPU else (75, 40)
    limits, wide = np.finfo(dtype), np.result_type(dtype, np.float64)
    small, large = float(limits.tiny) / float(limits.eps), float(limits.max) / 8 / m
    x, columns = mx.gaussian(rng, (m, n), wide), np.geomspace(small, large, n)
    rows = np.geomspace(1, small, m)[:, None]
    hard = [x, 0 * x, x**0, np.triu(x), x[:, :3] @ x[:3], x * small, x * large, x * columns]
    hard += [x * columns[::-1], x * rows, x * rows[::-1], np.triu(x) + small * x, x * np.nan]
    a = np.array(hard).astype(dtype)
    packed, tau = run(routine("geqrf", dtype, m, n), a, plan=Driver(ALONE))
    (q,) = run(routine("ungqr", dtype, m, n, n), packed, tau, plan=Driver(Blocks(32)))
    assert np.isnan(q[-1]).all()
    sizes = np.maximum(np.abs(a[:-1]).max(axis=1, keepdims=True), limits.tiny).astype(np.float64)
    given, q, r = a[:-1] / sizes, q[:-1].astype(wide), np.triu(packed[:-1, :n]) / sizes
    errors = np.linalg.norm(q @ r - given, axis=1)
    assert (errors <= n * limits.eps * np.linalg.norm(given, axis=1)).all()
    assert np.abs(mx.adjoint(q) @ q - np.eye(n)).max() <= n * limits.eps
    # With the largest rows first, small ones are kept as well as LAPACK keeps them with such
    # panels. Its geqrf takes none for few columns, and any blocking costs these rows a digit.
    geqrt, gemqrt = scipy.linalg.get_lapack_funcs(("geqrt", "gemqrt"), (a,))
    v, t, _ = geqrt(32, a[9])
    theirs = gemqrt(v, t, np.eye(m, n, dtype=dtype))[0].astype(wide) @ np.triu(v[:n])
    ours, theirs = (np.abs(x / rows).max() for x in (q[9] @ r[9] * sizes[9] - a[9], theirs - a[9]))
    assert ours <= 8 * theirs


def test_q_stays_orthogonal_where_all_the_terms_of_a_sum_are_alike():
    """Rounding leaves such reflectors in a matrix of rank 1."""
    m, n = 700, 100
    roots = np.sqrt(m - np.arange(n))
    packed, tau = np.ones((m, n)) / (1 + roots), 1 + 1 / roots
    (q,) = run(routine("ungqr", "float64", m, n, n), packed, tau, plan=Driver(Blocks(64)))
    skew = q.T.astype(np.longdouble) @ q - np.eye(n)
    assert np.linalg.norm(skew, axis=0).max() <= n * np.finfo(q.dtype).eps


@pytest.mark.parametrize(("m", "n"), [(75, 40), *[(40, 75)] * (ON_GPU or FULL)])
def test_least_squares_over_the_whole_range(rng, m, n):
    a, b = (np.round(3 * mx.gaussian(rng, shape, "float32")) for shape in ((m, n), (75, 2)))
    exponents = np.array([(0, 0), (-149, -149), (124, 124), (0, 120), (-149, -89), (70, 0)])
    a_scale, b_scale = np.ldexp(np.float32(1), exponents.T)[..., None, None]
    solved = run(routine("gels", "float32", m, n, 2), a * a_scale, b * b_scale, plan=Driver(ALONE))
    expected = np.linalg.lstsq(a, b[:m])[0]
    x = mx.wide(solved.b[:, :n]) * mx.wide(a_scale) / mx.wide(b_scale)
    mx.assert_small(x - expected, 75 * mx.norm(expected), "float32")
