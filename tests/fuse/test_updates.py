"""Updates in place reach the aliases and views that they reach in NumPy."""

import contextlib
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import soldx
from tests.support.running import FULL

from . import differential as d
from .support import run

_HELPER = "def bump(h): h += 1\n"
UPDATES = [
    "for row in a: row /= row.sum()\na",
    _HELPER + "bump(a); bump(a[0]); bump(a[1, 1]); bump(a.T[::-2]); bump(a + 1); a",
    _HELPER + "s, z, w = v.sum(), v[0, ...], np.where(v[0] > 0, 1, 2)\n"
    "bump(s); bump(z); bump(w); bump(n); s, z, v, w, n",
    "first, part = v[0], v[:2]; v *= 2; first, part",
    "v[1:] += v[:-1]; a[...] = a[::-1]; a[:, :3] -= a[:, :3].T; v, a",
    "a[0], a[1] = a[1], a[0]; v[0], v[1] = v[1], v[0]; a, v",
    "a.reshape(-1)[::5] += 1; a.T.reshape(-1)[:] = 0; a.flatten()[:] = 0; a",
    "a.ravel()[1:11].reshape(2, 5)[:, ::2] = 7; a.reshape(2, 6).T[1:4] *= v[:2]; a",
    "h = a @ a.T; h = (h + h.T) / 2; h.ravel()[::4] += 1; h",
    "diagonal, wide = a.diagonal(), np.broadcast_to(v, (2, 4)); a += 1; v -= 1; diagonal, wide",
    "z = a * 1j; z.real += a; z.imag[0] = 5; z.T.real[1] = 0; part = z.imag; z *= 2; z, part",
    "low, high = np.split(v, 2); high += low; np.flip(a, 1)[0, :2] = high; v, a",
    "row = a[i]; row += 1; a[i][n] = 9; a[:, i] *= 2; a[[0, 2]][0] = 0; a, row",
    "np.multiply(a, 2, out=a); np.sqrt(v, out=v, where=v > 0); np.sum(a, 0, out=a[0]); a, v",
    "np.add.at(v, [0, 0, 1], a[0, :3]); v[[1, 1]] += 1; a[a < 0] = 0; v, a",
    "a.conj()[0] = 1; np.conj(a)[1] = 2; a.astype(float, copy=False)[2] = 3; np.copy(a)[:] = 4; a",
    "a[0].fill(n); v.sort(); np.copyto(a[1], v); np.clip(a, 0, 2, out=a); a",
    "m = np.eye(4, like=a); m[:3] = a; m[3, :2] = v[0], 1; m @= m; m",
    "k = np.zeros(4, int, like=a); k[:] = a[0]; k[0] = 2.7; k",
    "def body(k, s): a[k] += s; v[...] = v[::-1]; return s + a[0, 0]\n"
    "row = a[1]; soldx.loop(i, body, 1.0), a, v, row",
    "def inner(j, s): a[j, n] *= 2; return s\n"
    "soldx.loop(2, lambda k, s: soldx.loop(i, inner, s) + a.sum(), 0.0), a",
    "def body(k, s): s += v; s[k] = 0; return s\n"
    "soldx.loop(i, body, np.ones(4)), soldx.loop(i, body, v.copy()), v",
    "r = soldx.loop(i, lambda k, s: s, v); r += 1; r, v",
]
_ARGUMENTS = {
    "a": np.arange(48.0).reshape(4, 3, 4) % 7 - 1.25,
    "v": np.arange(16.0).reshape(4, 4) % 5 - 1.5,
    "i": np.array([0, 1, 2, 1]),
    "n": 2,
}


@pytest.mark.parametrize("team", [1, 4, 64] if FULL else [4])
def test_updates_match_numpy(team):
    assert d.differences(UPDATES, _ARGUMENTS, team=team) == ({}, {})
    for case in UPDATES:  # or both might be refusing it
        with np.errstate(all="ignore"):
            d._function_of(case)(next(d._problems(_ARGUMENTS)))


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("b = a.T * 2; b.ravel()[0] = 1; b", "may or may not share"),
        ("b = a.T * 2; flat = b.reshape(-1); b += 1; flat", "may or may not share"),
        ("def body(k, s): s += 1; return s\nsoldx.loop(i, body, v); v", "began a loop's state"),
        ("soldx.loop(i, lambda k, s: s, 0, until=lambda s: v.fill(1) or s > 1), v", "until must"),
        (
            "c = np.ones(4)\ndef body(k, s): c[0] += 1; return s + c\nsoldx.loop(i, body, v)",
            "changes `c`",
        ),
        ("def body(k, s): global n; n += 1; return s\nsoldx.loop(i, body, v) * n", "changes `n`"),
        (
            "c = [0]\ndef body(k, s): c[0] += 1; return s\nsoldx.loop(i, body, v) * c[0]",
            "changes `c",
        ),
        ("c = np.ones(4); np.asarray(c, like=v)[0] = v[0]; v * c", "read-only"),
        ("c = np.ones(4); np.broadcast_arrays(c, v)[0][0] = 2; v * c", "read-only"),
    ],
)
def test_what_cannot_be_followed_is_refused(case, words):
    _, refused = d.differences([case], _ARGUMENTS, compiled=False)
    assert words in str(refused[case])


