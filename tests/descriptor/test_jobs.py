"""Operands that depend on the options, on a made-up routine that copies a matrix to each side."""

import numpy as np
import pytest

from soldx import (
    Block,
    DescriptorError,
    Function,
    Job,
    Kernel,
    Order,
    Range,
    Size,
    Thread,
    Vectors,
)
from soldx._codegen import headers
from soldx._codegen.batched import Access, Layout, batched_source
from soldx._plan import table
from soldx._plan.candidates import candidates
from soldx._routines import ROUTINES
from soldx._routines.record import (
    ANY,
    BIDIAGONAL_DEFAULTS,
    Operand,
    Routine,
    Rule,
    RunTimeValue,
    info,
    square,
    use_under,
)

from ..support.embedding import execute
from ..support.running import BACKEND, fetched, placed, request_of, run

HEADER = """
#include "core/loops.cuh"
template <soldx::job job, class Team, class A, class Side>
__device__ void deliver(Team team, A a, Side side) {
  for_each_element(team, side, [&](int i, int j) {
    side.set(i, j, job == soldx::job::multiply_vectors ? side(i, j) * a(i, j) : a(i, j));
  });
}
template <class Problem, class Team, class A, class U, class Vt, class Info>
__device__ void spread(General, Team team, A a, U u, Vt vt, int il, Info info) {
  deliver<Problem::jobu>(team, a, u);
  deliver<Problem::jobvt>(team, a, vt);
  report(team, info, Problem::range == soldx::range::index ? il : 0);
}
"""
JOBS = ("no_vectors", "all_vectors", "multiply_vectors")
SPREAD = Routine(
    name="spread",
    summary="",
    sizes="Size(n)",
    header="spread.cuh",
    entry="spread",
    operands=(
        Operand("a", "io", square, "", destroyed=True),
        Operand("u", lambda p: use_under(p.jobu), square, ""),
        Operand("vt", lambda p: use_under(p.jobvt), square, ""),
        info("il"),
    ),
    flops=lambda p: p.m**2,
    options={"jobu": JOBS, "jobvt": JOBS, "range": ANY, "fill_mode": ANY},
    defaults=BIDIAGONAL_DEFAULTS,
    option_rules=(Rule(lambda p: {p.jobu, p.jobvt} != {JOBS[2]}, "multiplies one side only"),),
    values=(RunTimeValue("il", "any integer", needed=lambda p: p.range == "index"),),
    values_after=1,
)


@pytest.fixture
def spread(monkeypatch):
    read = headers.read
    monkeypatch.setitem(ROUTINES, "spread", SPREAD)
    monkeypatch.setattr(headers, "read", lambda n: HEADER if n == "spread.cuh" else read(n))
    return Size(4) + Function("spread")


@pytest.fixture
def a(rng):
    return rng.standard_normal((3, 4, 4), np.float32)


@pytest.mark.parametrize("execution", [None, Thread(), Block()], ids=repr)
def test_a_side_is_left_out_written_or_updated(spread, a, execution):
    def call(job, *inputs):
        if execution is None:
            return run(spread + job, *inputs)
        return execute(spread + job + execution, *inputs, extra_ld=1)

    neither = call(Job("no_vectors"), a)
    assert neither._fields == ("a", "u", "vt", "info") and neither[1:3] == (None, None)
    right = call(Job("no_vectors", "all_vectors"), a)
    assert right.u is None and np.array_equal(right.vt, a)
    both = call(Job("multiply_vectors", "all_vectors"), a, a + 1)
    assert np.array_equal(both.u, (a + 1) * a) and np.array_equal(both.vt, a)


def test_a_result_with_gaps_can_be_written_again(spread, a):
    solver = spread + Job("no_vectors", "all_vectors")
    first = solver(placed(a), u=None, backend=BACKEND)
    again = solver(placed(2 * a), out=first, backend=BACKEND)
    assert again.u is None and again.vt is first.vt and np.array_equal(fetched(first.vt), 2 * a)
    with pytest.raises(TypeError, match=r"out\.u must be None"):
        solver(placed(a), out=first._replace(u=placed(a)))
    with pytest.raises(TypeError, match="got u, which its Job or Vectors leaves out"):
        solver(a, u=a)


def test_only_the_chosen_range_needs_its_keywords(spread, a):
    assert np.all(run(spread + Range("index"), a, il=5).info == 5)
    with pytest.raises(TypeError, match="il is missing"):
        (spread + Range("index"))(a)


@pytest.mark.host
def test_execute_without_vectors_takes_either_list(spread):
    text = """extern "C" __global__ void both(float* a, int* info) {
      S::execute(a, 1, info);
      S::execute(a, 5, 1, info);
      S::execute(a, 1, nullptr, a, info);
      S::execute(a, 5, 1, nullptr, 0, nullptr, 0, info);
    }"""
    assert Kernel(text, "both", {"S": spread + Thread()}).resources(900).registers > 0


def test_slots_keep_their_places(spread):
    solver = spread + Job("no_vectors", "all_vectors")
    assert (solver.lda, solver.ldb, solver.ldc, solver.b_size, solver.c_size) == (4, 0, 4, 0, 16)


def test_a_destroyed_operand_is_not_stored(spread):
    solver = spread + Job("all_vectors")
    plan = max(candidates(request_of(solver)), key=lambda plan: len(plan.stages))
    text = batched_source(solver._spec, plan, (Access(Layout()),) * 4)
    assert "staged_a.load" in text and "staged_u.store" in text and "staged_a.store" not in text


def test_table_groups_tell_jobs_apart(spread):
    jobs = Job("no_vectors"), Job("all_vectors"), Job("no_vectors", "all_vectors")
    assert len({table.group_of(request_of(spread + job)) for job in jobs}) == len(jobs)


def test_a_record_may_change_a_default(spread):
    assert spread.fill_mode == "upper" and "fill_mode::upper;" in (spread + Thread()).source("S")


def test_jobs_are_refused_without_a_size(spread, monkeypatch):
    with pytest.raises(DescriptorError, match="takes only"):
        Function("spread") + Job("all_vectors", "some_vectors")
    with pytest.raises(DescriptorError, match="multiplies one side only"):
        Function("spread") + Job("multiply_vectors")
    monkeypatch.delitem(SPREAD.options, "jobvt")
    with pytest.raises(DescriptorError, match="takes one Job, not a pair"):
        Function("spread") + Job("all_vectors", "no_vectors")


def test_the_traits_of_range_order_and_vectors():
    plain, full = Size(2) + Thread(), Range("Value") + Order("BLOCKS") + Vectors(nu=3, nc=1)
    assert (plain.range, plain.order, plain.nv, plain.nu, plain.nc) == ("all", "entire", 0, 0, 0)
    assert (full.range, full.order, full.nv, full.nu, full.nc) == ("value", "blocks", 0, 3, 1)
    assert eval(repr(full)) == full
