"""Compares derivatives with differences, for the most part without compiling them."""

import numpy as np

import soldx
from soldx._arrays import trees
from soldx._call.operation import ArrayKind
from soldx._fuse.trace.recording import trace
from tests.fuse.interpreter import interpret

_STEP = 1e-5


def traced(function, *models):
    kinds = [ArrayKind(np.shape(x), np.asarray(x).dtype) for x in models]
    return trace(function, [f"x{at}" for at in range(len(kinds))], kinds)


def interpreted(function, *models):
    """The function as it is traced for one problem like this one."""
    made = traced(function, *models)

    def run(*arguments):
        with np.errstate(all="ignore"):
            return trees.rebuilt(made.returned, iter(interpret(made, arguments)))

    return run


def evaluated(function, *arguments):
    return interpreted(function, *arguments)(*arguments)


def like(x, rng):
    parts = rng.standard_normal((2, *np.shape(x)))
    return parts[0] + 1j * parts[1] if np.iscomplexobj(x) else parts[0]


def inner(a, b):
    return (np.conj(a) * b).real.sum()


def slope(function, x, direction):
    ends = (np.asarray(function(x + step * direction)) for step in (_STEP, -_STEP))
    return (next(ends) - next(ends)) / (2 * _STEP)


def assert_close(found, wanted, what):
    assert np.isfinite(wanted).all(), what
    np.testing.assert_allclose(found, wanted, atol=2e-6 * (1 + np.abs(wanted).max()), err_msg=what)


def check(function, x, rng, orders=2, plain=None):
    """Both modes of a function of one array, and at second order each over each.

    `plain` is the same function on NumPy's arrays, if that differs.
    """
    plain = plain or function
    weights, along, across = like(plain(x), rng), like(x, rng), like(x, rng)

    def forwards(f, direction):
        return lambda x: soldx.jacobian(lambda t: f(x + t * direction))(0 * x.real.sum())

    def loss(x):
        return inner(weights, function(x))

    first = slope(plain, x, along)
    gradient = interpreted(soldx.grad(loss), x)
    assert gradient(x).dtype == x.dtype
    assert_close(inner(gradient(x), along), inner(weights, first), "reverse")
    assert_close(evaluated(forwards(function, along), x), first, "forward")
    if orders > 1:
        second = slope(gradient, x, along)
        twice = soldx.grad(lambda x: inner(along, soldx.grad(loss)(x)))
        assert_close(evaluated(twice, x), second, "reverse over reverse")
        assert_close(
            evaluated(forwards(soldx.grad(loss), along), x), second, "forward over reverse"
        )
        found = evaluated(soldx.grad(forwards(loss, along)), x)
        assert_close(inner(found, across), inner(second, across), "reverse over forward")
