"""LAPACK's recipe and the hard cases, for lauum, trtri, potri, getri and matinv."""

import numpy as np
import pytest
import scipy.linalg

from soldx import Diag, FillMode
from soldx._drivers import Driver
from soldx._drivers.driver import Way

from ..references.cholesky import definite, hermitian
from ..references.inverses import REFERENCES, assert_inverts
from ..support import matrices as mx
from ..support.grid import describe
from ..support.running import one_of_each_schedule, run
from .test_lu import hard_batch, plan_of

RECIPE = [
    (2, np.complex128, "upper"),
    (10, np.float32, "lower"),
    (50, np.float64, "upper"),
    (50, np.complex64, "lower"),
]


@pytest.mark.parametrize(("n", "dtype", "fill"), RECIPE)
def test_lapack_recipe_for_potri(rng, n, dtype, fill):
    a = np.stack([mx.lapack_matrix(rng, t, n, n, dtype, hermitian=True) for t in mx.SHARED_TYPES])
    factor = np.stack([scipy.linalg.cholesky(matrix, lower=fill == "lower") for matrix in a])
    inverse, info = run(describe("potri", (n,), dtype, FillMode(fill)), factor)
    assert not info.any()
    assert_inverts(mx.wide(a), hermitian(inverse, fill), dtype)


@pytest.mark.parametrize(("n", "dtype"), [case[:2] for case in RECIPE])
def test_lapack_recipe_for_getri(rng, n, dtype):
    shared = [mx.lapack_matrix(rng, t, n, n, dtype) for t in mx.SHARED_TYPES]
    shifted = shared[1] + 2 * np.eye(n, dtype=dtype)
    a = np.stack([*shared, np.triu(shifted), np.tril(shifted)])
    factors, ipiv = map(np.array, zip(*map(scipy.linalg.lu_factor, a), strict=True))
    inverse, info = run(describe("getri", (n,), dtype), factors, (ipiv + 1).astype(np.int32))
    assert not info.any()
    assert_inverts(mx.wide(a), mx.wide(inverse), dtype)
    assert_inverts(mx.wide(inverse), mx.wide(a), dtype)


@pytest.mark.parametrize(
    ("name", "fill", "unit"), [("lauum", "upper", {}), ("trtri", "lower", {"unitdiag": 1})]
)
def test_entries_are_lapacks(rng, name, fill, unit):
    a = np.linalg.cholesky(definite(rng, 1, 20, np.complex128) / 40, upper=fill == "upper")
    solver = describe(name, (20,), a.dtype, FillMode(fill), *[Diag("unit")] * bool(unit))
    expected, _ = getattr(scipy.linalg.lapack, f"z{name}")(a[0], lower=fill == "lower", **unit)
    np.testing.assert_allclose(run(solver, a).a[0], expected, atol=1e-14)


def each_schedule(name, dtype):
    solver = describe(name, (35,), dtype)
    plans = one_of_each_schedule(solver)
    return [pytest.param(solver, plan, id=f"{name}-{plan.schedule.name}") for plan in plans]


def by_label(name, dtype, schedule):
    solver = describe(name, (35,), dtype)
    return pytest.param(solver, plan_of(solver, schedule), id=f"{name}-{schedule}")


TRTRI = each_schedule("trtri", np.float64)


@pytest.mark.parametrize(
    ("solver", "plan"),
    [
        *TRTRI,
        by_label("potri", np.float32, "registers(p=4, q=2)"),
        by_label("getri", np.float32, "registers(p=4, q=4)"),
        by_label("getri", np.complex64, "blocked"),
    ],
)
def test_singular_problems_are_left_as_they_were(rng, solver, plan):
    inputs = REFERENCES[solver.function].make(solver._spec, rng, 5)
    clean, a = run(solver, *inputs, plan=plan).a, inputs[0]
    a[0, 0, 0] = a[2, 17, 17] = a[2, 20, 20] = a[3, 34, 34] = 0
    a[4, 30, 2] = np.nan
    inverse, info = run(solver, *inputs, plan=plan)
    assert list(info) == [1, 0, 18, 35, 0]
    assert mx.same_bits(inverse[[0, 2, 3]], a[[0, 2, 3]])
    assert mx.same_bits(inverse[1], clean[1])
    assert np.isnan(np.tril(inverse[4])).any()


@pytest.mark.parametrize("plan", [None, Driver(Way("halves"))])
def test_a_pivot_that_names_no_row_fails_its_problem(rng, plan):
    solver = describe("getri", (5,), np.float32)
    factors, ipiv = REFERENCES["getri"].make(solver._spec, rng, 4)
    clean = run(solver, factors, ipiv, plan=plan).a
    ipiv[0, 0], ipiv[2, 3], ipiv[2, 4], ipiv[3, 4] = 0, -(2**31), 0, 6
    inverse, info = run(solver, factors, ipiv, plan=plan)
    assert list(info) == [6, 0, 9, 10]
    assert mx.same_bits(inverse[1], clean[1]) and mx.same_bits(inverse[info > 0], factors[info > 0])


@pytest.mark.parametrize(("solver", "plan"), TRTRI)
def test_diagonal_at_the_ends_of_the_range(solver, plan):
    diagonal = np.resize([2.0**-1023, 2.0**1023, -4], solver.m_size)
    inverse, info = run(solver, np.diag(diagonal)[None], plan=plan)
    assert not info.any()
    np.testing.assert_array_equal(inverse[0], np.diag(1 / diagonal))


@pytest.mark.parametrize(
    ("n", "dtype", "schedule"),
    [
        (6, np.float64, "registers(p=1, q=1)"),
        (14, np.complex64, "grid(p=4, q=2)"),
        (35, np.float32, "grid(p=8, q=8)"),
        (22, np.float32, "general(team=1)"),
    ],
)
def test_matinv_fails_as_lu_does_and_has_a_solves_residual(rng, n, dtype, schedule):
    """The smooth kernel's other residual, X A - I, is far larger."""
    gaps = np.linspace(0, 1, n)[:, None] - np.linspace(0, 1, n)
    kernel = (np.exp(-5 * gaps**2) + 100 * mx.eps(dtype) * np.eye(n)).astype(dtype)
    regular = [kernel, *(mx.lapack_matrix(rng, t, n, n, dtype) for t in mx.SHARED_TYPES)]
    hard = hard_batch(rng, n, dtype)
    twins = hard["plain"].copy()
    twins[1, 0] = 64
    twins[n - 1] = twins[1]
    bad = [hard["zero_column"], hard["all_two"], twins, hard["nan"]]
    a = np.stack([*bad, hard["ties"], *regular])
    solver = describe("matinv", (n,), dtype)
    x, info = run(solver, a, plan=plan_of(solver, schedule))
    assert info.tolist() == [n - 1, 2, n] + [0] * (len(a) - 3)
    assert np.isnan(x[:4]).all()
    assert_inverts(mx.wide(x[4:]), mx.wide(a[4:]), dtype)
