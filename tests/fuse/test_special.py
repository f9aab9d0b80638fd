"""scipy.special's functions, updates that multiply or compare, and a ufunc's `dtype=`."""

import numpy as np
import pytest
import scipy.special
from scipy.special import logsumexp

import soldx
from soldx._fuse.trace import recording
from soldx._fuse.trace.numpy_functions.special import digamma

from . import differential as d
from .interpreter import interpret
from .support import run

UFUNCS = ["erf", "erfc", "expit", "gammaln", "log_expit", "logit", "ndtr"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_tails_keep_their_relative_accuracy(dtype):
    far = [9, 80] if dtype is np.float32 else [26, 700]
    sizes = np.array([0, 1e-30, 1e-4, 0.3, 0.75, 3.25, 5.5, *far, 1e30, np.inf, np.nan], dtype)
    x = np.concatenate([sizes, -sizes])

    def function(x):
        values = [getattr(scipy.special, name)(x) for name in UFUNCS]
        return *values, logsumexp([0 * np.sign(x), x])

    *found, slope = run(lambda x: (*function(x), digamma(x)), x)
    exact, info = x.astype(float), np.finfo(dtype)
    expected = [*function(exact)[:-1], -scipy.special.log_expit(-exact)]
    for name, own, wanted in zip([*UFUNCS, "logsumexp"], found, expected, strict=True):
        assert own.dtype == dtype
        ulps = 2 * far[0] ** 2 if name == "ndtr" else 16  # it rounds x / sqrt(2), as SciPy does
        np.testing.assert_allclose(own, wanted, ulps * info.eps, info.tiny, err_msg=name)
    smooth = (x > 0) | (x != np.rint(x))
    wanted = scipy.special.digamma(exact)
    np.testing.assert_allclose(slope[smooth], wanted[smooth], 32 * info.eps, 32 * info.eps)


@pytest.mark.host
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_special_functions_mean_what_scipy_does(dtype):
    cases = [f"special.{name}({x})" for name in UFUNCS for x in ("x", "n")]
    cases += [
        f"special.{name}(x{axis})" for name in ("logsumexp", "softmax") for axis in ("", ", 1")
    ]
    cases += [
        "special.logsumexp(x, (0, 1), keepdims=True, return_sign=True)",
        "special.logsumexp(x[:, :0], 1)",
        "special.logsumexp(x[0, 0])",
        "special.xlogy(x, x[::-1])",
        "y = x.astype('f8'); special.expit(y, out=y); y",
    ]
    x = d.sample(dtype, (2, 3))[: 2 if dtype == "i4" else None]  # SciPy's differences wrap round
    d.compare(cases, {"x": x, "n": 0.5}, compiled=False)
    cases = [f"special.logsumexp(x, 1, {b})" for b in ("0.5", "[1, 0, 2]", "-x, return_sign=True")]
    d.compare([*cases, "special.log_softmax(x, 0)"], {"x": x[:2]}, compiled=False)


@pytest.mark.parametrize(("dtype", "compiled"), [("f4", True), ("i2", False), ("?", False)])
def test_an_index_that_repeats_takes_each_of_its_values(dtype, compiled):
    parts = ["1, y", "i, y", "(i[0], 2), y[0]", "([0, 0, 2], [1, 1, 0]), y", "np.s_[:, i], y"]
    cases = [
        f"np.{f}.at(x, {part}); x" for f in ("multiply", "maximum", "minimum") for part in parts
    ]
    cases += ["z = np.tile(x, 200).ravel(); np.maximum.at(z, i, y); z"]
    x, y = d.sample(dtype, (3, 3)), d.sample(dtype, (3,), 1)
    i = np.array([[0, 2, 0], [1, 1, 1], [2, 1, 0], [2, 2, 0]])
    d.compare(cases, {"x": x, "y": y, "i": i}, compiled=compiled)


def test_at_gives_a_changed_copy():
    def function(x, n):
        changed = x.at[[0, 0]].multiply(x[1:]), x.at[1:].min(2.5), x.at[x < 3].max(1.5)
        return *changed, x.at[0].set(10**-n), x

    found = np.concatenate(run(function, np.array([[1.0, 2, 3]]), 1))
    assert found.tolist() == [[6, 2, 3], [1, 2, 2.5], [1.5, 2, 3], [0.1, 2, 3], [1, 2, 3]]


@pytest.mark.host
@pytest.mark.parametrize("dtype", ["i1", "f4", "f8"])
def test_the_options_of_ufuncs_and_einsum(dtype):
    calls = (
        "add(x, x",
        "multiply(x, n",
        "sqrt(x",
        "less(x, 2",
        "matmul(x, x",
        "einsum('ij,jk', x, x",
    )
    options = (
        "dtype='f4'",
        "dtype='i4'",
        "dtype=float",
        "casting='no'",
        "dtype='f4', casting='unsafe'",
    )
    cases = [f"np.{call}, {option})" for call in calls for option in options]
    cases += ["np.add.accumulate(x)", "np.multiply.accumulate(x, 1)", "np.logical_or.reduce(x > 1)"]
    cases += ["np.einsum('ii->i', x)[:] = 0; x", "np.fill_diagonal(x.T[1:], 5); x"]
    d.compare(cases, {"x": d.sample(dtype, (3, 3))[:2], "n": 3}, compiled=False)


def smooth_losses():
    """Each with a point at which the plain formula, or its parts, would have no derivative."""
    special = scipy.special
    ufuncs = special.erf, special.erfc, special.ndtr, special.expit, special.log_expit, np.sinc
    yield from ((lambda x, f=f: f(x) @ [1, 2, 3], [0, -1.5, 0.25]) for f in ufuncs)
    yield lambda x: special.gammaln(x).sum(), [1, -1.5, 20]
    yield lambda x: special.logit(x).sum() + special.xlogy(x - 0.5, x[::-1]).sum(), [0.5, 0.1, 0.75]
    yield lambda x: logsumexp(x) + logsumexp(800 + x, b=x) + special.log_softmax(x)[0], [1, 1, 0]
    yield lambda x: logsumexp(np.append(x, -np.inf)) * special.expit(800 + x[0]), [0, 1, 1]
    yield lambda x: np.cumprod(x).sum() + np.vander(x).sum() + np.polyval(x, x[1]), [2, 0, 3]
    yield lambda x: np.interp(x[0], [0, x[1], 4], x * x) + np.median(x) ** 2, [1, 2, 3]
    yield (
        lambda x: np.einsum("ii,i,j->", np.cov([x, x * x, -x]), x, np.convolve(x, x, "same")),
        [1, 0, 3],
    )
    yield lambda x: (np.multiply.at(y := x * 1, [0, 0], x[1:]), y @ y)[1], [1, 0, 3]


@pytest.mark.host
@pytest.mark.parametrize(("loss", "point"), list(smooth_losses()))
def test_two_derivatives_match_differences(loss, point):
    def both(x):
        return soldx.grad(loss)(x), soldx.jacobian(soldx.grad(loss))(x)

    x, steps = np.array(point, float), 1e-5 * np.eye(3)
    trace = recording.trace(both, ["x"], [recording.ArrayKind((3,), x.dtype)])
    with np.errstate(all="ignore"):
        for order, lower in enumerate([loss, lambda x: interpret(trace, [x])[0]]):
            expected = [(lower(x + step) - lower(x - step)) / 2e-5 for step in steps]
            np.testing.assert_allclose(interpret(trace, [x])[order], expected, 1e-6, 1e-6)
