"""Lone threads reach small arrays through shared memory, however those lie."""

import numpy as np
import pytest

import soldx
from soldx._fuse import launches
from soldx._fuse.candidates import candidates
from tests.support.matrices import gaussian
from tests.support.running import BACKEND, by_columns, fetched, placed

from .support import assert_same, check, plainly
from .test_copies import GUARD, shifted

THREADS = 32


@pytest.fixture(autouse=True)
def with_trays(monkeypatch):
    def forced(trace, count, target):
        label = f"team=1 coalesced threads={THREADS}"
        return next(each for each in candidates(trace, target) if each.label == label)

    monkeypatch.setattr(launches, "chosen", forced)


def mixed(a, b):
    """The first result takes over the tray of `a`. The second reads `b` across, so it may not."""
    return np.linalg.solve(a, a + 1), b[::-1] * b, b > 0


@pytest.mark.parametrize(
    ("n", "dtype", "shift"), [(3, "f", 0), (4, "f", 0), (4, "d", 1), (2, "D", 0)]
)
def test_a_ragged_batch_stays_in_bounds(rng, n, dtype, shift):
    batch = 2 * THREADS + 3
    a = gaussian(rng, (batch, n, n), np.dtype(dtype)) + np.eye(n, dtype=dtype) * 4 * n
    b = rng.standard_normal((batch, n * n)).astype(a.real.dtype)
    expected = plainly(mixed, a, b)
    results, buffers = zip(*(shifted(0 * x, shift) for x in expected[:2]), strict=True)
    out = *results, placed(np.zeros(b.shape, bool))
    soldx.fuse(mixed)(shifted(a, shift)[0], placed(b), out=out, backend=BACKEND)

    assert_same(list(map(fetched, out)), expected)
    for whole in map(fetched, buffers):
        assert (whole[:shift] == GUARD).all() and (whole[-4:] == GUARD).all()


def test_arrays_that_are_not_back_to_back_are_read_where_they_lie(rng):
    def function(a, b, c):
        return a @ b + c

    a, b, c = rng.standard_normal((3, 2 * THREADS + 2, 3, 3))
    check(function, by_columns(a[::2]), b[::2], np.broadcast_to(c[0], c[::2].shape))


@pytest.mark.host
def test_a_result_shares_the_tray_of_an_input_that_is_spent():
    a, b = np.zeros((2, 100, 3, 3), np.float32)
    (launch,) = soldx.fuse(mixed).plan(a, b)
    assert launch.shared_bytes == 3 * a[0].nbytes * THREADS
