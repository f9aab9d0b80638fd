"""Each rule against differences, and the points at which one is easily finite and wrong."""

import numpy as np
import pytest

import soldx
from soldx._fuse.derive import slopes, tapes
from soldx._fuse.ir.ufuncs import FORMULAS

from .differences import check, evaluated, like

pytestmark = pytest.mark.host

SPELT_OTHERWISE = {
    "cast": lambda x: x[0].astype(complex),
    "where": lambda x: np.where(x[0].real > x[1].real, x[0], x[1] ** 2),
    "real": lambda x: x[0].real,
    "imag": lambda x: x[0].imag,
    "mantissa": lambda x: np.frexp(x[0] * 100)[0],
    "ldexp": lambda x: np.ldexp(x[0], 3),
    "arccosh": lambda x: np.arccosh(1 + x[0]),
    "complex": lambda x: _with_imaginary_part(x[0] + 0j, x[1]),
}
WITHOUT_SLOPE = ("is", "equal", "not_equal", "less", "greater", "signbit", "exponent")


def _with_imaginary_part(z, part):
    z.imag = part
    return z


def _ufunc(name):
    ufunc = getattr(np, name, None) or getattr(pytest.importorskip("scipy.special"), name)
    return lambda x: ufunc(*x[: ufunc.nin])


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (kind, name)
        for kind in "fc"
        for name in FORMULAS[kind]
        if not name.startswith(WITHOUT_SLOPE)
    ],
)
def test_every_elementwise_operation_has_its_slope(kind, name, rng):
    assert name in slopes.SLOPES or name in slopes.STEPS
    x = rng.uniform(0.1, 0.9, (2, 3))
    x = x + 1j * rng.uniform(-1, 1, x.shape) if kind == "c" else x
    function = SPELT_OTHERWISE.get(name) or _ufunc(name)
    check(lambda x: function(x) * x[1], x, rng)


def _changed(x):
    y = np.sin(x)
    row = y[1]
    row *= y[2]
    y[::2, 1:] = x[:2, :3] ** 2
    y.ravel()[1:10:3] += x[0, :3]
    return y


def _long(x):
    return np.concatenate([np.sin(k * x).ravel() for k in range(1, 8)])


def _index(x):
    return np.argsort(x[0].real)


