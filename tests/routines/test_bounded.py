"""What the grid does not ask of bvls."""

import numpy as np
import pytest

from ..references.bounded import assert_fits_best, fits
from ..support.grid import describe
from ..support.running import one_of_each_schedule, run


def test_variables_that_press_on_their_bounds_take_no_step():
    solver = describe("bvls", (4, 4), np.float64)
    a, b, limit = np.diag([1.0, 2, 1e-200, 4]), np.array([5, 1, -1e-199, -9]), np.ones(4)
    for plan in one_of_each_schedule(solver):
        result = run(solver, a, b, -limit, limit, plan=plan, maxiter=1)
        assert result.info == 0 and result.x.tolist() == [1, 0.5, -1, -1]


@pytest.mark.parametrize("limit", [0.3, np.inf])
def test_dependent_columns_whose_variables_start_within_their_bounds(rng, limit):
    m, n = 14, 12
    solver, upper = describe("bvls", (m, n), np.float32), np.full(n, limit, np.float32)
    (plan,) = (p for p in one_of_each_schedule(solver) if p.schedule.name == "columns")
    kinds = fits(rng, 8, m, n)
    # No pivot of this one is small, and yet it is singular to within rounding.
    kinds["hidden"] = np.eye(m, n) - 4 * np.tri(n, m, -1).T, kinds["random"][1]
    for kind, given in kinds.items():
        a, b = (part.astype(np.float32) for part in given)
        result = run(solver, a, b, -upper, upper, plan=plan)
        assert not result.info.any(), kind
        assert_fits_best(a, b, result.x, -upper, upper)
        distance = np.linalg.norm(np.matvec(a.astype(float), result.x) - b, axis=-1)
        assert np.all(distance <= np.linalg.norm(b, axis=-1) * 1.0001), kind
