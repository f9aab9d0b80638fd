"""Products, triangular solves, Cholesky and LU in several launches."""

import numpy as np
import pytest
import scipy.linalg

from soldx import TransposeMode
from soldx._call.runner import target_of
from soldx._drivers import Driver
from soldx._drivers.cholesky import LEFT_LOOKING, RIGHT_LOOKING

from ..references import REFERENCES
from ..support import matrices as mx
from ..support.running import BACKEND, run
from .cases import ALONE, CLUSTER, HELD, ONLY, in_memory, routine


@pytest.mark.parametrize(("alpha", "beta"), [(2, -3), (0, 2), (1, 0)])
def test_a_product_reads_nothing_that_is_scaled_by_zero(rng, alpha, beta):
    a, b, c = (mx.gaussian(rng, shape, "float32") for shape in [(2, 45, 70), (45, 67), (2, 70, 67)])
    solver = routine("gemm", "float32", 70, 67, 45) + TransposeMode("transposed", "non_transposed")
    given = a if alpha else a * np.nan, b, c if beta else c * np.nan
    (found,) = run(solver, *given, plan=Driver(ONLY), alpha=alpha, beta=beta)
    np.testing.assert_allclose(found, alpha * a.mT @ b + beta * c, atol=1e-4)


@pytest.mark.parametrize(
    ("dtype", "terms"), [("float32", 45), ("float64", 176), ("complex128", 190)]
)
def test_a_product_has_the_same_bits_in_a_batch_of_any_size(rng, optimised, dtype, terms):
    """A batch that leaves processors idle gets smaller tiles."""
    a, b, c = (mx.gaussian(rng, (1, *s), dtype) for s in [(40, terms), (terms, 37), (40, 37)])
    solver, copies = routine("gemm", dtype, 40, 37, terms), 3 * target_of(BACKEND, 0).processors
    (alone,) = run(solver, a, b, c, plan=Driver(ONLY))
    (many,) = run(solver, *(x.repeat(copies, 0) for x in (a, b, c)), plan=Driver(ONLY))
    np.testing.assert_allclose(alone, a @ b, atol=1e-4)
    assert mx.same_bits(many, alone.repeat(copies, 0))


@pytest.mark.parametrize("way", [LEFT_LOOKING, RIGHT_LOOKING])
@pytest.mark.parametrize("overwrite", [False, True])
def test_cholesky_reports_the_first_failure_and_keeps_b(rng, way, overwrite):
    n = 140
    x, b = mx.gaussian(rng, (n, n), "float32"), mx.gaussian(rng, (4, n, 3), "float32")
    a = np.array([x @ x.T + n * np.eye(n, dtype=x.dtype)] * 4)
    a[1, 70, 70], a[1, 135, 135], a[2, 5, 0], a[3, -1, -1] = -1, -1, np.nan, 0
    solver = routine("posv", "float32", n, n, 3)
    factors, solved, info = run(solver, a, b, plan=Driver(way), overwrite=overwrite)
    assert info.tolist() == [0, 71, 6, n]
    np.testing.assert_array_equal(solved[1:], b[1:])
    np.testing.assert_array_equal(factors[1, :, :70], factors[0, :, :70])
    np.testing.assert_allclose(a[0] @ solved[0], b[0], atol=1e-4)


@pytest.mark.parametrize(
    ("m", "n", "steps"),
    [
        (230, 100, in_memory(ALONE)),
        (230, 100, in_memory(CLUSTER)),
        (230, 100, HELD),
        (1550, 45, HELD),
    ],
)
def test_lu_pivots_as_lapack_does(rng, m, n, steps):
    tiny = np.finfo("float32").tiny
    x = mx.gaussian(rng, (m, n), "float32")
    ties = np.eye(m, n) - np.tril(np.ones((m, n)), -1)
    singular, broken = x * (np.arange(n) % 50 != 40), x.copy()
    broken[200, 35] = np.nan
    a = np.array(
        [x, ties, singular, 0 * x, x * 2.0**100, np.eye(m, n)[::-1] * tiny / 8, broken], x.dtype
    )
    lu, ipiv, info = run(routine("getrf_partial_pivot", "float32", m, n), a, plan=Driver(steps))
    assert info.tolist() == [0, 0, 41, 1, 0, 0, 0]
    assert np.isnan(lu[-1, 35, 35]) and ((ipiv > np.arange(n)) & (ipiv <= m)).all()
    for matrix, found, pivots in zip(a[:-1], lu, ipiv, strict=False):
        expected, their_pivots, _ = scipy.linalg.lapack.dgetrf(matrix)
        np.testing.assert_array_equal(pivots, their_pivots + 1)
        for part in np.triu, lambda x: np.tril(x, -1):
            assert np.abs(part(found - expected)).max() <= 1e-3 * np.abs(part(expected)).max()


@pytest.mark.parametrize("name", ["trtri", "potri", "getri"])
def test_a_singular_matrix_is_not_inverted(rng, name):
    solver = routine(name, "float32", 140)
    a, *pivots = REFERENCES[name].make(solver._spec, rng, 3)
    clean = run(solver, a, *pivots, plan=Driver(ONLY)).a
    a[1, 77, 77] = a[1, 139, 139] = 0
    found, info = run(solver, a, *pivots, plan=Driver(ONLY))
    assert info.tolist() == [0, 78, 0]
    np.testing.assert_array_equal(found, [clean[0], a[1], clean[2]])
