"""nnls and box_qp. Each shape is a kernel, so every kind of problem goes in one batch."""

import numpy as np
import pytest
import scipy.optimize

import soldx
from soldx import linalg
from soldx._linalg.bounded import _by_exchanges

from ..references.bounded import assert_fits_best, assert_optimal, bounds, fits
from ..support.matrices import eps
from ..support.running import FULL
from .calling import by_one_route, positive_definite
from .deriving import curvature, gradient, interpreted

COUNT = 40  # of each kind
SHAPES = [(32, 12, np.float64), (4, 7, np.float32)]
SHAPES += [
    (32, 12, np.float32),
    (4, 7, np.float64),
    (1, 1, np.float64),
    (40, 40, np.float64),
] * FULL


def scipys_distance(a, b):
    """With a slight ridge, or opposed columns can make its x huge. At ties it can be too great."""
    a = a / np.maximum(np.linalg.norm(a, axis=0), 1e-300)
    ridge = 1e-9 * np.eye(a.shape[1])
    x = scipy.optimize.nnls(np.vstack([a, ridge]), np.pad(b, (0, len(ridge))), maxiter=1000)[0]
    return np.linalg.norm(a @ x - b)


@by_one_route
@pytest.mark.parametrize(("m", "n", "dtype"), SHAPES)
def test_nnls_finds_the_true_distance(la, rng, m, n, dtype):
    for kind, given in fits(rng, COUNT, m, n).items():
        a, b = (part[: COUNT if n <= 32 else 2].astype(dtype) for part in given)
        x, distance = la.nnls(a, b, check=False)
        assert x.dtype == distance.dtype == dtype
        assert_fits_best(a, b, x, 0, np.inf)
        a, b = a.astype(float), b.astype(float)
        slack = (1e-3 if dtype is np.float32 else 1e-7) * np.linalg.norm(b, axis=-1)
        assert np.all(abs(distance - np.linalg.norm(np.matvec(a, x) - b, axis=-1)) <= slack), kind
        assert np.all(distance - [*map(scipys_distance, a, b)] <= slack), kind
        if kind == "random" and m >= n:
            wanted = np.array([scipy.optimize.nnls(*one)[0] for one in zip(a, b, strict=True)])
            np.testing.assert_allclose(x, wanted, atol=1e4 * eps(dtype) * wanted.max())
            assert np.array_equal(x == 0, wanted == 0)


@by_one_route
@pytest.mark.parametrize(("m", "n", "dtype"), SHAPES[:2])
def test_nnls_at_any_scale_and_beside_failures(la, rng, m, n, dtype):
    a, b = (part.astype(dtype) for part in fits(rng, COUNT, m, n)["random"])
    x, distance = la.nnls(a, b, check=False)
    for scale in np.ldexp(dtype(1), np.array([-1, 1]) * (np.finfo(dtype).maxexp - 28)):
        scaled = la.nnls(a * scale, b * scale, check=False)
        np.testing.assert_allclose(scaled[0], x, atol=1e4 * eps(dtype) * x.max())
        np.testing.assert_allclose(scaled[1] / scale, distance, atol=1e-3)
    a[1, 2, 3], a[2, 0, 0], b[3, -1] = np.nan, np.inf, np.nan
    for found, wanted in zip(la.nnls(a, b, check=False), (x, distance), strict=True):
        assert np.isnan(found[1:4]).all()
        assert np.array_equal(found[4:], wanted[4:])


def test_nnls_says_why_it_failed():
    with pytest.raises(linalg.LinAlgError, match=r"first in problem 1.*maxiter = 1 steps"):
        linalg.nnls(np.eye(2), [[1, -1], [1, 1]], maxiter=1)
    with pytest.raises(ValueError, match="NaN or Inf"):
        linalg.nnls(np.eye(2), [[1, -1], [np.nan, 1]], maxiter=1)


@pytest.mark.host
def test_nnls_without_rows_or_columns():
    for a, b, wanted in (np.ones((2, 0)), [3.0, 4], 5), (np.ones((0, 2)), [], 0):
        x, distance = interpreted(linalg.nnls, a, np.array(b))(a, np.array(b))
        assert x.tolist() == [0] * a.shape[1] and distance == wanted


