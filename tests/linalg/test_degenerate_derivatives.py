"""Derivatives at ties, at singular matrices and at the ends of the range: right, or NaN."""

import itertools

import numpy as np
import pytest

import soldx
from soldx import linalg

from ..support.matrices import adjoint, eps, gaussian, orthonormal
from ..support.running import FULL, ON_GPU
from .deriving import (
    assert_close,
    assert_matches_differences,
    compiled,
    curvature,
    difference,
    gradient,
    inner,
    interpreted,
)

DTYPES = [np.float32, np.complex128, *[np.float64, np.complex64] * FULL]
SEEDS = range(100 if FULL else 10)


@pytest.fixture(params=[compiled] if ON_GPU else [interpreted, *[compiled] * FULL])
def way(request):
    """The kernels split ties in their own way."""
    return request.param


def weighted(function, way, a, w):
    """The gradient of sum(w * function(a)), as a function of arrays like these."""
    run = way(lambda a, w: (soldx.grad(lambda x: inner(function(x), w))(a),), a, w)
    return lambda x, weights: run(x.astype(a.dtype), weights.astype(w.dtype))[0]


def with_values(rng, values, dtype, shape=None):
    """Hermitian, unless a shape is given."""
    k = len(values)
    u = orthonormal(rng, shape[0] if shape else k, k, dtype)
    v = orthonormal(rng, shape[1], k, dtype) if shape else u
    return ((u * values) @ adjoint(v)).astype(dtype)


def is_told(g):
    return np.isnan(g[np.tril_indices(min(g.shape))]).all()


def polar(a):
    u, _, vh = linalg.svd(a, full_matrices=False)
    return u @ vh


def of_eigenvalues(f):
    def function(a):
        w, v = linalg.eigh(a)
        return (v * f(w)) @ v.mT.conj()

    return function


def of_singular_values(f):
    def function(a):
        u, s, vh = linalg.svd(a, full_matrices=False)
        return (u * f(s)) @ vh

    return function


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(3, 3), (6, 4)])
def test_the_polar_factor_at_and_near_repeated_singular_values(rng, way, dtype, shape):
    w = gaussian(rng, shape, dtype)
    run = weighted(polar, way, w, w)
    for seed, c, gap in itertools.product(SEEDS, (1e-20, 2.5, 1e20), (0, 300 * eps(dtype))):
        q = orthonormal(rng, *shape, dtype) if seed else np.eye(*shape)
        s, rates = c * (1 + gap * np.arange(shape[1], dtype=float)), adjoint(q) @ w
        outward = w - q @ rates if shape[0] > shape[1] else 0  # or it would be all rounding
        wanted = q @ ((rates - adjoint(rates)) / (s + s[:, None])) + outward / s
        assert_close(run(q * s, w), wanted, 40 * eps(dtype) + gap / 2)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [of_eigenvalues(np.exp), of_singular_values(np.exp)])
def test_a_function_of_repeated_values_is_told(rng, way, dtype, function):
    w = gaussian(rng, (3, 3), dtype)
    run = weighted(function, way, w, w)
    for seed, values in itertools.product(
        SEEDS, ([4, 4, 4], [1, 1, 4], [0, 0, 2], [1e-3, 1e-3, 1])
    ):
        a = with_values(rng, values, dtype) if seed else np.diag(values)
        for weights in w, np.ones((3, 3)), 1 - np.eye(3):
            assert is_told(run(a, weights))
    assert np.isfinite(run(with_values(rng, [1, 1.001, 2], dtype), w)).all()


@pytest.mark.parametrize("function", [of_eigenvalues(np.log), of_singular_values(np.log)])
def test_a_function_that_is_zero_at_the_tie_is_told(rng, way, function):
    w = gaussian(rng, (3, 3), float)
    run = weighted(function, way, w, w)
    assert is_told(run(np.eye(3), w)) and is_told(run(np.diag([1, 1, 3]), w))
    assert is_told(run(np.eye(3), np.ones((3, 3))))


def log_from_two_calls(a):
    v = linalg.eigh(a)[1]
    return v @ np.diag(np.log(linalg.eigvalsh(a))) @ v.T


def exp_from_two_calls(a):
    u, _, vh = linalg.svd(a)
    return (u * np.exp(linalg.svdvals(a))) @ vh


def log_from_the_transpose(a):
    w, v = linalg.eigvalsh(a.T), linalg.eigh(a)[1]
    return (v * np.log(w)) @ v.T


