"""Calls soldx.linalg where the tests run, with NumPy arrays in and out."""

import numpy as np
import pytest

from soldx import linalg

from ..support.matrices import DTYPES, adjoint, gaussian
from ..support.routes import WAYS
from ..support.running import FULL, ON_GPU, fetched, placed

ROUTES = [*WAYS] * FULL + ["default", *["emulated"] * (not ON_GPU)]
# For a grid of options, each of which is a kernel: an emulated one is the quicker to build.
by_one_route = pytest.mark.parametrize("la", ROUTES if FULL else ROUTES[-1:], indirect=True)


def _each(convert, value):
    if isinstance(value, tuple):
        items = [_each(convert, item) for item in value]
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return convert(value) if hasattr(value, "strides") else value


class Library:
    """soldx.linalg, with its arrays moved to the GPU and back if there is one."""

    def __getattr__(self, name):
        function = getattr(linalg, name)

        def on_gpu(*args, **kwargs):
            moved = {key: _each(placed, value) for key, value in kwargs.items()}
            result = function(*_each(placed, args), **moved)
            return _each(lambda x: x if isinstance(x, np.generic) else fetched(x)[()], result)

        return on_gpu if ON_GPU else function


def dtypes(*quick):
    """Each dtype costs a build, so the quick suite spreads them over its tests."""
    return DTYPES if FULL else quick


def positive_definite(rng, shape, dtype):
    a = gaussian(rng, shape, dtype)
    return a @ adjoint(a) + np.eye(shape[-1], dtype=dtype)


def with_nan_beyond(a, lower):
    """NaN in the triangle that must not be read."""
    is_read = np.tri(a.shape[-1], dtype=bool)
    return np.where(is_read if lower else is_read.T, a, np.nan)


def assert_same(found, expected, slack=500):
    """The same structure, shapes and dtypes, and values within `slack` roundings of the largest."""
    if isinstance(expected, tuple):
        assert type(found) is type(expected)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, slack)
        return
    assert type(found) is type(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if found.dtype.kind not in "fc":
        return np.testing.assert_array_equal(found, expected)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    bound = slack * float(np.finfo(found.dtype).eps) * float(largest)
    np.testing.assert_allclose(found, expected, rtol=0, atol=bound)
