"""Dask arrays: lazy results, chunk by chunk."""

import os
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

from soldx import Function, Precision, Size
from soldx._backends import cuda

from .problems import DOUBLE, POSV, POTRF, N, assert_close, factored, system

da = pytest.importorskip("dask.array")

A, B = system()


def _never(chunk):
    raise LookupError("computed")


def test_results_are_lazy_and_chunked_as_the_batch():
    a = da.from_array(A, chunks=((5, 3, 4), N, N))
    result = POSV(a.map_blocks(_never, meta=a._meta), B)
    assert result._fields == ("a", "b", "info") and result.info.dtype == np.int32
    assert [x.chunks for x in result] == [a.chunks, ((5, 3, 4), (N,), (2,)), ((5, 3, 4),)]
    with pytest.raises(LookupError, match="computed"):
        result.b.compute()
    assert_close(POSV(a, B).b.compute(), np.linalg.solve(A, B))


def test_differing_chunks_are_aligned_and_matrices_are_joined():
    result = POSV(da.from_array(A, chunks=(6, 2, 4)), da.from_array(B, chunks=(4, 3, 1)))
    assert result.b.chunks == ((4, 2, 2, 4), (N,), (2,))
    a, b, info = da.compute(*result)
    assert_close(a, factored(A))
    assert_close(b, np.linalg.solve(A, B))
    assert not info.any()


@pytest.mark.parametrize("chunk", [1, 2, 4])
def test_batch_axes_broadcast(chunk):
    a, b = A[:3, None], B[:4]
    result = POSV(da.from_array(a, chunks=(2, 1, N, N)), da.from_array(b, chunks=(chunk, N, 2)))
    assert result.info.chunks == ((2, 1), (chunk,) * (4 // chunk))
    assert_close(result.b.compute(), np.linalg.solve(a, b[None]))


def test_one_problem_and_a_batch_of_unknown_length():
    factor, info = POTRF(da.from_array(A[0], chunks=3))
    assert_close(factor.compute(), factored(A[0]))
    assert info.shape == () and info.compute() == 0
    a = da.from_array(A, chunks=(4, N, N))
    chosen = np.arange(12) % 5 == 4
    assert_close(POTRF(a[da.from_array(chosen, chunks=4)]).a.compute(), factored(A[chosen]))


def test_left_out_results_and_run_time_values():
    laswp = Size(N, 2) + Precision("f64") + Function("laswp")
    b, pivots = da.from_array(B, chunks=(6, N, 2)), np.array([3, 2], np.int32)
    swapped, kept = (laswp(b, pivots, k1=first, k2=2).a for first in (1, 2))
    assert_close((swapped - kept).compute(), B[:, [2, 1, 0, 3, 4, 5]] - B)
    assert (Size(N, 2) + Precision("f64") + Function("gesvd"))(b).u is None


def test_refusals():
    a, b = da.from_array(A, chunks=(4, N, N)), da.from_array(B, chunks=(4, N, 2))
    for attempt, error, message in (
        (lambda: POTRF(a.astype("f4")), TypeError, "must be float64"),
        (lambda: POTRF(a[:, 1:]), ValueError, r"but it has \(12, 5, 6\)"),
        (lambda: POSV(a, b[:5]), ValueError, "do not broadcast"),
        (lambda: POTRF(a, overwrite=True), ValueError, "immutable"),
        (lambda: POTRF(a, out=POTRF(a)), ValueError, "immutable"),
        (lambda: DOUBLE(1, 4, (a, a)), TypeError, "map_blocks"),
    ):
        with pytest.raises(error, match=message):
            attempt()


def test_only_a_few_chunks_are_in_memory_at_once():
    alive, most = weakref.WeakValueDictionary(), 0

    def counted(chunk):
        nonlocal most
        copy = chunk.copy()
        alive[id(copy)] = copy
        most = max(most, len(alive))
        return copy

    a = da.broadcast_to(da.from_array(A[0]), (400, N, N), chunks=(4, N, N))
    factors = POTRF(a.map_blocks(counted, meta=a._meta)).a.map_blocks(counted, meta=a._meta)
    assert_close(factors.mean(axis=0).compute(scheduler="synchronous"), factored(A[0]))
    assert 1 <= most <= 10  # of 200


def test_a_cluster_loses_a_worker_and_the_result_is_whole(tmp_path):
    distributed = pytest.importorskip("distributed")
    marker = tmp_path / "killed"

    def die_once(chunk, block_id=None):
        """Kills the worker that first gets the middle chunk."""
        if block_id[0] == 6 and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    a = da.from_array(A, chunks=(1, N, N))
    a = a.map_blocks(die_once, meta=a._meta)
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=tmp_path,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        workers = set(client.run(os.getpid).values())
        solutions, info = client.gather(client.compute(POSV(a, B)[1:]))
    assert int(marker.read_text()) in workers
    assert_close(solutions, np.linalg.solve(A, B))
    assert not info.any()


@pytest.mark.gpu
def test_chunks_on_the_gpu_stay_there():
    cupy = cuda.cupy()
    result = POSV(da.from_array(A, chunks=(4, N, N)).map_blocks(cupy.asarray), B)
    assert isinstance(result.b._meta, cupy.ndarray)
    solutions = result.b.compute()
    assert isinstance(solutions, cupy.ndarray)
    assert_close(solutions, np.linalg.solve(A, B))


@pytest.mark.host
def test_with_query_planning():
    """Dask reads that setting on import."""
    script = (
        "import dask.array as da, numpy as np, soldx\n"
        "from tests.call.adapters.problems import POSV, assert_close, system\n"
        "a, b = system()\n"
        "lazy = da.from_array(a, chunks=(5, 3, 6)), da.from_array(b, chunks=(4, 6, 2))\n"
        "assert hasattr(lazy[0], 'expr')\n"
        "assert_close(POSV(*lazy).b[2:9].compute(), np.linalg.solve(a, b)[2:9])\n"
        "assert_close(POSV(a[0], lazy[1]).b.compute(), np.linalg.solve(a[0], b))\n"
        "assert_close(soldx.linalg.solve(*lazy).compute(), np.linalg.solve(a, b))\n"
        "assert_close(soldx.linalg.cholesky(lazy[0][0]).compute(), np.linalg.cholesky(a[0]))\n"
        "assert_close(soldx.fuse(lambda x: 2 * x)(lazy[1]).compute(), 2 * b)"
    )
    settings = {"DASK_ARRAY__QUERY_PLANNING": "True"}
    root = Path(__file__).parents[3]
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | settings, cwd=root)