def log_of_values_from_a_loop(a):
    w = soldx.loop(2, lambda i, w: w + linalg.eigvalsh(a * (i + 1)) / 3, np.zeros(3))
    v = linalg.eigh(a)[1]
    return (v * np.log(w)) @ v.T


def log_summed_in_a_loop(a):
    w, v = linalg.eigh(a)
    return soldx.loop(3, lambda i, x: x + np.log(w[i]) * np.outer(v[:, i], v[:, i]), 0 * a)


def log_by_eig(a):
    w, v = linalg.eig(a)
    return ((v * np.log(w)) @ v.T).real


def log_with_padding(a):
    w, v = linalg.eigh(np.pad(a, (0, 1)), sizes=3)
    return ((v * np.log(np.where(w > 0, w, 1))) @ v.T)[:3, :3]


@pytest.mark.parametrize(
    "function",
    [
        of_eigenvalues(np.log),
        of_singular_values(np.log),
        log_from_two_calls,
        exp_from_two_calls,
        log_from_the_transpose,
        log_of_values_from_a_loop,
        log_summed_in_a_loop,
        of_eigenvalues(lambda w: soldx.loop(2, lambda i, x: x * w, np.log(w))),
        of_eigenvalues(lambda w: linalg.solve(np.diag(w), w - 1)),
        log_by_eig,
        log_with_padding,
        lambda a: soldx.loop(1, lambda i, x: of_eigenvalues(np.log)(x), a),
    ],
)
def test_a_tie_is_told_though_its_gradients_are_a_harmless_loss_s(way, function):
    a, shear_and_stretch = np.diag([1.0, 1, 3]), np.array([[0, 1, 0], [0, 0, 0], [0, 0, 1.0]])
    run = weighted(function, way, a, a)
    assert is_told(run(a, np.ones((3, 3)))) and is_told(run(a, shear_and_stretch))


def largest_vector_through_a_loop(a):
    w, v = linalg.eigh(a)
    return soldx.loop(2, lambda i, x: np.tanh(x + w[2] * np.outer(v[:, 2], v[:, 2]) / 9), 0 * a)


@pytest.mark.parametrize(
    "function",
    [
        of_eigenvalues(lambda w: np.maximum(w - 2, 0)),
        of_eigenvalues(lambda w: np.where(w > 2, 1 / w, 0)),
        of_eigenvalues(lambda w: (w - 1) ** 3),
        of_singular_values(lambda s: np.maximum(s - 2, 0)),
        of_eigenvalues(lambda w: np.where(w > 2, soldx.loop(2, lambda i, x: x * w, w), 0)),
        largest_vector_through_a_loop,
    ],
)
def test_a_function_that_is_flat_at_the_tie_has_its_gradient(rng, way, function):
    a, direction = np.diag([1.0, 1, 3]), gaussian(rng, (3, 3), float)
    run = way(lambda x: soldx.value_and_grad(lambda x: function(x).sum())(x), a)
    wanted = difference(lambda x: run(x)[0], a, direction)
    assert_close(inner(run(a)[1], direction), wanted, 1e-6)


def test_a_zero_by_chance_away_from_ties_leaves_the_gradient_right(rng, way):
    for function in of_eigenvalues(np.log), of_singular_values(np.log):
        assert_matches_differences(rng, lambda a, f=function: (f(a),), [np.diag([1.0, 2, 3])], way)


@pytest.mark.parametrize(
    "vectors",
    [
        lambda a: linalg.eigh(a)[1],
        lambda a: (linalg.eigh(a)[1] * linalg.eigvalsh(a)) @ linalg.eigh(a)[1].T,
        lambda a: linalg.svd(a).U,
        lambda a: linalg.svd(a).U + 2 * linalg.svd(a).Vh,
    ],
)
def test_tied_vectors_are_told_where_the_loss_is_stationary_too(rng, way, vectors):
    w = gaussian(rng, (3, 3), float)
    run = weighted(lambda a: vectors(a) ** 2, way, w, w)
    assert is_told(run(4 * np.eye(3), w)) and is_told(run(np.diag([9, 9, 36]), w))


def test_an_elastic_energy_under_uniform_strain(rng, way):
    def energy(f):
        u, s, vh = linalg.svd(f)
        return ((f - u @ vh) ** 2).sum() + (s.prod() - 1) ** 2

    q = orthonormal(rng, 3, 3, float)
    assert_close(gradient(energy, 2 * q, way), (2 + 2 * 7 * 4) * q)


