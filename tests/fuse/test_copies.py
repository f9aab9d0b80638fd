"""Values that are only copied move in chunks, as wide as every array's alignment allows."""

import re

import numpy as np
import pytest

from soldx import Function, Size
from soldx._fuse import Fused
from tests.support.running import BACKEND, fetched, placed

from .support import check

BATCH, GUARD = 5, -7.0


def shifted(values, by):
    """The values, `by` elements into a guarded buffer; and that buffer."""
    whole = placed(np.concatenate([[GUARD] * by, values.flat, [GUARD] * 4]).astype(values.dtype))
    return whole[by:-4].reshape(values.shape), whole


def factor_and_original(a):
    return (Size(a.shape[0]) + Function("potrf"))(a).a, a


@pytest.mark.parametrize(
    ("n", "team", "input_shift", "result_shift"),
    [(8, 4, 0, 0), (8, 4, 0, 1), (8, 32, 2, 0), (6, 8, 0, 0), (7, 4, 0, 0), (64, 32, 0, 2)],
)
def test_copies_keep_every_bit_and_stay_in_bounds(rng, n, team, input_shift, result_shift):
    a = (rng.uniform(-1, 1, (BATCH, n, n)) + 2 * n * np.eye(n)).astype(np.float32)
    results, buffers = zip(*(shifted(0 * a, result_shift) for _ in range(2)), strict=True)
    Fused(factor_and_original, team=team)(shifted(a, input_shift)[0], out=results, backend=BACKEND)

    factor, original = map(fetched, results)
    np.testing.assert_array_equal(original, a)
    np.testing.assert_array_equal(np.triu(factor, 1), np.triu(a, 1))
    np.testing.assert_allclose(np.tril(factor), np.linalg.cholesky(a), atol=1e-5)
    for whole in map(fetched, buffers):
        assert (whole[:result_shift] == GUARD).all() and (whole[-4:] == GUARD).all()


@pytest.mark.host
@pytest.mark.parametrize(("n", "by_lines", "as_one_run"), [(8, ["4"], ["4"]), (6, ["2"], ["4"])])
def test_aligned_results_are_stored_in_chunks(n, by_lines, as_one_run):
    source = Fused(factor_and_original, team=4).source(np.zeros((BATCH, n, n), np.float32))
    assert re.findall(r"copy_chunk<(\d)>\(&out0", source) == by_lines
    assert re.findall(r"copy_run<4, \d+, (\d)>\(team.rank, out1", source) == as_one_run


def test_a_copy_of_a_copy_of_a_shared_array_is_its_own():
    def function(x, table):
        first = table.copy()
        second = first.copy()
        second[0] *= x[0]
        return first + second

    check(function, np.arange(6.0).reshape(2, 3), np.ones(3), shared=("table",))


@pytest.mark.parametrize(("n", "shift", "width"), [(8, 0, "4"), (6, 0, "2"), (8, 1, "4")])
def test_a_result_that_is_made_from_one_on_chip_is_stored_in_chunks(rng, n, shift, width):
    a = (rng.uniform(-1, 1, (BATCH, n, n)) + 2 * n * np.eye(n)).astype(np.float32)
    fused, (result, whole) = Fused(lambda a: np.linalg.cholesky(a), team=4), shifted(0 * a, shift)
    fused(placed(a), out=result, backend=BACKEND)

    np.testing.assert_allclose(fetched(result), np.linalg.cholesky(a), atol=1e-5)
    assert (fetched(whole)[:shift] == GUARD).all() and (fetched(whole)[-4:] == GUARD).all()
    assert f"Chunk<float, {width}> chunk;" in fused.source(a)  # for a result of its own
