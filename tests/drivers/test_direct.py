"""Products, triangular solves, Cholesky and LU in several launches."""

import numpy as np
import pytest
import scipy.linalg

from soldx import Diag, FillMode, Function, Side, Size, TransposeMode
from soldx._drivers import Driver
from soldx._drivers.crews import Crew
from soldx._drivers.driver import Way

from ..references import REFERENCES
from ..support import matrices as mx
from ..support.running import FULL, ON_GPU, by_columns, of_dtype, run

ALONE, CLUSTER, COOPERATIVE = Crew(1, 64), Crew(3, 64, is_cluster=True), Crew(2, 64)
ONLY = Way("only")
UPPER, ADJOINT = FillMode("upper"), TransposeMode("conj_transposed")


def routine(name, dtype, *size):
    return Size(*size) + Function(name) + of_dtype(dtype)


CASES = [
    (routine("trsm", "float32", 70, 150) + Side("right") + Diag("unit"), ONLY, False),
    (routine("posv", "float32", 140, 140, 3) + UPPER, ONLY, True),
    (routine("getrf_partial_pivot", "float32", 230, 100), CLUSTER, False),
    (routine("getrf_partial_pivot", "float32", 70, 140), COOPERATIVE, False),
    (routine("gesv_partial_pivot", "complex128", 70, 70, 35) + ADJOINT, ALONE, False),
]
if ON_GPU or FULL:
    CASES += [
        (routine("trsm", "complex64", 200, 1) + UPPER + ADJOINT, ONLY, True),
        (routine("posv", "complex128", 100, 100, 70), ONLY, False),
        (routine("potrs", "float64", 131, 131, 40) + UPPER, ONLY, False),
        (routine("gesv_partial_pivot", "float64", 300, 300, 70), Crew(1, 256), True),
        (
            routine("getrs_partial_pivot", "complex64", 99, 99, 2) + TransposeMode("transposed"),
            ONLY,
            False,
        ),
    ]


@pytest.mark.parametrize(("solver", "variant", "is_by_columns"), CASES, ids=repr)
@pytest.mark.parametrize("overwrite", [False, True])
def test_routines_and_options(rng, solver, variant, is_by_columns, overwrite):
    spec = solver._spec
    reference = REFERENCES[spec.routine.name]
    inputs = reference.make(spec, rng, 2)
    laid = [by_columns(x) if is_by_columns and x.ndim == 3 else x for x in inputs]
    reference.verify(spec, inputs, run(solver, *laid, plan=Driver(variant), overwrite=overwrite))


@pytest.mark.parametrize(("alpha", "beta"), [(2, -3), (0, 2), (1, 0)])
def test_a_product_reads_nothing_that_is_scaled_by_zero(rng, alpha, beta):
    a, b, c = (mx.gaussian(rng, shape, "float32") for shape in [(2, 45, 70), (45, 67), (2, 70, 67)])
    solver = routine("gemm", "float32", 70, 67, 45) + TransposeMode("transposed", "non_transposed")
    given = a if alpha else a * np.nan, b, c if beta else c * np.nan
    (found,) = run(solver, *given, plan=Driver(ONLY), alpha=alpha, beta=beta)
    np.testing.assert_allclose(found, alpha * a.mT @ b + beta * c, atol=1e-4)


@pytest.mark.parametrize("overwrite", [False, True])
def test_cholesky_reports_the_first_failure_and_keeps_b(rng, overwrite):
    n = 140
    x, b = mx.gaussian(rng, (n, n), "float32"), mx.gaussian(rng, (4, n, 3), "float32")
    a = np.array([x @ x.T + n * np.eye(n, dtype=x.dtype)] * 4)
    a[1, 70, 70], a[1, 135, 135], a[2, 5, 0], a[3, -1, -1] = -1, -1, np.nan, 0
    solver = routine("posv", "float32", n, n, 3)
    factors, solved, info = run(solver, a, b, plan=Driver(ONLY), overwrite=overwrite)
    assert info.tolist() == [0, 71, 6, n]
    np.testing.assert_array_equal(solved[1:], b[1:])
    np.testing.assert_array_equal(factors[1, :, :70], factors[0, :, :70])
    np.testing.assert_allclose(a[0] @ solved[0], b[0], atol=1e-4)


@pytest.mark.parametrize("crew", [ALONE, CLUSTER])
def test_lu_pivots_as_lapack_does(rng, crew):
    m, n, tiny = 230, 100, np.finfo("float32").tiny
    x = mx.gaussian(rng, (m, n), "float32")
    ties = np.eye(m, n) - np.tril(np.ones((m, n)), -1)
    singular, broken = x * (np.arange(n) % 50 != 40), x.copy()
    broken[200, 35] = np.nan
    a = np.array(
        [x, ties, singular, 0 * x, x * 2.0**100, np.eye(m, n)[::-1] * tiny / 8, broken], x.dtype
    )
    lu, ipiv, info = run(routine("getrf_partial_pivot", "float32", m, n), a, plan=Driver(crew))
    assert info.tolist() == [0, 0, 41, 1, 0, 0, 0]
    assert np.isnan(lu[-1, 35, 35]) and ((ipiv > np.arange(n)) & (ipiv <= m)).all()
    for matrix, found, pivots in zip(a[:-1], lu, ipiv, strict=False):
        expected, their_pivots, _ = scipy.linalg.lapack.dgetrf(matrix)
        np.testing.assert_array_equal(pivots, their_pivots + 1)
        for part in np.triu, lambda x: np.tril(x, -1):
            assert np.abs(part(found - expected)).max() <= 1e-3 * np.abs(part(expected)).max()
