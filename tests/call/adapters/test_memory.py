"""Batches larger than device memory, running out of it, graphs and forks."""

import functools
import os

import numpy as np
import pytest

from soldx import BackendError, Function, Precision, Size
from soldx._arrays import host_batches, transfer
from soldx._backends import cuda
from soldx._call.operation import Options
from soldx._descriptor.operation import RoutineCall

from ...support.running import by_columns, placed
from .problems import POSV, POTRF, N, assert_close, factored, system

A, B = system()


def test_pieces_tile_any_batch_within_their_limits(rng):
    for _ in range(200):
        batch = tuple(rng.integers(0, 7, rng.integers(0, 4)))
        most, room, visits = rng.integers(0, 40), rng.integers(1, 40), np.zeros(batch, int)

        def run(box, visits=visits, most=most, room=room):
            assert 1 <= visits[box].size <= max(1, most)
            if visits[box].size > room:
                raise MemoryError
            visits[box] += 1

        host_batches.cover(batch, most, run)
        assert (visits == 1).all()


def unaligned(a):
    """Like a host array bound for a GPU, it is run on copies."""
    copy = np.ndarray(a.shape, a.dtype, np.empty(a.nbytes + 1, np.uint8), 1)
    copy[...] = a
    return copy


@pytest.fixture
def room(monkeypatch):
    """Limits the bytes of one copy, and lists the shapes of those that were made."""

    def limit(size):
        made, copy = [], transfer.packed_copy

        def limited(value, device):
            if value.nbytes > size:
                raise MemoryError(f"no room for {value.nbytes} bytes")
            made.append(value.shape)
            return copy(value, device)

        monkeypatch.setattr(transfer, "packed_copy", limited)
        return made

    return limit


def test_a_large_batch_goes_through_in_pieces(monkeypatch, room):
    monkeypatch.setattr(host_batches, "_PIECE_BYTES", 5 * (A[0].nbytes + 2 * B[0].nbytes + 4))
    made = room(np.inf)
    assert_close(POSV(unaligned(A[0]), B).b, np.linalg.solve(A[0], B))
    assert made == [(N, N), (5, N, 2), (5, N, 2), (2, N, 2)]


def test_pieces_shrink_until_they_fit(room):
    room(2 * A[0].nbytes)
    a, b = unaligned(A[:3, None]), B[:4]
    assert_close(POSV(a, b).b, np.linalg.solve(A[:3, None], b[None]))
    a, sides = unaligned(A), [one.copy() for one in B]
    POSV(a, sides, overwrite=True)
    assert_close(a, factored(A))
    assert_close(np.stack(sides), np.linalg.solve(A, B))


def test_no_room_for_one_problem_is_an_error_and_changes_nothing(room):
    room(A[0].nbytes - 1)
    with pytest.raises(MemoryError, match="no room for 288 bytes"):
        POTRF(a := unaligned(A), overwrite=True)
    assert np.array_equal(a, A)


@pytest.mark.gpu
def test_a_host_batch_larger_than_the_devices_memory():
    cupy, a = cuda.cupy(), np.tile(A, (2000, 1, 1))
    on_device, pool = placed(a), cupy.cuda.MemoryPool()
    pool.set_limit(a.nbytes // 5)
    with cupy.cuda.using_allocator(pool.malloc):
        factors = POTRF(a, backend="cuda").a
        with pytest.raises(MemoryError, match="Out of memory"):
            POTRF(on_device)
    assert_close(factors, factored(a))
    assert_close(on_device, a)


@pytest.mark.gpu
def test_a_graph_owns_the_work_of_its_calls(rng):
    cupy = cuda.cupy()
    solver = Size(24) + Precision("f64") + Function("geqp3")
    plan = solver.plan.with_outside_scratch()
    assert plan.has_outside_scratch
    call, inputs = RoutineCall(solver._spec, plan), [placed(by_columns(rng.random((500, 24, 24))))]
    result = call(inputs, {}, Options())
    expected = result.a.get()
    result.a.fill(0)
    cupy.cuda.Device().synchronize()
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.Stream(non_blocking=True) as stream, cupy.cuda.using_allocator(pool.malloc):
        stream.begin_capture()
        call(inputs, {}, Options(out=result))
        graph = stream.end_capture()
        assert pool.total_bytes() == 0
        graph.launch(), graph.launch()
        stream.synchronize()
    assert_close(result.a, expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork_cuda_is_refused_and_the_cpu_works(monkeypatch):
    POTRF(A, backend="cpu")
    monkeypatch.setattr(cuda, "_obstacle", functools.cache(lambda: None))
    assert cuda.is_available()
    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.raises(BackendError, match=r"forked after .* 'spawn'"):
                POTRF(A, backend="cuda")
            assert_close(POTRF(A, backend="cpu").a, factored(A))
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
