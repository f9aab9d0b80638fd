"""The plan that the estimate picks, where an H100 showed the others to be far slower."""

import numpy as np
import pytest

import soldx
from soldx._fuse import launches
from soldx._fuse.candidates import candidates

from .support import check

la = soldx.linalg


def power(a, x):
    return soldx.loop(30, lambda i, x: (y := a @ x) / np.sqrt(y @ y), x)


def sandwich(a, b):
    return a @ b @ a.T


@pytest.mark.host
@pytest.mark.parametrize(
    "function, shapes, teams",
    [
        (lambda a, b: la.solve(a, b), [(4, 4), (4, 1)], {1, 2}),
        (lambda a: la.slogdet(a), [(50, 50)], {32}),  # as the solver with its LU was timed
        (power, [(8, 8), (8,)], {1}),  # which keeps the matrix in its registers
        (sandwich, [(48, 48)] * 2, {64, 128, 256}),  # with more problems, they leave the cache
    ],
)
def test_the_team_is_one_of_the_fast_ones(function, shapes, teams):
    arrays = (np.empty((1000, *shape), np.float32) for shape in shapes)
    (launch,) = soldx.fuse(function).plan(*arrays)
    assert int(launch.label.split()[0]) in teams
    assert ("coalesced" in launch.label) == launch.label.startswith("1 thread")


@pytest.mark.parametrize("recipe", ["team=8", "team=8 staged"])
def test_inputs_that_are_read_again_may_be_staged(rng, monkeypatch, recipe):
    def forced(trace, count, target):
        return next(each for each in candidates(trace, target) if each.recipe == recipe)

    monkeypatch.setattr(launches, "chosen", forced)
    a, b = rng.standard_normal((2, 9, 12, 12))
    text = soldx.fuse(sandwich).source(a, b)
    assert ("&a_in[" in text) == ("staged" in recipe)
    check(sandwich, a, b.mT)
