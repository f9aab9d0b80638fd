"""Helpers that were written for NumPy fuse as they are, and NumPy stays itself for other code."""

import math
import numbers
import pickle
import subprocess
import sys
import threading
import types

import cloudpickle
import numpy as np
import pytest
import scipy.linalg
from numpy import array, asarray, diag
from numpy.linalg import norm

import soldx
from soldx._fuse.ir import graph
from soldx._fuse.trace import recording

from . import differential as d
from .support import check

W = np.random.default_rng(0).standard_normal((3, 3))
pytestmark = pytest.mark.filterwarnings("ignore:a constant widens")


def skew(w):
    return np.array([[0, -w[2], w[1]], [w[2], 0, -w[0]], [-w[1], w[0], 0]])


class Pose:
    def __init__(self, w):
        self.w = asarray(w, dtype=float)

    @property
    def matrix(self):
        angle = norm([*self.w])
        k = skew(self.w / angle)
        return np.eye(3) + np.sin(angle) * k + (1 - np.cos(angle)) * k @ k

    def __matmul__(self, point):
        return self.matrix @ array([1, point[0], np.float32(point[1])])


def test_helpers_fuse_however_numpy_was_imported():
    from numpy import array as closed_over

    def function(w):
        import numpy
        from numpy import asarray as local

        a, b = map(np.asarray, ([w[0], 1], [2, w[1]]))
        spd = diag([2, 3 + w[0] ** 2, 4]) + 0.1
        xp = w.__array_namespace__()
        return (
            *(Pose(w) @ w, closed_over([a, b]), local([b]), numpy.array((1, w[2]))),
            *(np.linalg.solve(spd, [1, w[0], 2]), soldx.linalg.solve(np.tri(2), [1, w[0]])),
            *(np.linalg.det([[1, 2], [3, w[0]]]), np.linalg.slogdet(spd).logabsdet),
            xp.concat([xp.asarray([w[0]], device=w.device), w]),
        )

    check(function, W)


def quaternion_product(p, q):
    (a, *u), (b, *v) = p, q
    return np.r_[a * b - np.dot(u, v), a * np.array(v) + b * np.array(u) + np.cross(u, v)]


def kernel_matrix(points, scale):
    points = np.atleast_2d(points).T
    squares = np.sum((points[:, np.newaxis] - points) ** 2, axis=-1)
    k = np.exp(-0.5 * squares / scale**2)
    k[np.diag_indices_from(k)] += 0.1
    return k


def bearing_update(state, p, z):
    x, y = state[:2]
    r = np.hypot(x, y)
    h = np.array([[x / r, y / r, 0], [-y / r**2, x / r**2, 0]])
    gain = np.linalg.multi_dot([p, h.T, np.linalg.inv(h @ p @ h.T + np.diag([0.1, 0.2]))])
    return state + gain.dot(z - [r, np.arctan2(y, x)])


def spline(t, knots, coefficients):
    piece = np.clip(np.searchsorted(knots, t) - 1, 0, len(coefficients) - 1)
    return np.polyval(coefficients[piece], t - knots[piece])


@pytest.mark.host
@pytest.mark.parametrize("earlier_calls", [0, 1, 100])
def test_a_helper_that_python_has_specialised_is_still_seen(earlier_calls):
    """The interpreter rewrites the loads of code that runs often, with or without a trace."""
    space = {}
    exec("import numpy as np\ndef helper(x): return np.float32(x[1]), np.isscalar(x[0])", space)
    helper, answers = space["helper"], []
    for _ in range(earlier_calls):
        helper(np.ones(2))

    def function(x):
        answers.extend(helper(x)[1] for _ in range(50))
        return x

    soldx.fuse(function).plan(np.ones((1, 2)))
    assert set(answers) == {True}


def test_everyday_helpers_fuse():
    def function(w):
        k = kernel_matrix(w, 1 + abs(w[0]))
        norms = [np.linalg.norm(k, order) for order in (2, -2, "nuc")]
        return (
            quaternion_product(np.append(1, w), np.insert(w, 1, 2)),
            bearing_update(w, k, w[1:]),
            spline(w[0], np.linspace(-1, 2 + abs(w[1]), 4), k),
            np.einsum("i,ij,jk,k->", w, k, np.linalg.matrix_power(k, -2), w),
            np.interp(w, np.sort(k[0]), w) * np.sinc(w) + np.convolve(w, [1, 2, 1], "same"),
            np.array(norms),
        )

    check(function, W, ulps=2000)


@pytest.mark.host
def test_einsum_takes_the_cheap_order_and_products():
    def nodes(text, *shapes):
        kinds = [recording.ArrayKind(shape, np.dtype(float)) for shape in shapes]
        return recording.trace(lambda *x: np.einsum(text, *x), "abc", kinds).nodes

    found = nodes("ij,jk,kl", (50, 2), (2, 50), (50, 3))
    assert [node.shape for node in found if isinstance(node, graph.Product)] == [(2, 3), (50, 3)]


