"""A matrix of which a routine reads one triangle is computed there alone."""

import numpy as np
import pytest

import soldx
from soldx._fuse import Fused

from .support import check

la = soldx.linalg


def factors(x, y):
    """Of a kernel matrix by a reduction, and of one by a plain pass."""
    near = np.exp(-((x[:, None] - x[None]) ** 2).sum(2)) + np.eye(len(x))
    alike = np.exp(-abs(y[:, None] - y) / y[0] ** 2) + np.eye(len(y))
    return la.cholesky(near), la.cholesky(alike, upper=True)


@pytest.mark.parametrize("n, team", [(6, 4), (7, 32)])
def test_a_team_goes_through_the_triangle_alone(rng, n, team):
    x, y = rng.standard_normal((9, n, 9)), rng.standard_normal((9, n))
    assert Fused(factors, team=team).source(x, y).count(f"= in_triangle<{n}>(e)") == 3
    check(factors, x, y, team=team)


def test_a_wider_band_of_the_result_still_holds_the_input(rng):
    potrf = soldx.Size(4) + soldx.Precision("f64") + soldx.Function("potrf")

    def bands(a):
        return np.tril(potrf(a + 1).a, 1), np.triu(potrf(a + 2).a), np.tril(potrf(a + 3).a, -1)

    def expected(a):
        whole = [np.linalg.cholesky(a + k) + np.triu(a + k, 1) for k in (1, 2, 3)]
        return np.tril(whole[0], 1), np.triu(whole[1]), np.tril(whole[2], -1)

    check(bands, rng.random((5, 4, 4)) + 9 * np.eye(4), reference=expected, team=4)