SHAPES = {
    "slices": lambda x: x[1:, ::-1][:, 1:3] * x[0, ::2] * x[2, 3::-3],
    "diagonals": lambda x: np.diag(np.diagonal(x, 1)) @ x + np.trace(x) * np.triu(x),
    "reshaped": lambda x: x.T.reshape(2, 6)[:, None] * x.reshape(2, 1, 6),
    "joined": lambda x: np.stack([x[0], x[1] * x[2]], -1) @ np.hstack([x[:2], x[1:]]),
    "products": lambda x: (x @ x.conj().T) @ x @ x[0],
    "sums": lambda x: x.sum(0) * x.mean() + x.var(0) + np.cumsum(x * x, 0),
    "norms": lambda x: np.linalg.norm(x, axis=1) * np.linalg.norm(x[0], 3),
    "extremes": lambda x: abs(x).max(0) * x.real.min() + np.clip(x.real, -0.5, 0.5),
    "product of terms": lambda x: x.prod(1),
    "sorted": lambda x: np.sort(x.real, 1) ** 2,
    "gathered": lambda x: x[:, _index(x) // 2] * x[_index(x) % 3, _index(x)],
    "taken": lambda x: soldx.take(x * x, _index(x), _index(x) < 3),
    "in place": _changed,
    "long table": lambda x: _long(x)[_index(x) * 20],
}


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("name", SHAPES)
def test_nodes_that_move_and_join_elements(name, dtype, rng):
    check(SHAPES[name], like(np.zeros((3, 4), dtype), rng), rng)


@pytest.mark.parametrize("length", [4, 84])
@pytest.mark.parametrize("method", ["set", "add", "multiply", "min", "max"])
def test_updates_at_indices_that_repeat(method, length, rng):
    def function(x):
        place = _long(x)[:length].at[np.array([1, 3, 1, 0]) + 0 * _index(x)]
        return getattr(place, method)(x[1] ** 2) ** 2

    x = rng.standard_normal((3, 4))
    check(function, x, rng, plain=lambda x: evaluated(function, x))


def _iterated(x, count, until=None):
    def body(i, state):
        y, z = state
        return np.sin(y * x[i % 3]) + z, 0.5 * z * x[0, 0] + 0.1

    return soldx.loop(count, body, (x[0], x[1, 1]), until)[0]


def _scanned(x):
    def body(y, row):
        return np.cos(y) * row + x[0, 0], y * row

    last, kept = soldx.scan(body, x[0], x, reverse=True)
    return soldx.scan(body, last, kept)[1]


LOOPS = {
    "fixed": lambda x: _iterated(x, 7),
    "none": lambda x: _iterated(x, -_index(x)[0]),
    "counted at run time": lambda x: _iterated(x, 9 + _index(x)[0]),
    "until": lambda x: _iterated(
        x, 50, lambda state: abs(state[1] - 0.1 / (1 - x[0, 0] / 2)) < 1e-3
    ),
    "nested": lambda x: soldx.loop(5, lambda i, y: _iterated(x * y, i), x[2]),
    "scans": _scanned,
}


@pytest.mark.parametrize("rows", [None, 2])
@pytest.mark.parametrize("name", LOOPS)
def test_loops_with_whole_stores_and_with_checkpoints(name, rows, rng, monkeypatch):
    if rows:
        for limit, value in ("WHOLE_BYTES", 0), ("FEWEST_ROWS", rows), ("MOST_ROWS", rows):
            monkeypatch.setattr(tapes, limit, value)
    check(LOOPS[name], rng.uniform(-1, 1, (3, 4)), rng)


def hessian(function):
    return soldx.jacobian(soldx.grad(function))


@pytest.mark.parametrize(
    ("function", "x", "wanted"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), x).sum(), [4, 0, -1], [0.25, 1, 1]),
        (lambda x: np.where(x > 0, x * np.log(x), 0).sum(), [1, 0], [1, 0]),
        (lambda x: np.sqrt(np.maximum(x, 0)).sum(), [4, -1], [0.25, 0]),
        (lambda x: np.where(x[0] > 0, np.log(x).sum(), x[1]), [-1, 0], [0, 1]),
        (lambda x: np.where(x[0] > 0, soldx.loop(2, lambda i, y: y**0.5, x[0]), 0), [-1], [0]),
        (
            lambda x: np.where(x > 0, (np.sqrt(x)[:, None] * [1, 1]) @ np.tri(2), 0)[0, 0],
            [4, 1],
            [0.5, 0],
        ),
        (
            lambda x: soldx.loop(2, lambda i, s: (s[0] + s[1], np.sqrt(s[0] - 2)), (x[0], -x[1]))[
                0
            ],
            [3, 2],
            [1.5, -1],
        ),
        (
            lambda x: soldx.loop(2, lambda i, y: np.where(x > i, x**0.5, y), x).sum(),
            [4, -1],
            [0.25, 1],
        ),
        (lambda x: x.prod(), [0, 2, 3], [6, 0, 0]),
        (lambda x: x.max() + abs(x[2]), [1, 1, 0], [0.5, 0.5, 0]),
        (lambda x: np.linalg.norm(x), [0, 0], [0, 0]),
        (lambda x: (x ** np.array([0, 1, 2.0])).sum(), [0, 0, 0], [0, 1, 0]),
        (lambda x: np.sqrt(x[0]) ** 2, [0], [np.nan]),
    ],
)
def test_gradients_at_awkward_points(function, x, wanted):
    np.testing.assert_array_equal(evaluated(soldx.grad(function), np.array(x, float)), wanted)


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda x: (abs(x) ** 2).sum(), 2 * np.eye(2)),
        (lambda x: abs(x[0] + 1j * x[1]) ** 2, 2 * np.eye(2)),
        (lambda x: np.linalg.norm(x) ** 2, 2 * np.eye(2)),
        (lambda x: x.prod(), 1 - np.eye(2)),
        (lambda x: np.cos(np.linalg.norm(x)), np.full((2, 2), np.nan)),
        (lambda x: np.where(x > 0, x**0.5, x * x).sum(), 2 * np.eye(2)),
    ],
)
def test_second_derivatives_at_zero(function, wanted):
    np.testing.assert_array_equal(evaluated(hessian(function), np.zeros(2)), wanted)