def test_a_zero_singular_value_whose_vector_is_arbitrary_is_told(rng, way):
    a, w = with_values(rng, [2, 1, 0], float, (5, 3)), gaussian(rng, (5, 3), float)
    for function in polar, of_singular_values(np.sin):
        assert is_told(weighted(function, way, a, w)(a, w))


def test_ties_of_a_pencil_and_of_a_tridiagonal_matrix_are_told(rng, way):
    def first(kind):
        return lambda a, b: (soldx.grad(lambda x: linalg.eigh(x, b, type=kind)[1][0, 0] ** 2)(a),)

    for kind in (1, 2, 3):
        run = way(first(kind), np.eye(3), np.eye(3))
        for _ in SEEDS:
            l = np.linalg.cholesky(with_values(rng, [1e-8, 1e-4, 1], float))
            side = l if kind == 1 else np.linalg.inv(l).T
            assert is_told(run(side @ with_values(rng, [1, 1, 3], float) @ side.T, l @ l.T)[0])
    d = np.array([1.0, 1, 3])
    assert np.isnan(
        gradient(lambda x: linalg.eigh_tridiagonal(x, 0 * x[1:])[1][1, 0], d, way)
    ).all()


def uses_last(a):
    w, v = linalg.eigh(a)
    return abs(v[0, 2]) ** 2 + w[2] / w.sum()


def uses_first(a):
    _, s, vh = linalg.svd(a)
    return abs(vh[0, 1]) ** 2 + (s**2).sum()


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    "loss",
    [
        uses_last,
        uses_first,
        lambda a: abs(linalg.eigh(a, subset_by_index=(2, 2))[1][0, 0]) ** 2,
        lambda a: (linalg.eigh(a)[0] ** 3).sum(),
        lambda a: (linalg.svdvals(a) ** 2).sum(),
    ],
)
def test_ties_that_the_loss_does_not_see_are_harmless(rng, way, dtype, loss):
    direction = gaussian(rng, (3, 3), dtype)
    run = way(lambda x: soldx.value_and_grad(loss)(x), direction)
    for values in [9, 9, 36], [0, 0, 1]:
        a = with_values(rng, values, dtype)
        wanted = difference(lambda x: run(x)[0], a, direction)
        assert_close(inner(run(a)[1], direction), wanted, 1e-6)


@pytest.mark.parametrize(
    "loss",
    [
        lambda a: (linalg.svdvals(a) ** 2).sum(),
        lambda a: ((linalg.svdvals(a) - 1) ** 2).sum(),
        lambda a: ((linalg.svd(a).S - 1) ** 2).sum(),
        lambda a: ((linalg.eigvalsh(a) - 1) ** 2).sum(),
        lambda a: ((of_eigenvalues(np.sqrt)(a) - np.eye(3)) ** 2).sum(),
        lambda a: ((a - polar(a)) ** 2).sum(),
    ],
)
def test_second_derivatives_at_ties_are_told(way, loss):
    """Also where the gradient is zero, and along a line that leaves the values unmoved at first."""
    assert is_told(curvature(loss, np.eye(3), np.eye(3, k=-1), way))


def test_jacobians_at_ties(way):
    def jacobian(function, x):
        return way(lambda x: (soldx.jacobian(function)(x),), x)(x)[0]

    assert_close(jacobian(lambda t: linalg.eigvalsh(t * np.eye(3)).sum(), np.array(2.0)), 3)
    assert_close(jacobian(polar, np.eye(2))[0, 1], np.array([[0, 0.5], [-0.5, 0]]))
    assert is_told(jacobian(of_eigenvalues(np.log), np.eye(2))[1, 0])


def test_second_derivatives_at_ties_that_need_no_vectors(rng, way):
    direction = gaussian(rng, (3, 3), float)
    for largest in lambda a: linalg.eigvalsh(a)[2:], lambda a: linalg.svdvals(a)[:1]:
        assert_matches_differences(rng, lambda a, f=largest: (f(a),), [np.diag([1.0, 1, 3])], way)
    assert_matches_differences(
        rng, lambda a: (linalg.pinv(a),), [orthonormal(rng, 4, 3, float)], way
    )
    assert_matches_differences(rng, lambda *x: linalg.lstsq(*x)[:1], [np.eye(3), direction], way)


