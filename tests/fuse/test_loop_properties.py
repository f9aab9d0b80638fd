"""Seeded random loops, scans and scatters, against NumPy."""

import itertools
import random

import numpy as np
import pytest

import soldx
from soldx._fuse.ir import graph as g
from soldx._fuse.trace import recording

from . import differential as d

_NARROW = {
    "x": np.array([[1, 2, 3], [0, -1, 5], [7, 7, 7]], np.int8),
    "count": np.array([3, 0, 1]),
    "n": 100,
}
_FIRST_PASSES = [
    ("s * s // 100 + x[i]", "100"),
    ("(s + s) // 4 + x[i]", "n"),
    ("np.add(s, s).astype('i8').astype('i1') // 3 + (np.square(s) > 9999) + x[i]", "100"),
    ("s * (x[i] + 5) + np.int64(1)", "100"),
    ("s * (x[i] + 5) + np.float32(1)", "100"),
    ("s * s % 7 + x[i].astype('f')", "2**30"),
    ("soldx.loop(1, lambda j, t: t * t // 100 + x[j], s)", "100"),
    ("(s + s > 1) & (x[i] > 0)", "True"),
    ("(s | s) + (s | s) + x[i]", "True"),
    ("(i > 0) | (s + s == 2)", "True"),
    ("np.where(~s, x[i] > 0, x[i] < 0)[()]", "False"),
    ("s + 1", "True"),
]


@pytest.mark.parametrize("compiled", [False, True])
def test_the_first_pass_sees_pythons_numbers(compiled):
    forms = [
        "soldx.loop(3, lambda i, s: {}, {})",
        "np.float64(1) * soldx.loop(count, lambda i, s: {}, {}, until=lambda s: s == 51)",
        "soldx.scan(lambda s, i: ({0}, np.float64(1) * s), {1}, np.arange(3), reverse=True)",
    ]
    pairs = _FIRST_PASSES[:: 4 if compiled else 1]
    cases = [form.format(*pair) for form, pair in itertools.product(forms, pairs)]
    d.compare(cases, _NARROW, compiled=compiled)


def test_what_one_pass_apart_cannot_mend_is_refused():
    cases = [
        "soldx.loop(3, lambda i, s: (s[1], s[0] * s[0] // 100 + x[i]), (100, 100))",
        "soldx.loop(3, lambda i, s: ~s, True)",
    ]
    wrong, refused = d.differences(cases, _NARROW, compiled=False)
    assert (wrong, list(refused)) == ({}, cases)


@pytest.mark.parametrize(
    ("body", "start"),
    [("s + x[i]", 0), ("s | (x[i] > 0)", False), ("0.9 * s + x[i] * np.float32(2)", 0)],
)
def test_a_usual_loop_stays_one_loop(body, start):
    def function(x):
        return soldx.loop(3, eval(f"lambda i, s: {body}", {"x": x, "np": np}), start)

    trace = recording.trace(function, ["x"], [d._kind(_NARROW["x"])])
    assert sum(isinstance(node, g.Loop) for node in trace.nodes) == 1


def _statement(pick):
    """It reads and changes `a`, `b` and `s` in a body whose counter is `i`."""

    def row():
        return pick(["i", "i + 1", "29 - i", "at[i]", "3", "at[i] // 2"])

    def place():
        r, name = row(), pick("ab")
        vectors = [f"{r}", f"{r}, ::-1", f"at[:3], {pick('012')}", f"{r} + np.arange(3), 1"]
        return f"{name}[{pick([*vectors, '4:7, i % 3', 'at[2:5] % 2, ..., 0'])}]"

    value = pick(
        [f"1 * {place()}", f"{place()} / 2 + s", "s", "x[i]", "x[29 - i] - s", "a.sum(0) / 40"]
    )
    target = place()
    return pick(
        [
            f"{target} = {value}",
            f"{target} += {value}",
            f"s = s / 2 + {value}",
            f"np.add.at({target[0]}, np.s_[{target[2:]}, {value})",
            f"t = {target}.copy(); {target} = s; s = t",
            f"a = a.copy(); a[{row()}] = s",
            "a = a * 0.5",
            "soldx.loop(i % 3, lambda j, _: np.add.at(b, i + j, x[j]), None)",
            f"s = soldx.scan(lambda t, y: (t / 2 + y, t), s, a, reverse=True)[1][{row()}]",
        ]
    )


def _program(seed):
    pick = random.Random(seed).choice
    lines = "".join(f"    {_statement(pick)}\n" for _ in range(pick([1, 2, 4])))
    run = pick(
        [
            "soldx.loop(count, lambda i, state: body(state, i)[0], start)",
            "soldx.loop(9, lambda i, z: body(z, i)[0], start, until=lambda z: z[1][0] > 1)",
            f"soldx.scan(body, start, np.arange(12), reverse={pick([True, False])})",
        ]
    )
    return (
        f"b = np.vstack([x] * {pick([2, 2, 12])}); start = b + 1, x[0]\n"
        f"def body(state, i):\n    a, s = state\n{lines}    return (a, s), (s, a[i])\n{run}, b"
    )


def _arguments():
    rng = np.random.default_rng(0)
    x, at = rng.uniform(-1, 1, (3, 30, 3)), rng.integers(0, 30, (3, 30))
    return {"x": x, "at": at, "count": np.array([7, 0, 12])}


def test_random_loops_over_long_arrays_are_traced_right():
    d.compare(list(map(_program, range(100, 125))), _arguments(), compiled=False, ulps=1e5)


@pytest.mark.parametrize("team", [8, 32, 64])
def test_random_loops_over_long_arrays_run_right(team):
    d.compare([_program(team + seed) for seed in range(4)], _arguments(), team=team, ulps=1e5)
