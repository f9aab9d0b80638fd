import numpy as np
import pytest

import soldx

from .support import check, run

TEAMS = pytest.mark.parametrize("team", [1, 4, 64])


@TEAMS
def test_each_problem_has_its_own_count_and_stop(rng, team):
    def iterate(a, x, count):
        def swap(i, state):
            u, v, m, total = state
            return v + 0.5 * m @ u, u[::-1], m.T + 0.1 * np.outer(u, v), total + u[0] * i

        def nested(i, y):
            return soldx.loop(i + count % 3, lambda j, z: z + a[j % 5] / (1 + i), y) / 2

        def power(_, state):
            y = a @ a.T @ state[0]
            return y / np.linalg.norm(y), state[1] + 1

        return (
            *soldx.loop(count, swap, (x, 2 * x, a, 0.0)),
            soldx.loop(count, nested, x),
            *soldx.loop(50, power, (x, 0), until=lambda s: (s[1] >= count) | (s[0].max() > 0.7)),
            soldx.loop(count, lambda i, m: m + 0.1 * m @ a, a),
        )

    a, x = rng.uniform(-0.5, 0.5, (11, 5, 5)), rng.uniform(-1, 1, (11, 5))
    check(iterate, a, x, np.array([0, 1, 2, 3, -4, 5, 6, 1, 0, 4, 2]), team=team)


@TEAMS
def test_a_finished_problem_neither_reads_on_nor_is_spoilt(rng, team):
    def total(values, start, count):
        return soldx.loop(count, lambda i, sum: sum + values[start + i], np.zeros(2))

    values, start, count = (
        rng.standard_normal((12, 2)),
        np.array([10, 0, 11, 3]),
        np.array([2, 9, 2, 0]),
    )
    (found,) = run(total, values, start, count, team=team, shared=("values",))
    assert np.isnan(found[2]).all()
    np.testing.assert_allclose(found[[0, 1, 3]], [values[10:].sum(0), values[:9].sum(0), [0, 0]])


@pytest.mark.parametrize("reads_whole", [False, True])
def test_only_a_triangle_of_the_state_is_kept_if_nothing_reads_the_rest(rng, reads_whole):
    posv = soldx.Size(6) + soldx.Precision("f64") + soldx.Function("posv")

    def solved(rows, b):
        def grow(i, gram):
            return gram + rows[i].T @ rows[i] + (gram.T / 8 if reads_whole else 0)

        return posv(soldx.loop(3, grow, np.eye(6)), b).b

    rows, b = rng.standard_normal((3, 3, 4, 6)), rng.standard_normal((3, 6))
    body = soldx.fuse(solved).source(rows, b).partition("// Generated")[2]
    assert ("Part::lower" in body) != reads_whole
    check(solved, rows, b, team=8)


def test_a_long_python_loop_unrolls(rng):
    def long(x):
        for step in range(400):
            x = x * 0.99 + step % 3
        return x

    check(long, rng.standard_normal((3, 2)))