@pytest.mark.host
def test_lists_scalar_types_and_aliases():
    cases = """
        np.sin([1, x[0]]); np.sum([[1], [x[0]]]); np.concatenate([[1], [x[0]]]); np.float32(x[0])
        np.float64(x); np.int32(x > 0); np.complex64([1, x[0]]); np.float32(n); np.bool_(x[1])
        np.r_[x, 1, 0:2]; np.r_[x[0], n]; np.c_[x, x]; np.c_[np.eye(3), x]; np.r_[1:3] + x[0]
        x.astype(np.float64); np.zeros(2, np.int8) + (x.dtype.type is np.float32)
        np.add.reduce(x); np.array([x[0], 1], like=x); np.full(2, x[0], like=x)
    """
    cases = [case.strip() for line in cases.strip().splitlines() for case in line.split(";")]
    makers = "zeros(2,|ones(2,|full(2, 3,|eye(2,|identity(2,|arange(2.,|tri(2,|array([1, 2],"
    cases += [f"m = np.{maker} like=x); m[1] = x[0] > 0; m" for maker in makers.split("|")]
    cases += ["assert np.float32 is x.dtype.type, 'why'; t = np.float32, *x; x.astype(t[0])"]
    cases += ["".join(f"v{at} = 0; " for at in range(300)) + "np.float64(x[0])"]
    cases += [f"y = np.{f}(x); y[0] = 9; x" for f in ("array", "asarray", "float32", "float64")]
    d.compare(cases, {"x": d.sample("f4", (3,)), "n": 2.5}, compiled=False)


@pytest.mark.host
def test_other_threads_and_later_code_see_numpy_itself():
    (original,), seen = (kept := (np.array,)), []
    other = soldx.fuse(lambda w: array([w[1], w[0]]))
    other.source(W)

    def look():
        made = np.array is kept[0], type(array([1])), pickle.loads(pickle.dumps(array))
        seen.extend([*made, pickle.loads(cloudpickle.dumps(np)), other.source(W[:, :2]) > ""])

    looker = threading.Thread(target=look)
    start, join = looker.start, looker.join

    def function(w):
        start(), join()
        return array([w[0], 1]), np.array([w[0], 1])

    soldx.fuse(function).source(W)
    assert seen == [True, np.ndarray, original, np, True]
    with pytest.raises(IndexError):
        soldx.fuse(lambda w: array(w)[5]).source(W)
    assert array is np.array is original
    assert type(np) is type(np.linalg) is types.ModuleType


@pytest.mark.host
def test_a_function_that_is_compared_stays_itself():
    def function(w, table=(diag, np.float32)):
        seen.append(table[0] is diag is np.diag and table[1] is np.float32)
        return diag(w)

    seen = []
    soldx.fuse(lambda w: function(w)).source(W)
    assert seen == [True]


@pytest.mark.host
def test_a_helper_that_is_first_imported_while_tracing(tmp_path, monkeypatch):
    (tmp_path / "late_helper.py").write_text("from numpy import array\nf = lambda w: array([w])")
    monkeypatch.syspath_prepend(tmp_path)

    def function(w):
        import late_helper

        return late_helper.f(w)

    soldx.fuse(function).source(W)
    assert sys.modules.pop("late_helper").array is np.array


def homogeneous(w):
    m = np.eye(4)
    m[:3, :3] = skew(w)


def element(w):
    m = 2 * np.ones(3)
    m[0] = w[0]


@pytest.mark.host
@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (homogeneous, r"write\n    m = np.eye\(4, like=w\)\n.*m\[:3, :3\]"),
        (element, r"m = np.array\(2 \* np.ones\(3\), like=w\)\n.*m\[0\]"),
        (lambda w: math.atan2(w[0], 1), r"Use np.atan2"),
        (lambda w: W.dot(w), r"Use np.dot\(W, "),
        (lambda w: math.lgamma(w[0]), r"scipy.special.gammaln"),
        (lambda w: scipy.linalg.cho_factor(skew(w)), r"soldx.linalg.cho_factor.*\n.*test_unedited"),
        (lambda w: scipy.linalg.null_space(skew(w)), r"SciPy's null_space cannot"),
    ],
)
def test_a_refusal_shows_what_to_write(function, advice):
    with pytest.raises(TypeError, match=advice):
        soldx.fuse(function).source(W)


def by_type(x, count, scale):
    kinds = np.ndarray, np.generic, np.floating, float, int, numbers.Real, numbers.Integral, list
    values = x, x[0], x[..., 0], count, scale, count * scale
    return x[0] * np.array([[isinstance(value, kind) for kind in kinds] for value in values])


def test_isinstance_answers_as_for_numpy():
    x = np.ones((2, 3), np.float32)
    assert (soldx.fuse(by_type)(x, 2, 0.5) == by_type(x[0], 2, 0.5)).all()


@pytest.mark.host
def test_a_process_that_only_unpickles_a_function_can_trace_np_linalg():
    sent = cloudpickle.dumps(soldx.fuse(lambda a: np.linalg.inv(a)))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).plan([[[2.0]]]))"
    assert b"1 launch" in subprocess.check_output([sys.executable, "-c", code], input=sent)
