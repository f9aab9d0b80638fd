"""The fused functions and arrays that the tests of the frameworks' transforms share."""

import numpy as np

import soldx

_rng = np.random.default_rng(0)
X, TABLE, INDEX = _rng.uniform(size=(6, 4)), _rng.uniform(size=4), np.array([3, 0, 3, 1, 3, 0])
_root = _rng.uniform(size=(2, 3, 3))
SPD = _root @ _root.mT + np.diag([1.0, 2, 3])


@soldx.fuse(shared="table")
def blend(x, table, weight):
    return x * np.sin(weight * table + x), {"dot": x @ table}


def blend_like(xp, x, table, weight):
    """The same for a batch, in another library."""
    return x * xp.sin(weight * table + x), {"dot": x @ table}


@soldx.fuse(shared="table")
def lookup(table, at):
    return table[at] ** 2, at + 1
