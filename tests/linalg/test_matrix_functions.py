"""expm, sqrtm, logm, the powers and polar: hard input, failures, and gradients at ties."""

import numpy as np
import pytest
import scipy.linalg as sla
from numpy.linalg import LinAlgError

import soldx
from soldx import linalg

from ..support.matrices import adjoint, gaussian
from ..support.running import FULL
from .calling import by_one_route, dtypes, positive_definite
from .deriving import assert_close, curvature, difference, gradient, inner, interpreted

TURN = sla.expm(np.array([[0, 1, 2], [-1, 0, 3], [-2, -3, 0]]) / 3)
ORDERS = [3, 1, 2, 12] if FULL else [3]


def turned(*values):
    return TURN * values @ TURN.T


def assert_near(found, wanted, roundings=200):
    for ours, theirs in zip(found, wanted, strict=True):
        assert_close(ours, theirs, roundings * np.finfo(found.dtype).eps)


def of_one(name, a, *others, **options):
    function = getattr(linalg, name)
    return interpreted(lambda x: (function(x, *others, **options),), a)(a)[0]


@by_one_route
@pytest.mark.parametrize("n", ORDERS)
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("expm", d) for d in dtypes(np.float32)]
    + [(name, d) for name in ("sqrtm", "logm") for d in dtypes(np.float64)],
)
def test_against_scipy(la, rng, name, dtype, n):
    a = gaussian(rng, (20, n, n), dtype)
    a = a if name == "expm" else a / n + 4 * np.eye(n, dtype=dtype)
    found = getattr(la, name)(a)
    assert found.dtype == dtype
    assert_near(found, [getattr(sla, name)(x.astype(complex)) for x in a])


@by_one_route
@pytest.mark.parametrize("dtype", dtypes(np.float32))
def test_expm_is_not_ruined_by_a_large_part(la, dtype):
    rotation, sizes = sla.expm([[0, 1], [-1, 0]]), [0, 1e3, 1e6, 1e10, 1e17]
    coupled = np.array([[[0, 1, b], [-1, 0, 0], [0, 0, -1]] for b in sizes], dtype)
    stiff = np.array([[[0, 1, 0], [-1, 0, 0], [1, 1, -b]] for b in sizes], dtype)
    for a in coupled, stiff:
        assert_near(la.expm(a)[:, :2, :2], [rotation] * len(a), 20)
    decays = np.array([np.diag([-60, -1e-3, -9])], dtype)
    np.testing.assert_allclose(
        la.expm(decays)[0].diagonal(), np.exp(decays[0].diagonal()), 1000 * np.finfo(dtype).eps
    )


@pytest.mark.host
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_expm_of_a_matrix_too_large_for_one_block(rng, dtype):
    a = np.zeros((131, 131), dtype)
    a[3:, 3:] = gaussian(rng, (128, 128), dtype) / 12
    wanted = sla.expm(a[3:, 3:].astype(complex))
    a[:3, :3] = [[0, 1, 1e17], [-1, 0, 0], [0, 0, -1]]
    found = of_one("expm", a)
    assert_close(found[3:, 3:], wanted, 50 * np.finfo(dtype).eps)
    assert_close(found[:2, :2], sla.expm([[0, 1], [-1, 0]]), 20 * np.finfo(dtype).eps)


@by_one_route
def test_expm_fails_only_the_problem_that_is_not_finite(la):
    a = np.array([np.diag([x, 0, 0]) for x in (0, np.inf, -np.inf, np.nan, 1e3, -1e6)], np.float32)
    with pytest.raises(LinAlgError, match="in 4 of 6 problems, first in problem 1"):
        la.expm(a)
    if FULL:
        x = la.expm(a, check=False)
        assert np.isnan(x[1:5]).all() and (x[[0, 5]] == [np.eye(3), np.diag([0, 1, 1])]).all()


