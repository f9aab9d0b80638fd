"""Runs a function both fused and, as its own reference, in NumPy on each problem."""

import numpy as np

from soldx._arrays.trees import leaves
from soldx._fuse import Fused
from tests.support.running import BACKEND, fetched, placed


def run(function, *arguments, team=None, backend=BACKEND, **options):
    """`team` forces a candidate. The results come back as a list of NumPy arrays."""
    move = placed if backend == BACKEND else np.asarray
    given = [move(a) if isinstance(a, np.ndarray) else a for a in arguments]
    result = Fused(function, team=team, **options)(*given, backend=backend)
    return list(map(fetched, leaves(result)))


def plainly(function, *arguments, shared=()):
    names = function.__code__.co_varnames
    batched = [
        isinstance(a, np.ndarray) and name not in shared
        for name, a in zip(names, arguments, strict=False)
    ]
    with np.errstate(all="ignore"):
        each = [
            leaves(
                function(*(a[i] if own else a for a, own in zip(arguments, batched, strict=True)))
            )
            for i in range(len(arguments[batched.index(True)]))
        ]
    return [np.stack(parts) for parts in zip(*each, strict=True)]


def assert_same(found, expected, ulps=200):
    assert len(found) == len(expected)
    for position, (x, y) in enumerate(zip(found, expected, strict=True)):
        where = f"result {position}"
        assert (x.shape, x.dtype) == (y.shape, y.dtype), where
        if y.dtype.kind in "fc":
            bound = ulps * np.finfo(y.dtype).eps
            floor = bound * min(1, np.abs(y[np.isfinite(y)]).max(initial=0))
            np.testing.assert_allclose(x, y, rtol=bound, atol=floor, err_msg=where)
        else:
            np.testing.assert_array_equal(x, y, err_msg=where)


def check(function, *arguments, reference=None, ulps=200, team=None, backend=BACKEND, shared=()):
    found = run(function, *arguments, team=team, backend=backend, shared=shared)
    assert_same(found, plainly(reference or function, *arguments, shared=shared), ulps)