@by_one_route
@pytest.mark.parametrize(("n", "dtype"), [(12, np.float32), *[(1, float), (35, float)] * FULL])
def test_box_qp_is_optimal_and_fails_alone(la, rng, n, dtype):
    count = 100 if n <= 32 else 26  # more columns than lanes are slow to emulate
    scales = np.float32(10) ** rng.integers(-2, 3, (count, n)).astype(dtype)
    h = positive_definite(rng, (count, n, n), dtype) * scales[:, None] * scales[..., None]
    g = (5 * rng.standard_normal((count, n)) * scales).astype(dtype)
    lower, upper = (bound / scales for bound in bounds(rng, (count, n), dtype))
    g[10], lower[11], upper[11], lower[12], upper[12] = 0, -np.inf, np.inf, -1e30, 1e30
    pressed = np.isfinite(lower) & (rng.random((count, n)) < 0.3)  # hard, which harms no other
    g[20::2] += (pressed * scales * 10 ** rng.uniform(0, 12, (count, n)))[20::2]
    h[0, -1, -1], g[1, 0], lower[2, 0], h[3, 0, -1] = -1, np.inf, np.nan, np.nan
    lower[4, 0], upper[4, 0], lower[5, 0], upper[5, 0] = 2, 1, np.inf, np.inf
    x = la.box_qp(h, g, lower, upper, check=False)
    assert x.dtype == dtype and np.isnan(x[:6]).all()
    h, g, x, scales = h[6:].astype(float), g[6:], x[6:], scales[6:]
    size = (np.matvec(abs(h), abs(x)) / scales).max(-1, keepdims=True) * scales
    assert_optimal(x, np.matvec(h, x) + g, size, lower[6:], upper[6:])


@by_one_route
def test_box_qp_is_optimal_where_exchanges_do_not_settle(la, rng):
    q = np.linalg.qr(rng.standard_normal((200, 12, 12)))[0]
    h = ((q * np.logspace(-4, 0, 12)) @ q.mT).astype(np.float32)
    h, g = (h + h.mT) / 2, (rng.standard_normal((200, 12)) / 50).astype(np.float32)
    upper = np.ones_like(g)
    is_settled = soldx.fuse(lambda *given: _by_exchanges(*given)[1])(h, g, -upper, upper)
    assert 20 < is_settled.sum() < 180
    x, h = la.box_qp(h, g, -upper, upper), h.astype(float)
    size = np.matvec(abs(h), abs(x)).max(-1, keepdims=True)
    assert_optimal(x, np.matvec(h, x) + g, size, -upper, upper)


def test_box_qp_takes_numbers_as_bounds_and_any_h_with_the_same_form():
    h = np.float32([[2, 7], [-7, 4]])
    x = linalg.box_qp(h, np.float32([-1, 40]), -3, np.inf)
    assert x.dtype == np.float32 and np.allclose(x, [0.5, -3])
    with pytest.raises(linalg.LinAlgError, match="not positive definite"):
        linalg.box_qp(-h, np.float32([-1, 40]), -3, np.inf)


@pytest.mark.host
def test_bad_arguments():
    with pytest.raises(TypeError, match="real numbers"):
        linalg.nnls(1j * np.eye(2), np.ones(2))
    with pytest.raises(ValueError, match=r"\(\.\.\., m\)"):
        linalg.nnls(np.eye(2), np.ones((2, 1)))
    with pytest.raises(ValueError, match="negative"):
        linalg.nnls(np.eye(2), np.ones(2), maxiter=-1)
    with pytest.raises(ValueError, match="one number"):
        linalg.box_qp(np.eye(2), np.ones(2), np.zeros(3), 1)


@pytest.mark.host
def test_an_exact_fit_gives_the_distance_no_slope(rng):
    def squared(a):
        return lambda b: linalg.nnls(a, b)[1] ** 2

    wide, tall = np.hstack([np.eye(3), -np.eye(3)]) + rng.random((3, 6)) / 9, rng.random((5, 2))
    for a, b in (wide, rng.standard_normal(3)), (tall, tall @ [0.3, 0.7]):
        assert not gradient(lambda b, a=a: linalg.nnls(a, b)[1], b).any()
    assert not curvature(squared(wide), np.ones(3), np.ones(3)).any()
    found = curvature(squared(tall), b, np.ones(5))
    wanted = 2 * (1 - tall @ np.linalg.lstsq(tall, np.ones(5))[0])
    assert np.isnan(found).all() or np.allclose(found, wanted)


@pytest.mark.host
def test_of_equal_bounds_the_one_that_holds_gets_the_gradient():
    def loss(lower, upper):
        return linalg.box_qp(np.eye(2), np.array([1.0, -1]), lower, upper).sum()

    zeros = np.zeros(2)
    found = interpreted(soldx.grad(loss, (0, 1)), zeros, zeros)(zeros, zeros)
    assert np.array_equal(found, np.eye(2))