@by_one_route
def test_singular_and_negative_matrices(la):
    assert_near(la.sqrtm(np.diag([0.0, 9, 0])[None]), [np.diag([0, 3, 0])])
    roots = la.sqrtm(np.array([turned(0, 0, 4), turned(0, 1, 4), np.zeros((3, 3))]))
    assert_near(roots @ roots, [turned(0, 0, 4), turned(0, 1, 4), np.zeros((3, 3))])
    fine, negative = np.eye(3), turned(-1, -1, 2)
    for function, bad in (la.sqrtm, np.diag([3.0, 0], 1)), (la.logm, np.diag([2.0, 0, 1])):
        with pytest.raises(LinAlgError, match="in 3 of 4 problems, first in problem 1"):
            function(np.array([fine, bad, negative, fine * np.nan]))


@by_one_route
def test_a_change_of_basis_hides_no_failure(la, rng):
    bases = np.linalg.qr(gaussian(rng, (40, 3, 3), float)).Q
    for function, value in (la.sqrtm, 0), (la.sqrtm, -1), (la.logm, -1):
        jordan = np.array([[value, 3, 0], [0, value, 0], [0, 0, 2]])
        with pytest.raises(LinAlgError, match="in 40 of 40 problems"):
            function(bases @ jordan @ bases.mT)
    singular = bases * [0, 0, 2] @ bases.mT
    roots = la.sqrtm(singular)
    assert_near(roots @ roots, singular)


@by_one_route
def test_a_projection_of_low_rank_is_its_own_root(la, rng):
    x = gaussian(rng, (200, 6, 1), float)
    projections = x @ x.mT / (x.mT @ x)
    roots = la.sqrtm(projections)
    assert_near(roots @ roots, projections)
    assert np.abs(roots - projections).max() < 1e-6


@by_one_route
def test_defective_rotating_and_extreme_matrices(la):
    jordan = np.array([[2, 1e6, 0], [0, 2, 1], [0, 0, 2]])
    a = np.array([jordan, TURN, TURN.T, TURN * 1e-200, TURN * 1e200])
    roots = la.sqrtm(a)
    assert_near(roots @ roots, a)
    shifts = np.log([1e-200, 1e200])[:, None, None] * np.eye(3)
    wanted = [*map(sla.logm, a[1:3]), *(sla.logm(TURN) + shifts)]
    nilpotent = jordan / 2 - np.eye(3)
    assert_near(
        la.logm(a), [np.log(2) * np.eye(3) + nilpotent - nilpotent @ nilpotent / 2, *wanted]
    )


@pytest.mark.host
@pytest.mark.parametrize("assume_a", [None, "her"])
@pytest.mark.parametrize(("name", "f"), [("expm", np.exp), ("sqrtm", np.sqrt), ("logm", np.log)])
def test_a_complex_matrix_takes_the_principal_branch(name, f, assume_a):
    values = np.array([-2, -2, 3], complex)
    assert_close(of_one(name, turned(*values), assume_a=assume_a), turned(*f(values)), 1e-13)


@by_one_route
@pytest.mark.parametrize("dtype", dtypes(np.complex64))
def test_fractional_power(la, rng, dtype):
    a, t = positive_definite(rng, (4, 3, 3), dtype), np.array([0.5, -1.25, 0, 2])
    wanted = map(sla.fractional_matrix_power, a.astype(complex), t)
    assert_near(la.fractional_matrix_power(a, t), wanted)
    a[2, 0, 1] += 1
    with pytest.raises(LinAlgError, match=r"first in problem 2.*not Hermitian"):
        la.fractional_matrix_power(a, t)


@pytest.mark.host
def test_real_powers_of_singular_and_indefinite_matrices():
    assert_close(of_one("fractional_matrix_power", turned(-2, 1, 3), 3), turned(-8, 1, 27), 1e-13)
    assert np.isnan(of_one("fractional_matrix_power", turned(-2, 1, 3), 0.5)).all()
    assert_close(of_one("sqrtm", np.diag([-1e-17, 0, 4]), assume_a="her"), np.diag([0, 0, 2]))
    assert np.isnan(of_one("logm", np.diag([2.0, 0]), assume_a="her")).all()


