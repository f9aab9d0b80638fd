import numpy as np
import pytest

import soldx
from soldx._fuse import Fused
from tests.support.routes import forced

from .support import check, run

TEAMS = pytest.mark.parametrize("team", [1, 4, 64])


def smoother(f, ys, x):
    """Forward, and then back over what that kept."""

    def forward(state, y):
        x = f @ state["x"] + y
        return {"n": state["n"] + 1, "x": x}, (x, {"energy": x @ x, "none": None})

    last, (xs, more) = soldx.scan(forward, {"x": x, "n": 0}, ys)

    def back(s, pair):
        s = (s + pair[0]) / (2 + pair[1])
        return s, s[::-1]

    first, smooth = soldx.scan(back, last["x"], (xs, more["energy"]), reverse=True)
    return last["n"], xs, first, smooth


def smoother_arguments(rng, length):
    return [rng.uniform(-0.5, 0.5, (37, *shape)) for shape in ((3, 3), (length, 3), (3,))]


@pytest.mark.parametrize(("team", "length"), [(1, 70), (4, 70), (64, 70), (1, 3), (8, 3), (2, 0)])
def test_later_steps_read_what_a_scan_kept(rng, team, length):
    check(smoother, *smoother_arguments(rng, length), team=team)


@pytest.mark.parametrize("route", ["cut", "pool"])
def test_scans_and_scatters_take_any_route(rng, route):
    def spread(f, ys, x):
        xs = smoother(f, ys, x)[3]
        counts = np.zeros(1500, like=x)
        np.add.at(counts, (abs(xs[:, 0]) * 1000).astype(int), xs[:, 1])
        return 2 * xs, counts + 1, xs.sum(0)

    with forced(route):
        check(spread, *(a[:2] for a in smoother_arguments(rng, 3000)), ulps=1e4)


def test_a_scan_runs_on_the_cpu(rng):
    check(smoother, *smoother_arguments(rng, 70), backend="cpu")


@TEAMS
def test_scans_nest_in_scans_and_in_loops_of_any_count(rng, team):
    def nested(a, count):
        def sums(total, row):
            total, partial = soldx.scan(lambda s, x: (s / 2 + x, s), total, row, reverse=True)
            return total, partial

        def again(i, m):
            return soldx.scan(sums, 0.0, m)[1] + a / (1 + i)

        powers = soldx.scan(lambda p, _: (p * a[0, 0], p), 1, length=40)[1]
        return soldx.loop(count, again, a), powers

    check(nested, rng.standard_normal((5, 3, 40)), np.array([2, 0, 3, 1, -1]), team=team)


@TEAMS
def test_a_failed_problem_spoils_all_that_it_kept(rng, team):
    def walk(table, steps):
        return soldx.scan(lambda s, i: (s + table[i], s), 0.0, steps)[::-1]

    table, steps = rng.standard_normal((3, 5)), rng.integers(0, 5, (3, 90))
    steps[1, 80] = 5
    path, end = run(walk, table, steps, team=team)
    assert np.isnan(path[1]).all()
    for at in 0, 2:
        np.testing.assert_allclose([*path[at, 1:], end[at]], table[at, steps[at]].cumsum())


