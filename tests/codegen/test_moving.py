"""How a batched kernel moves packed operands, in full blocks and in a last one that is not."""

import numpy as np
import pytest

from soldx._plan.candidates import candidates

from ..references.cholesky import definite
from ..support import matrices as mx
from ..support.grid import describe
from ..support.running import request_of, run


@pytest.mark.parametrize(
    ("n", "dtype", "is_staged", "overwrite"),
    [
        (11, np.float32, False, False),
        (6, np.complex64, False, False),
        (11, np.float32, True, True),
        (12, np.float64, True, True),
    ],
)
def test_the_unused_triangle_keeps_its_bits(rng, n, dtype, is_staged, overwrite):
    solver = describe("potrf", (n,), dtype)
    plan = next(
        plan
        for plan in candidates(request_of(solver))
        if bool(plan.stages) == is_staged and 1 < plan.schedule.team < 16
    )
    whole = definite(rng, 2 * plan.problems + 3, n, dtype)
    is_used = np.tri(n, dtype=bool)
    a = np.where(is_used, whole, mx.gaussian(rng, whole.shape, dtype))
    factor, info = run(solver, a.copy(), plan=plan, overwrite=overwrite)
    assert not info.any() and mx.same_bits(factor[:, ~is_used], a[:, ~is_used])
    np.testing.assert_allclose(np.tril(factor), np.linalg.cholesky(whole), atol=200 * mx.eps(dtype))