@by_one_route
@pytest.mark.parametrize("dtype", dtypes(np.float64))
@pytest.mark.parametrize(
    ("shape", "side"), [((3, 3), "right"), *[((4, 2), "left"), ((2, 4), "right")] * FULL]
)
def test_polar_at_any_rank(la, rng, dtype, shape, side):
    a = gaussian(rng, (3, *shape), dtype)
    a[1], a[2] = a[1, :, :1] * a[1, :1], 0
    u, p = la.polar(a, side)
    assert_near(u @ p if side == "right" else p @ u, a)
    assert_near(np.linalg.svdvals(u), np.ones((3, min(shape))))
    assert_near(p, [sla.polar(x, side)[1] for x in a])
    assert (p == adjoint(p)).all()


@by_one_route
def test_matrix_power(la):
    fibonacci = la.matrix_power([[1, 1], [1, 0]], 90)
    assert fibonacci.dtype == np.int64 and fibonacci[0, 1] == 2880067194370816120
    with pytest.raises(LinAlgError, match="first in problem 1"):
        la.matrix_power([np.eye(2), np.ones((2, 2))], -2)
    assert_close(of_one("matrix_power", TURN, -3), np.linalg.matrix_power(TURN, -3), 1e-13)


def hermitian(name, *others):
    return lambda a: getattr(linalg, name)((a + a.mT) / 2, *others, assume_a="her")


SMOOTH = {
    "polar": lambda a: sum(linalg.polar(a)),
    **{name: getattr(linalg, name) for name in ("expm", "sqrtm", "logm")},
    **{f"{name}-her": hermitian(name) for name in ("expm", "sqrtm", "logm")},
    "power-her": hermitian("fractional_matrix_power", -0.3),
}


@pytest.mark.host
@pytest.mark.parametrize("name", SMOOTH)
def test_derivatives_at_repeated_values(rng, name):
    weights, direction = gaussian(rng, (2, 3, 3), float)

    def loss(a):
        return inner(SMOOTH[name](a), weights)

    both = interpreted(soldx.value_and_grad(loss), TURN)
    for a in np.eye(3), turned(2, 2, 5), turned(2, 2 + 1e-12, 5):
        wanted = difference(lambda x: both(x)[0], a, direction)
        assert_close(inner(both(a)[1], direction), wanted)
    if name.endswith("her"):
        assert np.isnan(curvature(loss, np.eye(3), direction)).all()
    elif FULL or name == "polar":
        wanted = difference(lambda x: both(x)[1], np.eye(3), direction)
        assert_close(curvature(loss, np.eye(3), direction), wanted)


@by_one_route
def test_a_hermitian_function_fails_where_a_value_overflows(la):
    found = la.expm(np.stack([turned(1, 2, x) for x in (709, 710)]), assume_a="her", check=False)
    assert np.isfinite(found[0]).all()
    assert np.isnan(found[1]).all()


@pytest.mark.host
@pytest.mark.parametrize("name", SMOOTH)
def test_no_gradient_where_none_exists(name):
    a = np.diag([800.0 if name.startswith("expm") else 0.0, 1, 2])
    assert np.isnan(gradient(lambda x: SMOOTH[name](x)[1:, 1:].sum(), a)).all()


@pytest.mark.host
@pytest.mark.parametrize("name", SMOOTH if FULL else ["expm"])
def test_jacobian(rng, name):
    a, direction = turned(2, 3, 5), gaussian(rng, (3, 3), float)

    def function(x):
        return np.stack([SMOOTH[name](x)] * 2)

    run, (found,) = interpreted(function, a), interpreted(soldx.jacobian(function), a)(a)
    wanted = difference(lambda x: run(x)[0], a, direction)
    assert_close((found * direction).sum(axis=(-2, -1)), wanted)
