"""Seeded random programs on 3 x 3 matrices, differentiated twice."""

import numpy as np
import pytest

import soldx
from tests.derive import test_pullbacks as pullbacks
from tests.support.running import FULL

from .differences import assert_close, check, inner, interpreted, like, slope

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")  # in untaken branches

EYE = np.eye(3)


def _order(a):
    return np.argsort(a[0].real + np.array([0, 1e-2, 2e-2]))


def _definite(a):
    return a @ a.conj().T + EYE


def _updated(a, b):
    a = a.copy()
    a[_order(b)[0], 1:] *= b[0, :2]
    return a


STEPS = [
    lambda a, b: a * b.conj() - a,
    lambda a, b: a @ b.T,
    lambda a, b: np.sin(a) / (2 + abs(b) ** 2),
    lambda a, b: a[::-1] * b.sum(0) + b[1, 2],
    lambda a, b: np.where(a.real > 0.01, np.sqrt(a), b),
    lambda a, b: a[_order(b) // 2] + soldx.take(b, _order(a), _order(a) > 0),
    lambda a, b: np.concatenate([a[:, :1], np.cumsum(b, 1)[:, 1:]], 1),
    lambda a, b: np.tril(a) + np.diag(b.prod(1)),
    _updated,
]
SOLVERS = [
    lambda a, b: np.linalg.solve(4 * EYE + a, b),
    lambda a, b: np.linalg.cholesky(_definite(a)) * b,
    lambda a, b: np.linalg.slogdet(_definite(a))[1] * b,
    lambda a, b: np.linalg.eigvalsh(_definite(a) + np.diag([0, 2, 4])) * b,
]


def program(rng, steps, depth=0):
    """A function of two matrices that gives a third, with elements of modest size."""
    chosen = []
    for count in range(2, 5 - depth):
        kind = rng.integers(8) if depth < 2 - (not FULL) else 7
        step = _looped(kind, program(rng, steps, depth + 1)) if kind < 4 else None
        chosen.append((step or steps[rng.integers(len(steps))], count - 1, rng.integers(count)))

    def run(*values):
        for step, first, second in chosen:
            new = step(values[first], values[second]) + values[0] / 4
            values = *values, new / (1 + np.linalg.norm(new) / 4)
        return values[-1]

    return run


def _looped(kind, inside):
    def fixed(a, b):
        return soldx.loop(3, lambda i, y: inside(y, b) + b[i], a)

    def counted(a, b):
        return soldx.loop(1 + _order(b)[0], lambda i, s: (inside(*s), s[0]), (a, b))[0]

    def stopped(a, b):
        start = a, 1 + abs(b[0, 0])
        return soldx.loop(9, lambda i, s: (inside(b, s[0]), s[1] / 2), start, lambda s: s[1] < 0.3)[
            0
        ]

    def scanned(a, b):
        last, rows = soldx.scan(lambda y, row: (inside(y, a * row), y[0] * row), a, b)
        return last + rows

    return (fixed, counted, stopped, scanned)[kind]


def drawn(seed):
    rng = np.random.default_rng(seed)
    function = program(rng, STEPS + SOLVERS * (seed % 4 > 1))
    return rng, function, like(np.zeros((2, 3, 3), complex if seed % 2 else float), rng) / 2


@pytest.mark.host
@pytest.mark.parametrize("seed", range(200 if FULL else 14))
def test_first_and_second_derivatives_match_differences(seed):
    rng, function, x = drawn(seed)
    check(lambda x: function(x[0], x[1]), x, rng)


@pytest.mark.parametrize("seed", range(1001, 1040 if FULL else 1002))
def test_compiled_pullbacks_with_a_shared_argument_match_differences(seed):
    rng, function, (a, b) = drawn(seed)
    batch = a + like(np.stack([a] * 5), rng) / 2
    weights, along, across = like(batch, rng), like(b, rng), like(batch, rng)
    fused = soldx.fuse(lambda a, b: function(a, b), shared="b")
    first = *fused._operation((batch, b), {}), (0, 1), [weights]
    by_a, by_b = pullbacks.call(*pullbacks.pullback_of(*first))

    def loss(batch, b):
        return inner(weights, np.stack([function(a, b) for a in batch]))

    assert_close(inner(by_a, across), slope(lambda x: loss(x, b), batch, across), "by each")
    assert_close(inner(by_b, along), slope(lambda x: loss(batch, x), b, along), "by the shared")
    if FULL:
        second = pullbacks.second_gradient(*first, 1, [0 * batch, along])
        each = interpreted(soldx.grad(lambda a, b, w: inner(w, function(a, b)), 1), a, b, a)
        wanted = slope(lambda x: sum(map(each, batch, [x] * 5, weights)), b, along)
        assert_close(second, wanted, "twice")
