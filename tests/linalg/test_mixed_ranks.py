"""lstsq and pinv on batches in which only some problems need singular vectors."""

import numpy as np
import pytest

import soldx
from soldx import linalg
from soldx._drivers import svd as svd_driver
from soldx._linalg.routines import called_where, for_matrix
from soldx._plan import scratch

from ..support.matrices import adjoint, gaussian, orthonormal
from ..support.routes import forced
from ..support.running import BACKEND, FULL, ON_GPU, fetched, placed
from .calling import Library, assert_same, by_one_route
from .deriving import interpreted

CUTOFF = 1e-3


def mixed(rng, m, n, dtype):
    """No singular value lies near the cutoff."""
    long, short = max(m, n), min(m, n)
    q, w = orthonormal(rng, long, short, dtype), orthonormal(rng, short, short, dtype)
    full = q * np.linspace(1, 0.1, short) @ w
    hidden = np.eye(short)  # its triangle's diagonal shows nothing
    hidden[:3, :3] += np.diag([70, 70], 1)
    hidden *= np.where(np.arange(short) < 3, 1, 20)
    half = q * (np.arange(short) % 2) @ w
    kinds = [full, half, q @ hidden, 0 * full, full**0, full * (np.arange(short) != 1), q]
    a = np.array(kinds).astype(dtype)
    return a if m >= n else np.ascontiguousarray(adjoint(a))


def check(la, rng, m, n, sides, dtype):
    a, slack = mixed(rng, m, n, dtype), 200 * max(m, n)
    b, real = gaussian(rng, (len(a), m, sides), dtype), np.finfo(dtype).dtype
    found, inverses = la.lstsq(a, b, CUTOFF, check=False), la.pinv(a, CUTOFF, check=False)
    for at, matrix in enumerate(a.astype(np.result_type(dtype, np.float64))):
        x, residuals, rank, s = np.linalg.lstsq(matrix, b[at], CUTOFF)
        residuals = residuals if residuals.size else np.full(sides, np.nan)
        expected = x.astype(dtype), residuals.astype(real), rank, s.astype(real)
        assert_same(tuple(result[at] for result in found), expected, slack)
        assert_same(inverses[at], np.linalg.pinv(matrix, CUTOFF).astype(dtype), slack)
    assert found[2][2] == min(m, n) - 1

    # Bad neighbours change no bit, and a bad side spoils only its own results.
    a[1:, -1, 0], b[-1] = np.nan, b[0]
    a[-1], b[-1, -1, 0] = a[0], np.nan
    again = la.lstsq(a, b, CUTOFF, check=False)
    for result, earlier in zip(again, found, strict=True):
        np.testing.assert_array_equal(result[0], earlier[0])
    assert np.isnan(again[0][1:-1]).all() and (again[2][1:-1] == -1).all()
    assert np.isnan(again[0][-1, :, 0]).all() and again[2][-1] == min(m, n)
    assert_same(again[0][-1, :, 1:], found[0][0, :, 1:], slack)
    assert_same(again[3][-1], found[3][0], slack)
    assert np.isnan(la.pinv(a, CUTOFF, check=False)[1:-1]).all()


SMALL = [(7, 4, 1, np.float32), (4, 6, 2, np.complex128)]
SMALL += [(5, 5, 1, np.complex64), (9, 5, 3, np.float64), (6, 4, 99, np.float64)] * (ON_GPU or FULL)


@by_one_route
@pytest.mark.parametrize(("m", "n", "sides", "dtype"), SMALL)
def test_small_problems(la, rng, m, n, sides, dtype):
    check(la, rng, m, n, sides, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("m", "n", "sides", "dtype"),
    [(40, 20, 1, np.float32), (100, 50, 3, np.float64), (900, 520, 1, np.float32)],
)
def test_larger_problems(rng, m, n, sides, dtype):
    check(Library(), rng, m, n, sides, dtype)


def of_a_stack(a, b):
    return linalg.lstsq(a, b)[0], linalg.pinv(a)


@pytest.mark.host
@pytest.mark.parametrize(("m", "n", "sides"), [(1, 1, 1), (3, 1, 2), (1, 3, 1), (4, 3, 1)])
def test_each_matrix_within_a_problem_goes_its_own_way(rng, m, n, sides):
    a, b = gaussian(rng, (3, m, n), np.float64), gaussian(rng, (3, m, sides), np.float64)
    a[1, :, 0], a[2] = 0, 0
    inverses = np.linalg.pinv(a)
    assert_same(tuple(interpreted(of_a_stack, a, b)(a, b)), (inverses @ b, inverses))


def values_if_wanted(a):
    return called_where(a[0, 0] > 0, 0.5, for_matrix("gesvd", a, job="no_vectors"), a).s


@pytest.mark.parametrize("is_driven", [False, True])
def test_a_routine_that_runs_apart_skips_what_is_not_wanted(rng, monkeypatch, is_driven):
    n, count = (33, 8) if is_driven else (9, 1000)
    monkeypatch.setattr(svd_driver, "is_faster", lambda *_: True)
    monkeypatch.setattr(scratch, "MOST_ROOM", 100_000 if is_driven else scratch.MOST_ROOM)
    a, wanted = gaussian(rng, (count, n, n), np.float32), [1, count - 1]
    a[:, 0, 0] = np.where(np.isin(np.arange(count), wanted), 1, -1)
    out = placed(np.full((count, n), -7, np.float32))
    with forced("cut"):
        s = fetched(soldx.fuse(values_if_wanted)(placed(a), out=out, backend=BACKEND))
    assert_same(s[wanted], np.linalg.svdvals(a[wanted]))
    assert (s[count // 3 : -count // 3] == -7).all()


@pytest.mark.host
@pytest.mark.parametrize("function", [linalg.pinv, lambda a: linalg.lstsq(a, a[:, 0])])
def test_a_large_problem_has_its_vectors_only_if_they_are_wanted(function):
    launches = soldx.fuse(lambda a: function(a)).plan(np.empty((2, 900, 600), np.float32))
    merges = [launch for launch in launches if "merge" in launch.kernel.name]
    assert merges and all(hasattr(launch.arguments[-2], "buffer") for launch in merges)


@pytest.mark.host
@pytest.mark.parametrize(("m", "n", "sides"), [(2048, 2048, 1), (20, 3, 10**6), (60_000, 8, 100)])
def test_lstsq_takes_what_no_routine_would(m, n, sides):
    a, b = np.empty((1, m, n), np.float32), np.empty((1, m, sides), np.float32)
    assert len(soldx.fuse(lambda a, b: linalg.lstsq(a, b)).plan(a, b)) > 1


@pytest.mark.host
@pytest.mark.parametrize("count", [1, 10**5])
def test_rare_singular_vectors_are_fused_only_while_they_are_small(count):
    fused = soldx.fuse(lambda a: linalg.lstsq(a, a[:, 0]))
    small, larger = (fused.plan(np.empty((count, 2 * n, n), np.float32)) for n in (4, 20))
    assert len(small) == 1
    assert "soldx_gesvd" in [launch.kernel.name for launch in larger]
