"""stedc on hard matrices."""

import numpy as np
import pytest

from soldx import Job

from ..references.divide import assert_stedc
from ..support import matrices as mx
from ..support.clusters import tridiagonal_families
from ..support.grid import describe
from ..support.running import kind_of, one_of_each_kind, run

F32, F64 = np.float32, np.float64


def stedc(d, e, job, kind="thread", schedule="general"):
    solver = describe("stedc", d.shape[-1:], d.dtype, Job(job))
    plan = next(plan for plan in one_of_each_kind(solver) if kind_of(plan) == (schedule, kind))
    return solver._spec, run(solver, d, e, plan=plan)


@pytest.mark.parametrize(
    ("n", "dtype", "kind"),
    [(3, F32, "thread"), (20, F64, "warp"), (65, F64, "thread"), (200, F32, "thread")],
)
def test_hard_matrices(rng, n, dtype, kind):
    d, e = tridiagonal_families(rng, n, dtype)
    spec, result = stedc(d, e, "all_vectors", kind)
    assert_stedc(spec, (d, e), result)


def test_the_job_does_not_change_the_values(rng):
    d, e = tridiagonal_families(rng, 65, F64)
    alone, with_vectors = (stedc(d, e, job)[1].d for job in ("no_vectors", "all_vectors"))
    mx.assert_small((alone - with_vectors)[:, None], np.abs(alone).max(axis=1), F64, 8)


def test_tight_clusters():
    d, e = np.tile([1, 2, 2 + 1e-9, 2 + 2e-9, 2 + 3e-9], (1, 8)), np.full((1, 39), 1e-5)
    spec, result = stedc(d, e, "all_vectors", "warps")
    assert_stedc(spec, (d, e), result)


DIVIDED_OR_NOT = pytest.mark.parametrize("schedule", ["general", "thread"])


@DIVIDED_OR_NOT
def test_blocks_keep_their_own_scales(schedule):
    d, e = np.array([[2e300, 2e300, 1e-300]]), np.array([[1e300, 0]])
    _, result = stedc(d, e, "all_vectors", schedule=schedule)
    np.testing.assert_allclose(result.d[0], [1e-300, 1e300, 3e300], rtol=1e-15)
    assert list(result.c[0, :, 0]) == [0, 0, 1]


@DIVIDED_OR_NOT
def test_input_that_is_not_finite_fails_alone(schedule):
    d, e = np.tile([1.0, 2, 3], (4, 1)), np.ones((4, 2))
    d[0, 2], d[2, 0], e[3, 1] = np.nan, np.inf, np.nan
    spec, result = stedc(d, e, "all_vectors", schedule=schedule)
    assert [divmod(code, 4) for code in result.info] == [(1, 3), (0, 0), (1, 3), (1, 3)]
    assert_stedc(spec, (d[1:2], e[1:2]), result._make(part[1:2] for part in result))


@pytest.mark.host
def test_only_orders_that_lapack_leaves_undivided_are_left_to_steqr():
    def schedules(n):
        solver = describe("stedc", (n,), F32, Job("all_vectors"))
        return {plan.schedule.name for plan in one_of_each_kind(solver)}

    assert "band" in schedules(25) and schedules(26) == {"general"}
