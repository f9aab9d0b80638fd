"""Derivatives of functions of one problem, and the differences that they are compared with."""

import numpy as np

import soldx
from soldx._call.operation import ArrayKind
from soldx._fuse.trace.recording import trace

from ..fuse.interpreter import interpret
from ..support.matrices import gaussian
from ..support.running import BACKEND


def interpreted(function, *examples):
    """A function of arrays like `examples`, whose list of results is found without compiling."""
    kinds = [ArrayKind(x.shape, x.dtype, False) for x in examples]
    traced = trace(function, [f"x{at}" for at in range(len(kinds))], kinds)

    def run(*arrays):
        with np.errstate(all="ignore"):
            return interpret(traced, arrays)

    return run


def compiled(function, *examples):
    fused = soldx.fuse(lambda *arrays: tuple(function(*arrays)), batch_dims=0)
    return lambda *arrays: fused(*map(np.asarray, arrays), backend=BACKEND)


def inner(x, y):
    return (x.conj() * y).real.sum()


def gradient(loss, a, way=interpreted):
    return way(lambda x: (soldx.grad(loss)(x),), a)(a)[0]


def curvature(loss, a, direction, way=interpreted):
    """The Hessian times a direction."""
    return gradient(lambda x: inner(soldx.grad(loss)(x), direction), a, way)


def difference(function, a, direction, step=1e-4):
    """Of fourth order."""
    near, far = (
        function(a + h * direction) - function(a - h * direction) for h in (step, 2 * step)
    )
    return (8 * near - far) / (12 * step)


def assert_close(found, wanted, tolerance=1e-7):
    assert np.abs(found - wanted).max() <= tolerance * np.abs(wanted).max(), (found, wanted)


def assert_matches_differences(rng, function, arrays, way=interpreted, second=True):
    """For a random loss of the function's results, which is not linear, along a random line."""
    directions = [gaussian(rng, x.shape, x.dtype) for x in arrays]
    plain, positions = interpreted(function, *arrays), tuple(range(len(arrays)))
    weights = [[gaussian(rng, x.shape, x.dtype) for _ in range(2)] for x in plain(*arrays)]

    def judged(results):
        pairs = zip(results, weights, strict=True)
        return sum(inner(x, first) + inner(x * x, square) for x, (first, square) in pairs)

    def loss(*xs):
        return judged(function(*xs))

    def slope(*xs):
        return sum(map(inner, soldx.grad(loss, positions)(*xs), directions))

    def derivatives(*xs):
        value, gradients = soldx.value_and_grad(loss, positions)(*xs)
        return value, *gradients, *(soldx.grad(slope, positions)(*xs) if second else ())

    def moved(t):
        return [x + t * direction for x, direction in zip(arrays, directions, strict=True)]

    run, count = way(derivatives, *arrays), len(arrays)
    value, *found = run(*arrays)
    assert_close(value, judged(plain(*arrays)), 1e-10)
    wanted = difference(lambda t: judged(plain(*moved(t))), 0, 1)
    assert_close(sum(map(inner, found[:count], directions)), wanted, 1e-6)
    if second:
        wanted = difference(
            lambda t: np.concatenate([*map(np.ravel, run(*moved(t))[1 : 1 + count])]), 0, 1
        )
        assert_close(np.concatenate([*map(np.ravel, found[count:])]), wanted, 1e-6)
