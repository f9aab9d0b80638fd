"""What a trace's digest tells apart, and what it does not."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import soldx
from soldx._call.operation import signature
from soldx._fuse.digest import digest

pytestmark = pytest.mark.host

A = np.ones((2, 3, 3))


def digests(function, a=A, b=A, **options):
    call, values = soldx.fuse(function, **options)._operation((a, b), {})
    trace = signature(call, values).computation.trace
    return digest(trace), digest(trace, with_values=False)


def iterated(a, b):
    return soldx.loop(5, lambda i, x: soldx.linalg.solve(a, x) + np.eye(3) * i, b)


def test_it_is_the_same_in_another_process():
    script = f"from {__name__} import *; print(*digests(iterated))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], text=True, env=environment, cwd=Path(__file__).parents[2]
    )
    assert tuple(printed.split()) == digests(iterated)


def test_names_lines_and_the_order_of_statements_do_not_count():
    def other(x, y):
        second = np.sin(y)
        return np.cos(x) @ second

    assert digests(other) == digests(lambda a, b: np.cos(a) @ np.sin(b))


def test_functions_that_differ_have_different_structures():
    functions = [
        lambda a, b: a - b,
        lambda a, b: b - a,
        lambda a, b: a - a,
        lambda a, b: a - b.T,
        lambda a, b: a + b,
        lambda a, b: (a + b, a),
        lambda a, b: soldx.linalg.solve_triangular(a, b),
        lambda a, b: soldx.linalg.solve_triangular(a, b, lower=True),
        lambda a, b: soldx.loop(5, lambda i, s: (s[0] @ s[1], s[0]), (a, b)),
        lambda a, b: soldx.loop(5, lambda i, s: (s[0] @ s[1], s[1]), (a, b)),
        lambda a, b: soldx.loop(6, lambda i, s: (s[0] @ s[1], s[1]), (a, b)),
    ]
    found = [digests(f) for f in functions] + [digests(functions[0], b=A.astype("f4"))]
    assert len({structure for _, structure in found}) == len(found)


def test_only_the_full_digest_sees_values():
    def scaled(factor):
        return digests(lambda a, b: a.sum() * factor)

    def gathered(length):
        return digests(lambda a, b: b[a], np.int32([0]), np.ones((length, 2)), shared="b")

    table = np.sqrt(np.arange(5000.0))
    for one, other in (
        (scaled(2.5), scaled(3.5)),
        (scaled(table), scaled(np.where(table == 50, 0, table))),
        (gathered(7), gathered(9)),
    ):
        assert one[0] != other[0] and one[1] == other[1]