def test_the_second_derivative_of_a_zero_singular_value_of_a_tall_matrix_is_told(rng, way):
    a, direction = np.eye(3, 2) * [1, 0], np.eye(3, 2, k=-1) * [0, 1]
    assert is_told(curvature(lambda a: (linalg.svdvals(a) ** 2).sum(), a, direction, way))


def cofactors(a):
    n = len(a)
    minors = [[np.delete(np.delete(a, i, 0), j, 1) for j in range(n)] for i in range(n)]
    return np.linalg.det(np.array(minors)) * (-1.0) ** np.add.outer(range(n), range(n))


def singular_matrices(rng, n, dtype):
    yield np.arange(1, n * n + 1).reshape(n, n).astype(dtype)
    yield from (np.eye(n, k=k, dtype=dtype) for k in (1, -1, 2, n))
    yield np.triu(gaussian(rng, (n, n), dtype), 1) + 1e-200 * np.eye(n)
    for missing in 1, 2:
        yield with_values(rng, 1 + np.arange(n - missing), dtype, (n, n))
        yield gaussian(rng, (n, n), dtype) * (np.arange(n) >= missing)
        yield gaussian(rng, (n, n), dtype) * (np.arange(n) >= missing)[:, None]
    yield from (rng.integers(-1, 2, (n, n)).astype(dtype) for _ in SEEDS)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("n", [3, 4, *[6] * FULL])
def test_det_has_two_derivatives_at_singular_matrices(rng, way, n, dtype):
    direction, first = gaussian(rng, (n, n), dtype), soldx.grad(lambda a: linalg.det(a).real)
    run = way(lambda a: (first(a), soldx.grad(lambda x: inner(first(x), direction))(a)), direction)
    for a in singular_matrices(rng, n, dtype):
        wanted = cofactors(a), difference(cofactors, a, direction, 1e-3)
        for found, right in zip(run(a), wanted, strict=True):
            assert np.allclose(found, right.conj(), 1e-6, 1e-6)


@pytest.mark.parametrize("n", [3, 4])
def test_cofactors_that_are_in_range_where_det_is_not(rng, way, n):
    a = gaussian(rng, (n, n), np.float32) + 3 * np.eye(n, dtype=np.float32)
    run = way(lambda x: (soldx.grad(linalg.det)(x),), a)
    graded = 10.0 ** np.array([15, -15, 5, -5][:n])
    for scale in 10 ** (33 / (n - 1)), 10 ** (-36 / (n - 1)), graded, graded[:, None]:
        scales = np.broadcast_to(scale, (n, n))
        wanted = cofactors(a.astype(float)) * np.diagonal(scales).prod() / scales
        assert np.allclose(run((a * scale).astype(np.float32))[0], wanted, 1e-4, 0)


SCALED = {  # each function, and the power of its argument's scale that its result has
    "cholesky": (linalg.cholesky, 0.5),
    "inv": (linalg.inv, -1),
    "slogdet": (lambda a: linalg.slogdet(a)[1] + 0 * a, 0),
    "lu_factor": (lambda a: np.triu(linalg.lu_factor(a)[0]), 1),
    "qr": (lambda a: linalg.qr(a, "r"), 1),
    "q": (lambda a: linalg.qr(a).Q, 0),
    "eigh": (of_eigenvalues(lambda w: w / w[2]), 0),
    "svd": (of_singular_values(lambda s: s / s[0]), 0),
    "pinv": (linalg.pinv, -1),
    "lstsq": (lambda a: linalg.lstsq(a, a[::-1])[0], 0),
    "cond": (lambda a: linalg.cond(a, "fro") + 0 * a, 0),
}


