"""What cannot be traced is refused at the user's line, with what to write."""

import math
import warnings

import numpy as np
import pytest

import soldx
from soldx import Function, Size

A, X = np.ones((2, 3, 3), np.float32), np.ones((2, 3), np.float32)


def assign(x):
    np.eye(3)[0] = x


def accumulate(x):
    total = np.zeros(3)
    total += x


def leak(x, n):
    kept = []
    soldx.loop(n, lambda i, y: kept.append(y * i) or y, x)
    return kept[0] + 1


@pytest.mark.parametrize(
    ("function", "error", "advice"),
    [
        (lambda a, x, n: x if x[0] > 0 else -x, TypeError, r"np\.where"),
        (lambda a, x, n: max(x[0], x[1]), TypeError, r"np\.where"),
        (lambda a, x, n: [x for _ in range(n)], TypeError, r"soldx\.loop"),
        (lambda a, x, n: math.sqrt(x[0]), TypeError, r"np\.sqrt"),
        (lambda a, x, n: x.dtype.type(x[0]), TypeError, r"\.astype|np\.sqrt"),
        (lambda a, x, n: np.arange(9)[n], TypeError, r"soldx\.take"),
        (lambda a, x, n: x[:n], TypeError, "constant bounds"),
        (lambda a, x, n: x[x > 0], TypeError, r"np\.where"),
        (lambda a, x, n: x[x[0]], IndexError, "integer"),
        (lambda a, x, n: x[3], IndexError, "out of bounds"),
        (lambda a, x, n: x[:, 0], IndexError, "one problem"),
        (lambda a, x, n: np.fft.fft(x), TypeError, "cannot be traced"),
        (lambda a, x, n: np.linalg.tensorinv(a), TypeError, "has no tensorinv"),
        (lambda a, x, n: x + np.ma.array([1, 2, 3], mask=[0, 1, 0]), TypeError, "filled"),
        (lambda a, x, n: np.stack([x, np.ma.ones(3)]), TypeError, "MaskedArray"),
        (lambda a, x, n: a * [np.ma.ones(3)], TypeError, "MaskedArray"),
        (lambda a, x, n: x[np.ma.array([0, 1], mask=[0, 1])], TypeError, "MaskedArray"),
        (lambda a, x, n: a * np.eye(3).view(np.matrix), TypeError, "matrix"),
        (lambda a, x, n: np.eye(3).view(np.matrix) * a, TypeError, "matrix"),
        (lambda a, x, n: ~(n > 0), TypeError, "logical_not"),
        (lambda a, x, n: np.spacing(x), TypeError, "cannot be traced"),
        (lambda a, x, n: np.sort(x, order="a"), TypeError, "takes only"),
        (lambda a, x, n: x.tobytes(), AttributeError, "fusion.md"),
        (lambda a, x, n: a @ x[:2], ValueError, r"\(3, 3\) @ \(2,\)"),
        (lambda a, x, n: a + x[:2], ValueError, "do not broadcast"),
        (lambda a, x, n: x.reshape(2, -1), ValueError, "cannot reshape"),
        (lambda a, x, n: x.at[0].set(1j), TypeError, "astype"),
        (lambda a, x, n: (Size(4) + Function("potrf"))(a), ValueError, r"\(\.\.\., 4, 4\)"),
        (lambda a, x, n: (Size(3) + Function("potrf"))(a.astype(float)), TypeError, "astype"),
        (lambda a, x, n: soldx.loop(x[0], lambda i, y: y, x), TypeError, "integer scalar"),
        (lambda a, x, n: soldx.loop(n, lambda i, y: y[1:], x), ValueError, "keep its shapes"),
        (lambda a, x, n: soldx.loop(n, lambda i, y: (y, y), x), TypeError, "new state"),
        (lambda a, x, n: soldx.loop(n, lambda i, y: y, x, lambda y: y > 0), ValueError, r"\.all"),
    ],
)
def test_a_refusal_names_the_line_and_a_way_out(function, error, advice):
    with pytest.raises(error, match=advice) as raised:
        soldx.fuse(function)(A, X, 2)
    assert f"test_errors.py:{function.__code__.co_firstlineno}: (lambda a" in str(raised.value)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, n: assign(x), r"like=x.*\n.*np\.eye\(3\)\[0\] = x"),
        (lambda x, n: accumulate(x), r"total = np\.zeros\(3, like=x\)\n.*total \+= x"),
        (leak, r"outside.*\n.*kept\[0\] \+ 1"),
    ],
)
def test_the_line_is_the_innermost_of_the_users(function, words):
    with pytest.raises(TypeError, match=words):
        soldx.fuse(function)(X, 2)


@pytest.mark.parametrize(
    ("function", "warns"),
    [
        (lambda a, s: a + np.eye(3), True),
        (lambda a, s: a @ (s * np.eye(3)), True),
        (lambda a, s: np.where(a > 0, a, np.zeros(3)), True),
        (lambda a, s: a * np.sqrt(s), True),
        (lambda a, s: s * a + 1.5 + np.eye(3, dtype=a.dtype), False),
        (lambda a, s: a.astype(float) + np.eye(3) + a, False),
    ],
)
def test_a_constant_that_alone_widens_gets_a_warning(function, warns):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        soldx.fuse(function).source(A, 2.0)
    line = function.__code__.co_firstlineno
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, line)] * warns
