"""eig, schur and the matrix equations: hard input, failures, and gradients that do not exist."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError

from soldx import linalg

from ..references.nonsymmetric import assert_eigenvectors, assert_similar
from ..routines.test_nonsymmetric import hard_matrices
from ..support import matrices as mx
from ..support.running import FULL
from .calling import by_one_route
from .deriving import assert_close, compiled, difference, gradient, interpreted

JORDAN = np.array([[2.0, 1, 0], [0, 2, 0], [0, 0, 5]])
REPEATED = np.diag([2.0, 2, 5])
BASIS = np.array([[2.0, 1, 0], [-1, 3, 1], [1, 1, -2]])


def skewed(t):
    return BASIS @ t @ np.linalg.inv(BASIS)


@by_one_route
@pytest.mark.parametrize("dtype", mx.DTYPES if FULL else [np.float64])
def test_eig_and_schur_of_hard_matrices(la, dtype):
    a = hard_matrices(3, dtype)
    w, v = la.eig(a)
    assert w.dtype == v.dtype == np.result_type(dtype, np.complex64)
    assert_eigenvectors(a, w, v)
    t, z = la.schur(a, "complex" if FULL else "real")
    assert_similar(a, z, t)
    assert not np.tril(t, -1 if FULL else -2).any()


@by_one_route
def test_the_least_matrices(la):
    assert la.eigvals([[[1e-290]], [[0]]]).tolist() == [[1e-290], [0]]
    assert la.eig(np.zeros((2, 0, 0))).eigenvectors.shape == (2, 0, 0)
    assert la.solve_sylvester(np.eye(2), np.eye(0), np.ones((2, 0))).shape == (2, 0)


@by_one_route
def test_a_singular_equation_fails_in_any_basis(la):
    d, q = np.diag([1.0, 2, 4]), np.ones((3, 3))
    a = np.array([d, skewed(d), skewed(JORDAN), d * 1e-200, d + 1e-9 * np.eye(3), d * np.nan])
    b = np.diag([-2.0, 5, 7]) * np.array([1, 1, 1, 1e-200, 1, 1])[:, None, None]
    with pytest.raises(LinAlgError, match="in 5 of 6 problems, first in problem 0, the equation"):
        la.solve_sylvester(a, b, q)
    if FULL:
        x = la.solve_sylvester(a, b, q, check=False)
        assert np.isnan(np.delete(x, 4, 0)).all() and np.isclose(x[4, 1, 0], 1e9)


@by_one_route
def test_a_singular_lyapunov_equation_fails(la):
    turn, q = np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 0.5]]), np.eye(3)
    diagonals = [2, 0.5, 0], [1, 0, 0.3], [-1, 0.2, 0.3], [1, 1, 1], [-1, -1, -1]
    with pytest.raises(LinAlgError, match="in 6 of 7 problems, first in problem 1"):
        la.solve_discrete_lyapunov(skewed(np.array([0 * q, turn, *map(np.diag, diagonals)])), q)
    with pytest.raises(LinAlgError, match="in 2 of 3 problems, first in problem 1"):
        la.solve_continuous_lyapunov(skewed(np.array([turn, turn - turn.T, 0 * q])), q)


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"q must have shape \(\.\.\., 3, 2\)"):
        linalg.solve_sylvester(BASIS, np.eye(2), BASIS)
    with pytest.raises(ValueError, match="cannot sort"):
        linalg.schur(BASIS, sort="lhp")
    with pytest.raises(ValueError, match="method is 'qz'"):
        linalg.solve_discrete_lyapunov(BASIS, BASIS, "qz")
    with pytest.raises(TypeError, match="gees"):
        gradient(lambda a: linalg.schur(a)[0].sum(), BASIS)


def squares(a):
    return (linalg.eigvals(a) ** 2).real.sum()


def abscissa(a):
    return np.linalg.eigvals(a).real.max()


def one_of_the_least(a):
    w = linalg.eigvals(a).real
    return w[w.argmin()]


def vector_of(pick):
    def loss(a):
        w, v = linalg.eig(a)
        return (v[:, pick(w.real)].real * np.array([1, 2, 3])).sum()

    return loss


@pytest.mark.parametrize("way", [compiled] if FULL else [interpreted])
@pytest.mark.parametrize("a", [REPEATED, skewed(REPEATED)])
def test_gradients_at_repeated_values(a, way):
    assert_close(gradient(squares, a, way), 2 * a.T)
    for loss in abscissa, vector_of(np.argmax):
        value = interpreted(lambda x, loss=loss: (loss(x),), a)
        wanted = difference(lambda x, value=value: value(x)[0], a, BASIS)
        assert_close((gradient(loss, a, way) * BASIS).sum(), wanted, 1e-6)
    for loss in one_of_the_least, vector_of(np.argmin):
        assert np.isnan(gradient(loss, a, way)).all()


@pytest.mark.parametrize("way", [compiled] if FULL else [interpreted])
@pytest.mark.parametrize("a", [JORDAN, skewed(JORDAN), np.eye(3, k=1), skewed(np.eye(3, k=1))])
def test_a_defective_matrix_has_no_gradient(a, way):
    for loss in squares, one_of_the_least, vector_of(np.argmin):
        assert np.isnan(gradient(loss, a, way)).all()


def test_a_badly_scaled_matrix_has_its_gradient():
    scales = np.array([1e-20, 1, 1e20])
    a = BASIS * scales[:, None] / scales
    assert_close(gradient(squares, a, compiled) * scales[:, None] / scales, 2 * BASIS.T)


def test_hessenberg_has_no_gradient_where_the_form_splits():
    assert np.isnan(gradient(lambda a: linalg.hessenberg(a).sum(), JORDAN)).all()