def test_what_numpy_refuses_is_refused():
    cases = [
        *("a.diagonal()[0] = 1; a", "np.broadcast_to(v, (2, 4))[0] += 1; v", "v.imag[0] = 1; v"),
        *("k = v.astype(int); k += 0.5; k", "k = v.astype(int); k /= 2; k", "v += a; v"),
        *("s = v[0]; s[...] = 1; s", "v[0] = 1j; v", "np.add(v[0], 1, out=v[1]); v"),
    ]
    assert d.differences(cases, _ARGUMENTS, compiled=False) == ({}, {})


def test_each_argument_is_a_private_copy():
    @soldx.fuse
    def inner(x):
        x += 10
        return x

    def outer(x, y, table):
        x += 1
        table[0] = x[0]
        inner(y)[0] = 5
        return x, y, table

    a, table = np.zeros((2, 2)), np.zeros(2)
    found = run(outer, a, a, table, shared=("table",))
    assert [x[1].tolist() for x in found] == [[1, 1], [0, 0], [1, 0]]
    assert not a.any()
    assert not table.any()


_DERIVED = """
    X|X.T|X[0]|X[-1]|X[1:]|X[::-1]|X[..., ::2]|X[..., 1]|X[None]|X[...]|X[()]|X[i]|X[..., i]|X[:0]
    X[i, ...]|X[[1, 0]]|X[:, [1, 0]]|X[np.array(1)]|X.reshape(-1)|X.reshape(2, -1)|X.reshape(-1, 3)
    X.reshape(-1, 2, order='F')|X.ravel()|X.ravel('F')|X.flatten()|X.copy()|np.copy(X)|X.mT|+X
    X.swapaxes(0, -1)|np.moveaxis(X, 0, -1)|X.squeeze()|np.expand_dims(X, -1)|X.diagonal()|X.real
    X.imag|np.diag(X)|np.flip(X)|np.split(X, [1])[1]|np.broadcast_to(X, (2, *X.shape))|X.conj()
    X.astype(X.dtype)|X.astype(X.dtype, copy=False)|X.astype(complex)|X + Y|X * 2|X @ Y|X.sum(0)
    np.where(X == 1, X, Y)|np.zeros_like(X)|np.stack([X, Y])|np.concatenate([X])|np.roll(X, 0)
    np.take(X, 0, 0)|np.clip(X, None, None)|np.diff(X, 0)|np.tril(X)|np.outer(X, Y)|X.sum()
    np.nan_to_num(X, copy=False)|np.vstack([X, Y])|np.round(X)|X.mean(-1)|np.negative(X)
    np.broadcast_arrays(X, X)[0]|np.ones(X.shape, X.dtype, like=a)|np.dot(X, Y)|X.copy('F')
"""
_CHANGES = """
    X += 1|X *= 2|X -= Y|X += X[::-1]|X[...] = Y|X[0] = 5|X[-1] += 3|X[1:] = X[:-1]|X[..., ::2] = 7
    X[i] = 4|X[i] -= 2|X[[0, 0]] += 1|X[X == 1] = 6|X.fill(8)|np.add(X, 1, out=Y)|X.real *= 3
    np.negative(X, out=X, where=X != 2)|np.add.at(X, [0, 0], 1)|X[..., i] = Y.sum()
"""


def _choices(text):
    return st.sampled_from(
        [each for line in text.split("\n    ") for each in line.strip().split("|") if each]
    )


@st.composite
def programs(draw):
    """Its statements are those that NumPy takes."""
    shape = draw(st.sampled_from([(2, 3), (4, 4), (2, 3, 2), (6,), (3, 1, 2)]))
    dtype = draw(st.sampled_from(["float64", "int32", "complex128"]))
    values = np.arange(2 * np.prod(shape)).reshape(2, *shape).astype(dtype)
    arguments = {"a": values, "i": np.array([1, 0])}
    known, lines, names = {"np": np, "a": values[0].copy(), "i": np.int64(1)}, [], ["a"]
    for step in range(12):
        x, y = (draw(st.sampled_from(names[::-1])) for _ in "xy")
        is_change = step % 3 == 2
        line = draw(_choices(_CHANGES if is_change else _DERIVED)).replace("X", x).replace("Y", y)
        with contextlib.suppress(Exception), warnings.catch_warnings(action="error"):
            exec(line := line if is_change else f"v{step} = {line}", known)
            lines.append(line)
            names += [f"v{step}"] * (not is_change)
    return lines, names, arguments


def _is_expected_refusal(case, error):
    """NumPy ignores `fill` on a scalar, and np.add.at writes even to what is read-only."""
    if "np.add.at" in case and "read-only" in str(error):
        return True
    return any(
        words in str(error)
        for words in ("may or may not share", "cannot be traced", "a scalar cannot")
    )


def _check(program, compiled):
    lines, names, arguments = program
    results = [", ".join(names)] if compiled else names
    cases = ["\n".join([*lines, result]) for result in results]
    d.compare(cases, arguments, _is_expected_refusal, compiled=compiled)


@pytest.mark.host
@settings(max_examples=1500 if FULL else 40)
@given(programs())
def test_random_aliases_match_numpy(program):
    _check(program, compiled=False)


@settings(max_examples=40 if FULL else 2)
@given(programs())
def test_random_aliases_compile(program):
    _check(program, compiled=True)
