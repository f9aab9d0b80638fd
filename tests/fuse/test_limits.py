"""Long traces: the limit, and below it work and memory that grow in proportion."""

import os
import signal
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import soldx
from soldx._call.runner import target_of
from soldx._fuse import Fused
from soldx._fuse.cut.routing import plan_of, uncut
from soldx._fuse.plan.occupancy import Occupancy, lowest_gap, parts
from soldx._fuse.trace import recording

from .support import check

A = np.ones((2, 4, 4))


def unrolled(step, count):
    def function(a, x):
        for _ in range(count):
            x = step(a, x)
        return x

    return function


@pytest.mark.parametrize(
    ("step", "words"), [(lambda a, x: a @ x, "2,000 products"), (lambda a, x: -x, "20,000 op")]
)
def test_an_endless_trace_is_refused(step, words):
    with pytest.raises(ValueError, match=rf"(?s)at most {words}.*soldx.loop.*test_limits.py"):
        soldx.fuse(unrolled(step, 10**12))(A, A)


def stacked_and_read(count):
    def function(a, x):
        terms = np.stack([(x := a @ x).sum() for _ in range(count)])
        return [terms[at] * x for at in range(count)]

    return function


def wide_state(count):
    def function(a, x):
        state = tuple(x[0, 0] + at for at in range(count))
        return soldx.loop(3, lambda i, s: tuple(map(np.add, s, (*s[1:], 1))), state)

    return function


LONG = {
    "products": lambda n: unrolled(lambda a, x: a @ x, n),
    "in place": lambda n: unrolled(lambda a, x: x / x.sum(), n),
    "squares": lambda n: unrolled(lambda a, x: x * x, n),
    "rolls": lambda n: unrolled(lambda a, x: np.concatenate([x[3:], x[1:3], x[:1]]), n),
    "indices": lambda n: unrolled(lambda a, x: x + a[x[0, 0].astype(int)], n),
    "routines": lambda n: unrolled(lambda a, x: x + POTRF(a).a, n),
    "loops": lambda n: unrolled(lambda a, x: soldx.loop(2, lambda i, s: s + a, x), n),
    "all live": stacked_and_read,
    "wide state": wide_state,
}
POTRF = soldx.Size(4) + soldx.Precision("f64") + soldx.Function("potrf") + soldx.Block()


def lines_run(action):
    """Of Python, which measures work with no clock."""
    count, previous = 0, sys.gettrace()

    def note(frame, event, argument):
        nonlocal count
        count += 1
        return note

    sys.settrace(note)
    try:
        action()
    finally:
        sys.settrace(previous)
    return count


@pytest.mark.host
@pytest.mark.parametrize("name", LONG)
def test_work_grows_in_proportion(name, monkeypatch):
    monkeypatch.setattr("soldx._fuse.plan.planning.TEAMS", (32,))
    soldx.fuse(LONG[name](1)).source(A, A)  # which fills the caches
    few, many = (lines_run(lambda n=n: soldx.fuse(LONG[name](n)).source(A, A)) for n in (70, 210))
    assert many < 3.5 * few


@pytest.mark.host
def test_a_long_chain_needs_no_recursion():
    text = soldx.fuse(unrolled(lambda a, x: x + a, 3000)).source(A, A)
    assert text.count("a_in[") == 3000


ACCUMULATIONS = [
    lambda a, x: 0.5 * x + (0.25 * a + 0.125 * a @ a) @ x,
    lambda a, x: x + a @ x,
    lambda a, x: x - (a @ x).T / 8,
    lambda a, x: x + (a @ x)[0],
]


@pytest.mark.parametrize("step", ACCUMULATIONS)
def test_an_unrolled_accumulation_holds_no_more_for_more_steps(step, rng):
    def held(count):
        kinds = [recording.ArrayKind((32, 32), A.dtype, False)] * 2
        trace = recording.trace(unrolled(step, count), ["a", "x"], kinds)
        return plan_of(uncut(trace).tasks[0], 1, target_of("cpu", -1)).placement.bytes / (
            32 * 32 * 8
        )

    assert held(30) == held(5) <= 4
    check(unrolled(step, 4), *rng.standard_normal((2, 5, 6, 6)), team=32)


def test_held_concatenations_are_right(rng):
    a = rng.standard_normal((3, 4, 4))
    check(LONG["rolls"](5), a, a, team=8)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 12), st.integers(0, 9)), max_size=12))
def test_each_array_takes_the_lowest_gap(arrays):
    occupancy, cells = Occupancy(32), np.zeros((33, 200), bool)
    for first, length, count in arrays:
        span, life = (first, first + length), cells[first : first + length + 1]
        start = lowest_gap(occupancy.during(span), count)
        assert start == next(at for at in range(200) if not life[:, at : at + count].any())
        occupancy.take(span, parts(start, count))
        life[:, start : start + count] = True


@pytest.mark.host
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_another_thread_traces_can_trace():
    parent, entered, leave = os.getpid(), threading.Event(), threading.Event()

    def waiting(x):
        if os.getpid() == parent:
            entered.set()
            leave.wait()
        return x + 1

    fused = Fused(waiting)
    (thread := threading.Thread(target=fused.source, args=[A])).start()
    entered.wait()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            os._exit("soldx_fused_waiting" not in fused.source(A))
        finally:
            os._exit(2)
    leave.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