def test_a_long_result_needs_no_scratch_and_a_long_intermediate_no_shared_memory():
    def totals(xs):
        return soldx.scan(lambda s, x: (s + x, s), xs[0], xs)[1]

    def twice(xs):
        return soldx.scan(lambda s, x: (s + x, None), xs[0], totals(xs), reverse=True)[0]

    xs = np.broadcast_to(np.float32(1), (64, 100_000, 2))
    for function, scratch in (totals, 0), (twice, xs.nbytes):
        plan = Fused(function, team=1).plan(xs[:32])
        assert (len(plan), plan[0].shared_bytes, plan.scratch_bytes) == (1, 0, scratch // 2)


def test_a_scan_that_keeps_nothing_serves_shared_arrays_of_any_length(rng):
    traces = []

    def horner(x, c, d):
        traces.append(0)
        return soldx.scan(lambda s, p: (s * x + p[0] * p[1], None), 0.0, (c, d), reverse=True)[0]

    def terms(x, c):
        return soldx.scan(lambda s, k: (s * x, s * k), 1.0, c)[1]

    fused, kept = soldx.fuse(shared=("c", "d"))(horner), soldx.fuse(shared="c")(terms)
    x = rng.random(3)
    for n in 0, 4, 9:
        c = rng.random(n)
        np.testing.assert_allclose(fused(x, c, c), np.polyval(c[::-1] ** 2, x))
        np.testing.assert_allclose(kept(x, c), c * x[:, None] ** np.arange(n))
    assert len(traces) <= 2
    assert np.isnan(fused(x, c, c[1:])).all()


@pytest.mark.parametrize("wrap", [soldx.fuse, lambda f: lambda x: f(x[0])])
@pytest.mark.parametrize(
    ("function", "error", "text"),
    [
        (lambda x: soldx.scan(lambda s, _: (s, s), x), ValueError, "given none"),
        (lambda x: soldx.scan(lambda s, _: (s, s), x, (x, x[1:])), ValueError, r"\[3, 2\]"),
        (lambda x: soldx.scan(lambda s, _: (s, s), x, x, 4), ValueError, r"\[3, 4\]"),
        (lambda x: soldx.scan(lambda s, _: (s, s), x, None, -1), ValueError, "negative"),
        (lambda x: soldx.scan(lambda s, _: (s, s), x, x[0]), ValueError, "first axis"),
        (lambda x: soldx.scan(lambda s, _: s, x, x), TypeError, r"\(state, y\)"),
    ],
)
def test_a_bad_scan_is_refused(wrap, function, error, text):
    with pytest.raises(error, match=text):
        wrap(function)(np.ones((2, 3)))


def test_a_traced_length_is_refused():
    with pytest.raises(TypeError, match="static="):
        soldx.fuse(lambda x, n: soldx.scan(lambda s, _: (s, s), x, length=n))(np.ones(2), 3)


def recurrences(x, order, count):
    out, rows = np.zeros(1200, like=x), np.ones((40, 3), like=x)

    def fill(i, swapped):
        out[i + 1] = out[i] / 2 + x[i]
        rows[i % 40, 1:] += rows[order[i] % 40, :2] / 8
        soldx.loop(2, lambda j, _: np.add.at(out, 1199 - j, x[i]), None)
        swapped[i], swapped[order[i]] = swapped[order[i]], swapped[i]
        return swapped

    return soldx.loop(count, fill, x.copy()), out, rows


def recurrence_arguments(rng):
    return rng.random((5, 100)), rng.integers(0, 100, (5, 100)), np.array([100, 0, 7, 99, 1])


@TEAMS
def test_a_loop_sets_single_elements_of_long_arrays(rng, team):
    check(recurrences, *recurrence_arguments(rng), team=team)


def test_no_pass_of_such_a_loop_goes_through_a_whole_array(rng):
    text = soldx.fuse(recurrences).source(*recurrence_arguments(rng)).partition("// Generated")[2]
    loop = text[text.index("#pragma unroll 1") : text.rindex("element =")]
    assert not any(f"<{size}>" in loop for size in (100, 120, 1200))


@pytest.mark.parametrize("team", [4, 64])
def test_repeated_indices_are_taken_in_order(rng, team):
    def scattered(at, w):
        sums, last, grid = np.zeros(2000, w.dtype, like=w), np.zeros((50, 2), like=w), w.copy()
        np.add.at(sums, at, w[:, 0])
        last[at] = w
        np.add.at(grid, (at, at % 2), w[::-1, 1])
        return sums, last, grid

    w = (rng.standard_normal((3, 300, 2)) * 10.0 ** rng.integers(-4, 4, (3, 300, 2))).astype("f")
    check(scattered, rng.integers(0, 50, (3, 300)), w, team=team, ulps=0)


@pytest.mark.parametrize("length", [192, 131])
def test_a_lone_thread_moves_the_rows_of_several_passes_together(rng, length):
    def walks(a, b, flags, count):
        def light(s, x):
            return s / 2 + x[0], (s + x[1], x[2])

        def heavy(m, x):
            m = m @ m.T / (9 + (m * m).sum()) + x[0] * np.eye(5, dtype="f") + x[1].sum()
            return m, (m[0, :3], m[1, 1], m[2:, 3:])

        return (
            *(soldx.scan(light, a[0], (a, b, flags), reverse=back)[1] for back in (False, True)),
            soldx.scan(heavy, np.eye(5, dtype="f"), (a, b), reverse=True)[1],
            soldx.loop(count, lambda i, s: s / 2 + b[i + 3] - a[i] + b[i, 1], b[0]),
            soldx.scan(light, a[0], (a, soldx.scan(light, a[0], (a, b, a))[1][0], a))[1],
        )

    a, b = (rng.uniform(0, 1, (35, length, *row)).astype("f") for row in ((), (3,)))
    check(walks, a, b, a > 0.5, rng.integers(0, length - 2, 35), team=1)
