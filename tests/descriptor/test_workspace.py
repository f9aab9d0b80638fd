"""`work`, on a made-up routine that transposes a matrix through it."""

import os

import numpy as np
import pytest

from soldx import BatchesPerBlock, Block, Function, Size, Thread
from soldx._codegen import headers
from soldx._routines import ROUTINES
from soldx._routines.record import SQUARE, Operand, Routine, RunTimeValue, info, square
from soldx._routines.workspace import Region, Workspace

from ..support.embedding import execute
from ..support.running import ON_GPU, one_of_each_kind, run

HEADER = """
#include "core/loops.cuh"
#include "core/workspace.cuh"
template <class Problem, class Team, class A, class Work, class Info>
__device__ void flip(General, Team team, A a, int code, Work work, Info info) {
  copy(team, a, work.held);
  copy(team, work.held.transposed(), a);
  report(team, info, code);
}
"""
FLIP = Routine(
    name="flip",
    summary="",
    sizes="Size(n)",
    header="flip.cuh",
    entry="flip",
    operands=(Operand("a", "io", square, ""), info("the code")),
    flops=lambda p: p.m**2,
    rules=(SQUARE,),
    values=(RunTimeValue("code", "any integer"),),
    workspace=lambda p: [Region("held", "data", p.m, p.m)],
)


@pytest.fixture(autouse=True)
def flip(monkeypatch):
    read = headers.read
    monkeypatch.setitem(ROUTINES, "flip", FLIP)
    monkeypatch.setattr(headers, "read", lambda name: HEADER if name == "flip.cuh" else read(name))


def check(rng, n, batch, call):
    a = rng.standard_normal((batch, n, n), np.float32)
    result = call(a, code=7)
    assert result._fields == ("a", "info")
    assert np.array_equal(result.a, a.swapaxes(1, 2)) and np.all(result.info == 7)


@pytest.mark.parametrize("execution", [Thread(), Block(BatchesPerBlock(3))], ids=repr)
def test_execute_takes_work_before_info(rng, execution):
    solver = Size(6) + Function("flip") + execution
    check(rng, 6, 6, lambda a, **values: execute(solver, a, **values))


def test_regions_are_aligned_and_do_not_meet():
    regions = Region("r", "real", 3), Region("d", "data", 2, 2, ld=3), Region("s", "room", 20)
    dtype = np.dtype(np.complex64)
    assert list(Workspace(regions).starts(dtype)) == [0, 2, 64, 100]
    assert Workspace(regions).elements(dtype) == 13
    assert Workspace(regions[:2], is_odd=True).elements(dtype) == 9
    assert Workspace(regions[:2], unit=16, is_odd=True).elements(dtype) == 10


def test_work_counts_in_shared_memory():
    solver = Size(6) + Function("flip") + Block(BatchesPerBlock(3))
    assert solver.workspace_size == 3 * 36
    assert solver.shared_memory_size == 2 * 3 * 36 * 4
    assert solver.get_shared_memory_size(8) == 3 * (48 + 36) * 4


def test_work_leaves_shared_memory_only_when_it_does_not_fit(rng):
    small, large = (Size(n) + Function("flip") for n in (20, 250))
    assert not small.plan.has_outside_scratch and large.plan.has_outside_scratch
    assert large.resources().registers > 0
    check(rng, 20, 5, lambda a, **values: run(small, a, **values))
    check(rng, 250, 2, lambda a, **values: run(large, a, **values))


def test_blocks_reuse_the_pool(rng):
    solver = Size(3) + Function("flip")
    plan = next(p for p in one_of_each_kind(solver) if p.schedule.team > 32).with_outside_scratch()
    resident = (200 if ON_GPU else os.cpu_count()) * 2048 // plan.threads
    check(rng, 3, 2 * resident + 1, lambda a, **values: run(solver, a, plan=plan, **values))


def test_native_loop(rng):
    solver = Size(3) + Function("flip")
    check(rng, 3, 5000 * os.cpu_count(), lambda a, **values: solver(a, backend="cpu", **values))


def test_a_value_without_a_default_is_required():
    with pytest.raises(TypeError, match="code is missing"):
        (Size(3) + Function("flip"))(np.eye(3, dtype=np.float32))


@pytest.mark.gpu
def test_work_for_tensors_never_comes_from_cupys_pool():
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a build of PyTorch for CUDA")
    solver, a = Size(250) + Function("flip"), torch.randn(2, 250, 250, device="cuda")
    assert solver.plan.has_outside_scratch
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        for _ in range(3):  # later calls are warm
            assert torch.equal(solver(a, code=7).a, a.mT)
    assert pool.total_bytes() == 0
