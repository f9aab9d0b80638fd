"""expm and trsqrt where the problems of one warp go different ways."""

import numpy as np
import pytest
import scipy.linalg

from ..support import matrices as mx
from ..support.grid import describe, rng_for
from ..support.running import FULL, ON_GPU, kind_of, one_of_each_kind, run

EXPONENTIAL_CASES = [(7, np.float32, ("members", "lanes")), (7, np.float64, ("warps", "warp"))]
EXPONENTIAL_CASES += [
    (50, np.complex64, ("members", "warps")),
    (50, np.float64, ("warps", "warps")),
    (50, np.float32, ("blocked", "warps")),
] * (FULL or ON_GPU)


def plan_of(solver, kind):
    (plan,) = (plan for plan in one_of_each_kind(solver) if kind_of(plan) == kind)
    return plan


@pytest.mark.parametrize(("n", "dtype", "kind"), EXPONENTIAL_CASES)
def test_each_exponential_is_right_by_itself(n, dtype, kind):
    rng, limits = rng_for("exponentials"), np.finfo(dtype)
    rotation = np.array([[0, 1], [-1, 0]])
    stiff = np.zeros((5, n, n), dtype)
    stiff[:, :2, :2], stiff[:, 2, :2] = rotation, 1
    stiff[:, 2, 2] = [0, -1e3, -1e6, -1e17, -limits.max / 2]
    plain = mx.gaussian(rng, (4, n, n), dtype) * np.array([0, 1e-20, 0.01, 0.3])[:, None, None]
    bad = np.zeros((3, n, n), dtype)
    bad[:, -1, -1] = np.inf, np.nan, 1e3
    order = rng.permutation(12)
    solver = describe("expm", (n,), dtype)
    a = np.concatenate([stiff, plain, bad]).astype(dtype)
    e, info = (x[np.argsort(order)] for x in run(solver, a[order], plan=plan_of(solver, kind)))
    assert info.tolist() == [0] * 9 + [1] * 3
    assert np.abs(e[:5, :2, :2] - scipy.linalg.expm(rotation)).max() < 8 * limits.eps
    wanted = scipy.linalg.expm(a[5:9].astype(complex))
    mx.assert_small(e[5:9] - wanted, mx.norm(wanted), dtype)


def test_a_root_fails_only_where_none_is_real():
    forms = {
        ((0, 0, 0), (0, 9, 0), (0, 0, 0)): 0,
        ((0, 1e-20, 1), (0, 0, 1), (0, 0, 4)): 0,
        ((-1, 2, 1), (-1e-6, -1, 1), (0, 0, 0)): 0,
        ((1e300, 1e300, 0), (-1e300, 1e300, 1), (0, 0, 1e-300)): 0,
        ((3e-300, 1e-300, 1e-300), (0, 1e-300, 1e-300), (0, -1e-300, 1e-300)): 0,
        ((0, 3, 0), (0, 0, 0), (0, 0, 1)): 1,
        ((1, 0, 0), (0, -1, 0), (0, 0, 1)): 1,
        ((1, 0, np.inf), (0, 1, 0), (0, 0, 1)): 1,
    }
    t, solver = np.array(list(forms)), describe("trsqrt", (3,), np.float64)
    noise = np.full(len(t), 1e-15)
    root, info = run(solver, t, noise, plan=plan_of(solver, ("lines", "lanes")))
    assert info.tolist() == list(forms.values())
    t, root = t[info == 0], root[info == 0]
    assert np.all(np.abs(root @ root - t) <= 1e-15 * (np.abs(root) @ np.abs(root)) + (t == 1e-20))
