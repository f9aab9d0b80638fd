"""The error of a sum does not grow with its length. Terms of one size show it most."""

import numpy as np
import pytest

from tests.support.running import BACKEND, FULL

from .support import run

PLACES = [("cpu", None), (BACKEND, None), *[(BACKEND, team) for team in (1, 32, 256) if FULL]]
places = pytest.mark.parametrize(("backend", "team"), PLACES)


def widened(x):
    return x.astype(np.result_type(x, np.longdouble))


def check(function, x, backend, team, ulps=16):
    found = run(function, x[None], backend=backend, team=team)
    for at, (result, expected) in enumerate(zip(found, function(widened(x)), strict=True)):
        bound = ulps * np.finfo(x.dtype).eps * np.abs(expected)
        assert (np.abs(result[0] - expected) <= bound).all(), at


@places
def test_statistics_of_a_million_values(backend, team, rng):
    x = (100 + rng.random(10**6)).astype(np.float32)
    check(
        lambda x: (x.std(), x.var(), x.mean(), x.sum(), x @ x, np.linalg.norm(x)), x, backend, team
    )


@places
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16"] if FULL else ["f8", "c8"])
def test_products_and_reductions_along_a_long_axis(dtype, backend, team):
    def sums(a):
        on_diagonal = np.trace(np.broadcast_to(a[0], (a.shape[1],) * 2))
        return a @ a.conj().T, a[:2] @ a[0], a[:2].sum(1), np.vdot(a[0], a[1]), on_diagonal

    a = np.full((16, 20_011), 0.1, dtype) * (1 + 0.5j if "c" in dtype else 1)
    check(sums, a, backend, team, ulps=64)


@pytest.mark.parametrize("backend", ["cpu", BACKEND])
def test_a_long_running_sum(backend):
    check(lambda x: (x.cumsum(),), np.full(50_000, 0.1, np.float32), backend, None, ulps=32)


@places
def test_a_long_sum_keeps_infinities(backend, team):
    x = np.ones((4, 2, 10_000), np.float32)
    x[0, :, 3], x[1, :, 5000], x[2, :, -1], x[3] = np.inf, -np.inf, np.nan, 1e36
    sums, products = run(lambda x: (x.sum(), x @ abs(x.T)), x, backend=backend, team=team)
    expected = [np.inf, -np.inf, np.nan, np.inf]
    np.testing.assert_array_equal(sums, expected)
    np.testing.assert_array_equal(products[:, 0, 1], expected)