@pytest.mark.parametrize("name", SCALED)
def test_tiny_and_huge_scales(rng, way, name):
    """Wherever the matrix, the incoming gradient and the answer are all in range."""
    function, power = SCALED[name]
    a, w = with_values(rng, [1, 2, 4], np.float32), gaussian(rng, (3, 3), np.float32)
    run = weighted(function, way, a, w)
    for of_a, of_w in itertools.product((-110, -70, 70, 110), (-100, 0, 100)):
        if abs(of_result := of_w + (power - 1) * of_a) <= 110:
            found = run(a * 2.0**of_a, w * 2.0**of_w)
            assert_close(found * 2.0**-of_result, run(a, w), 1e-4)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    "vectors",
    [
        lambda a: linalg.eigh(a)[1],
        lambda a: linalg.svd(a).U,
        lambda a: linalg.svd(a[:, :2]).U[:, 2:],
        lambda a: linalg.qr(a[:, :2], "complete").Q[:, 2:],
    ],
)
def test_a_loss_of_any_size_that_depends_on_a_phase_is_told(rng, way, dtype, vectors):
    a, w = with_values(rng, [1, 2, 4], dtype), gaussian(rng, (3, 1), dtype)
    turning, steady = (weighted(f, way, a, w) for f in (vectors, lambda a: abs(vectors(a))))
    for scale in 1e-25, 1e-4, 1, 1e25:
        assert np.isnan(turning(a, scale * w)[:, 0]).all()
        assert_close(steady(a, scale * w) / scale, steady(a, w), 1e-4)


LAST_VECTORS = {
    "svd": (lambda a: linalg.svd(a).Vh[-1], (8, 9)),
    "qr": (lambda a: linalg.qr(a, "complete").Q[:, -1], (4, 3)),
}


@pytest.mark.parametrize("name", LAST_VECTORS)
def test_a_last_vector_has_a_gradient_if_it_is_determined(rng, way, name):
    last, shape = LAST_VECTORS[name]
    a = gaussian(rng, shape, float)
    assert_matches_differences(rng, lambda a: (last(a) / last(a)[-1],), [a], way, second=False)
    w = gaussian(rng, (max(shape),), float)
    deficient = with_values(rng, np.arange(1, min(shape)), float, shape)
    assert is_told(weighted(last, way, a, w)(deficient, w))
    narrower = a[:-1] if name == "svd" else a[:, :-1]
    assert is_told(weighted(last, way, narrower, w)(narrower, w))


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_null_vector_of_an_exact_overdetermined_fit(rng, way, dtype):
    def null_vector(a):
        last = linalg.svd(a).Vh[-1]
        return (last / last[-1],)

    a = with_values(rng, [3, 2, 1, 0], dtype, (6, 4))
    assert_matches_differences(rng, null_vector, [a], way, second=False)


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize(
    "function", [lambda a, b: linalg.pinv(a), lambda a, b: linalg.lstsq(a, b)[0]]
)
def test_a_deficient_rank_that_stays(rng, way, dtype, function):
    arrays = [gaussian(rng, shape, dtype) for shape in ((5, 2), (2, 4), (5,))]
    assert_matches_differences(
        rng, lambda p, q, b: (function(p @ q, b),), arrays, way, second=False
    )


def test_second_derivatives_at_a_deficient_rank(rng, way):
    a = with_values(rng, [3, 2], float, (3, 3))
    assert_matches_differences(rng, lambda a: (linalg.pinv(a, 0.1),), [a], way)
    a, direction = with_values(rng, [3, 2], float, (5, 4)), gaussian(rng, (5, 4), float)
    assert is_told(curvature(lambda a: linalg.pinv(a, 0.1).sum(), a, direction, way))


def test_a_deficient_rank_with_dropped_values_that_grow(rng, way):
    a = with_values(rng, [2, 2], float, (5, 4))
    assert_matches_differences(rng, lambda a: (linalg.pinv(a, 0.1),), [a], way, second=False)


@pytest.mark.parametrize(
    "loss",
    [
        lambda a: linalg.cholesky(-a)[0, 0],
        lambda a: linalg.solve(a, a[0])[0],
        lambda a: linalg.solve(a, a[0], lower=True, assume_a="pos")[0],
        lambda a: linalg.inv(a)[0, 0],
        lambda a: linalg.slogdet(a)[1],
        lambda a: linalg.cond(a, 1),
        lambda a: linalg.qr(a).Q[0, 1],
        lambda a: linalg.lstsq(a[:, :2], a[2])[1][0],
        lambda a: linalg.eigh(a, -a)[0][0],
        lambda a: linalg.svdvals(a / 0)[0],
    ],
)
def test_a_failed_problem_has_nan_unless_the_loss_leaves_it_out(way, loss):
    a = np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]])
    run = way(
        lambda a, keep: (soldx.grad(lambda x: np.where(keep > 0, loss(x), 0))(a),), a, a[0, 0]
    )
    assert np.isnan(run(a, 1.0)[0][0, 0])
    assert not run(a, 0.0)[0].any()
