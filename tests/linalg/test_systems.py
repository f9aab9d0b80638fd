"""Linear systems, inverses, and the factorisations behind them, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError

import soldx

from ..support.matrices import adjoint, gaussian
from ..support.running import ON_GPU
from . import calling
from .calling import assert_same, by_one_route, dtypes, positive_definite, with_nan_beyond

N = 3


@pytest.fixture
def system(rng):
    return gaussian(rng, (5, N, N), np.float64), gaussian(rng, (5, N, 1), np.float64)


@pytest.mark.parametrize("dtype", dtypes(np.float64))
def test_solve_and_inv(la, rng, dtype):
    a, b = positive_definite(rng, (5, N, N), dtype)[:, ::-1].copy(), gaussian(rng, (5, N, 1), dtype)
    assert_same(la.solve(a, b), np.linalg.solve(a, b))
    assert_same(la.solve(a[0], b[0, :, 0]), np.linalg.solve(a[0], b[0, :, 0]))
    assert_same(la.inv(a), np.linalg.inv(a))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [((N, N, N), (N,)), ((N, N), (N, N)), ((2, 1, N, N), (4, N, 1)), ((2, 3, 1, 1), (3, 1, 1))],
)
def test_b_is_a_vector_only_if_it_has_one_axis(la, rng, a_shape, b_shape):
    a, b = positive_definite(rng, a_shape, np.float64), gaussian(rng, b_shape, np.float64)
    assert_same(la.solve(a, b), np.linalg.solve(a, b))


STRUCTURES = {
    "gen": lambda a: a,
    "banded": lambda a: a,
    "pos": lambda a: a @ adjoint(a) + np.eye(N, dtype=a.dtype),
    "sym": lambda a: a + a.mT,
    "hermitian": lambda a: a + adjoint(a),
    "diagonal": lambda a: np.tril(np.triu(a)),
    "tridiagonal": lambda a: np.tril(np.triu(a, -1), 1),
    "upper triangular": np.triu,
    "lower triangular": np.tril,
}


@by_one_route
@pytest.mark.parametrize("dtype", dtypes(np.complex128))
@pytest.mark.parametrize("assume_a", STRUCTURES)
def test_solve_reads_only_what_its_structure_has(la, rng, assume_a, dtype):
    a = STRUCTURES[assume_a](gaussian(rng, (5, N, N), dtype))
    b = gaussian(rng, (5, N, 1), dtype)
    is_mirrored = assume_a in ("pos", "sym", "hermitian")
    given = with_nan_beyond(a, False) if is_mirrored else np.where(a == 0, np.nan, a)
    assert_same(la.solve(given, b, assume_a=assume_a, check_finite=True), np.linalg.solve(a, b))
    if assume_a in ("hermitian", "upper triangular"):
        found = la.solve(given.mT.copy(), b, True, assume_a=assume_a.replace("upper", "lower"))
        assert_same(found, np.linalg.solve(a.mT, b))
        found = la.solve(given, b, assume_a=assume_a, transposed=True)
        assert_same(found, np.linalg.solve(a.mT, b))


@pytest.mark.parametrize("dtype", dtypes(np.complex128))
@pytest.mark.parametrize(("trans", "lower", "unit"), [("C", True, False), (1, False, True)])
def test_solve_triangular(la, rng, trans, lower, unit, dtype):
    a, b = positive_definite(rng, (5, N, N), dtype), gaussian(rng, (5, N, 1), dtype)
    expected = scipy.linalg.solve_triangular(a, b, trans, lower, unit)
    given = np.where(np.eye(N) * unit, np.nan, with_nan_beyond(a, lower))
    assert_same(la.solve_triangular(given, b, trans, lower, unit), expected)


@pytest.mark.parametrize("dtype", dtypes(np.complex64))
def test_cholesky_and_its_solve(la, rng, dtype):
    a, b = positive_definite(rng, (5, N, N), dtype), gaussian(rng, (5, N, 2), dtype)
    assert_same(la.cholesky(with_nan_beyond(a, True)), np.linalg.cholesky(a))
    upper = np.linalg.cholesky(a, upper=True)
    assert_same(la.cholesky(with_nan_beyond(a, False), upper=True), upper)
    c, lower = la.cho_factor(with_nan_beyond(a, False))
    assert lower is False
    assert_same(np.triu(c), upper)
    assert_same(la.cho_solve((c, lower), b), np.linalg.solve(a, b))
    theirs, flags = scipy.linalg.cho_factor(a)
    assert_same(la.cho_solve((theirs.copy(), flags), b), np.linalg.solve(a, b))


def test_lu_factors_are_scipys(la, system):
    a, b = system
    factors = la.lu_factor(a)
    assert_same(factors, tuple(scipy.linalg.lu_factor(a)))
    assert_same(la.lu_solve(factors, b), np.linalg.solve(a, b))
    assert_same(la.lu_solve((factors[0], factors[1].astype(int)), b, 2), np.linalg.solve(a.mT, b))


def test_a_singular_matrix_is_factored_with_a_warning_and_fails_in_the_solve(la, system):
    a, b = system
    a[3, :, 1] = 0
    with pytest.warns(scipy.linalg.LinAlgWarning, match="problem 3") as caught:
        lu, piv = la.lu_factor(a)
    assert "tests" in caught.pop(scipy.linalg.LinAlgWarning).filename
    assert np.isfinite(lu).all() and lu[3, 1, 1] == 0
    piv[4, 0] = N
    with pytest.raises(LinAlgError, match="in 2 of 5 problems, first in problem 3"):
        la.lu_solve((lu, piv), b)


def test_a_failure_names_the_first_problem_and_the_count(la, rng):
    a, b = gaussian(rng, (2, 4, N, N), np.float64), gaussian(rng, (2, 4, N, 1), np.float64)
    a[1, 2] = a[1, 3] = 0
    with pytest.raises(
        LinAlgError, match=r"in 2 of 8 problems, first in problem \(1, 2\).*singular"
    ):
        la.solve(a, b)
    with pytest.raises(LinAlgError, match=r"^the matrix is singular"):
        la.inv(a[1, 2])
    with pytest.raises(LinAlgError, match="not positive definite"):
        la.cholesky(-np.eye(N, dtype=np.complex64))


def test_without_check_only_the_failed_problem_is_nan(la, system):
    a, b = system
    expected = np.linalg.solve(a, b)
    a[2], expected[2] = 0, np.nan
    assert_same(la.solve(a, b, check=False), expected)


def test_numpys_names_carry_nan_along_and_scipys_refuse_it(la, system):
    a, b = system
    a[1, 0, 0] = np.nan
    assert np.isnan(la.solve(a, b)).all(axis=(1, 2)).tolist() == [False, True, False, False, False]
    with pytest.raises(ValueError, match="problem 1, the input holds NaN") as caught:
        la.lu_factor(a)
    assert caught.type is ValueError


@by_one_route
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [(s, d) for s, quick in [((4, 2), np.complex64), ((2, 4), np.float64)] for d in dtypes(quick)],
)
def test_qr_in_every_mode(la, rng, shape, dtype):
    a = gaussian(rng, (5, *shape), dtype)
    for mode in "reduced", "complete", "r", "raw":
        assert_same(la.qr(a, mode), np.linalg.qr(a, mode))
    with pytest.warns(DeprecationWarning) as caught:
        assert_same(la.qr(a, "full"), np.linalg.qr(a))
        assert_same(la.qr(a, "economic"), np.linalg.qr(a, "raw")[0].mT)
    caller = calling.__file__ if ON_GPU else __file__
    assert sum(warning.filename == caller for warning in caught) == 2


@by_one_route
def test_a_subnormal_diagonal_is_not_singular(la):
    a = np.eye(3, dtype=np.float32) * np.float32(2.0**-140)
    assert_same(la.solve_triangular(a, 4 * a[0]), np.float32([4, 0, 0]))
    assert_same(la.lu_solve(la.lu_factor(a), 4 * a[0]), np.float32([4, 0, 0]))
    assert la.matrix_rank(a) == 3 and la.matrix_rank(a[0]) == 1


@pytest.mark.parametrize(("offset", "dtype"), [(2**32, np.int64), (2**63, np.uint64)])
def test_pivots_are_checked_before_they_are_narrowed(la, offset, dtype):
    pivots = np.arange(3, dtype=dtype)
    assert la.lu_solve((np.eye(3), pivots), np.ones(3)).tolist() == [1, 1, 1]
    with pytest.raises(LinAlgError, match="names no row"):
        la.lu_solve((np.eye(3), pivots + offset), np.ones(3))


def test_a_fused_function_marks_pivots_that_do_not_fit():
    solved = soldx.fuse(lambda piv, b: soldx.linalg.lu_solve((np.eye(3), piv), b))
    assert np.isnan(solved(np.arange(3)[None] + 2**32, np.ones((1, 3)))).all()


def test_solve_checks_for_nan_if_it_is_called_as_scipys(la):
    b = np.array([np.nan, 1, 1])
    with pytest.raises(ValueError, match="NaN or Inf"):
        la.solve(np.eye(3), b, assume_a="pos")
    assert np.isnan(la.solve(np.eye(3), b, assume_a="pos", check_finite=False)[0])
    assert np.isnan(la.solve(np.eye(3), b)[0])
