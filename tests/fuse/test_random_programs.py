"""Seeded random programs, fused and in NumPy.

A program draws every choice from its own seed and from shapes, so both runs make the same ones.
"""

import random

import numpy as np
import pytest

import soldx
from soldx._fuse import Fused, is_traced
from tests.support.routes import WAYS, forced
from tests.support.running import BACKEND, FULL

from .support import check

SIZES = (3, 7, 18)


def tamed(x):
    """Keeps values near 1, so that one tolerance serves every program."""
    return x / (1 + abs(x).max())


def solve(a, b):
    if not is_traced(a):
        return np.linalg.solve(a, b)
    kind = soldx.Precision("f64") + soldx.Type("complex" if a.dtype.kind == "c" else "real")
    return (soldx.Size(len(a), len(a), b.shape[1]) + kind + soldx.Function("posv"))(a, b).b


class Program:
    def __init__(self, seed, pool, index, count):
        self.draw, self.pool, self.index, self.count = random.Random(seed), pool, index, count

    def matrix(self, rows=None, cols=None):
        """A recent value, cut or repeated to fit."""
        x = self.pool[-1 - min(len(self.pool) - 1, int(self.draw.expovariate(0.4)))]
        x = x.T if self.draw.random() < 0.3 else x
        for axis, wanted in enumerate((rows, cols)):
            if wanted and wanted > x.shape[axis]:
                x = np.concatenate([x] * -(-wanted // x.shape[axis]), axis)
            if wanted and wanted < x.shape[axis]:
                x = x[-wanted:] if axis == 0 else x[:, :wanted]
        return x

    def elementwise(self, x):
        y = self.matrix(*x.shape)
        return self.draw.choice(
            [
                lambda: x + y,
                lambda: x * y.conj() - 0.5,
                lambda: np.exp(x) / (2 + abs(y)),
                lambda: x - y[0],
                lambda: x * y[:, :1] + y[-1, 0],
                lambda: np.where(np.arange(x.shape[1]) % 3 < self.count, x, y),
                lambda: np.maximum(x.real, y.real) + x,
            ]
        )()

    def rearranged(self, x):
        options = x[::-1], x.reshape(x.shape[::-1]), np.tril(x), np.roll(x, 2, 1)
        return self.draw.choice(options)

    def product(self, x):
        return tamed(
            x @ self.matrix(x.shape[1], self.draw.choice((1, *SIZES))) + self.matrix(len(x), 1)
        )

    def reduced(self, x):
        axis = self.draw.randrange(2)
        reduce = self.draw.choice([np.sum, np.mean, np.linalg.norm])
        return tamed(x - reduce(x, axis=axis, keepdims=True))

    def gathered(self, x):
        rows = self.index % len(x)
        return self.draw.choice([x[rows], soldx.take(x, self.index, self.index < len(x))])

    def solved(self, x):
        spd = x @ x.conj().T + len(x) * np.eye(len(x))
        return tamed(solve(spd, self.matrix(len(x), 2).astype(spd.dtype)))

    def looped(self, x):
        seed, state = self.draw.random(), (x, self.matrix())

        def body(i, state):
            inner = Program(seed, [*self.pool[-2:], *state], self.index + i, self.count // 2)
            inner.grow(3, STEPS[: -1 if seed < 0.7 else None])
            return tuple(inner.matrix(*old.shape).astype(old.dtype) for old in state)

        first, second = soldx.loop(2 if seed < 0.25 else self.count, body, state)
        self.pool.append(second)
        return first

    def grow(self, count, steps):
        for _ in range(count):
            self.pool.append(self.draw.choice(steps)(self, self.matrix()))


STEPS = [
    *[Program.elementwise] * 3,
    *[Program.product] * 2,
    *(Program.rearranged, Program.reduced, Program.gathered, Program.solved, Program.looped),
]


def drawn(seed):
    """A program and its arguments."""

    def program(a, b, index, count):
        made = Program(seed, [a, b], index, count)
        made.grow(8, STEPS)
        return made.pool[-1], made.pool[-2] + made.pool[-3].sum(), made.matrix()

    rng = np.random.default_rng(seed)
    a, b = (rng.uniform(-1, 1, (9, *rng.choice(SIZES, 2))) for _ in range(2))
    if seed % 5 == 0:
        a, b = a + 1j * a[::-1], b - 0.5j * b[::-1]
    return program, (a, b, rng.integers(0, 20, (9, 5)), rng.integers(0, 4, 9))


@pytest.mark.parametrize("seed", range(400 if FULL else 12))
def test_a_random_program_agrees_with_numpy(seed):
    program, arguments = drawn(seed)
    team = (2, 32, None, 8, 128, 16, 64)[seed % 7]
    try:
        Fused(program, team=team).source(*arguments)
    except LookupError:  # too large for so small a team
        team = None
    backend = "cpu" if seed % 14 == 2 else BACKEND
    check(program, *arguments, team=team, backend=backend, ulps=1e6)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(100) if FULL else (1, 5))
def test_it_does_by_any_route(seed, way):
    program, arguments = drawn(seed)
    with forced(way):
        check(program, *(x[:3] for x in arguments), ulps=1e6)
