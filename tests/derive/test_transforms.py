"""`grad`, `value_and_grad` and `jacobian`, as users call them."""

import pickle

import numpy as np
import pytest

import soldx
from soldx._fuse.derive import tapes
from soldx._fuse.ir import graph as g
from tests.fuse.support import run

from .differences import evaluated, interpreted, slope, traced


def loss(x, w, scale=2.0):
    return scale * (np.sin(w @ x) ** 2).sum()


def test_a_fused_gradient_has_the_function_s_parameters(rng):
    x, w = rng.standard_normal((5, 3), np.float32), rng.standard_normal((2, 3), np.float32)
    value, by_x, by_w = run(soldx.value_and_grad(loss, (0, 1)), x, w, shared="w")
    inner = 2 * np.sin(2 * x @ w.T)
    np.testing.assert_allclose(value, [loss(each, w) for each in x], rtol=1e-5, strict=True)
    np.testing.assert_allclose(by_x, inner @ w, atol=1e-5, strict=True)
    np.testing.assert_allclose(by_w, inner[..., None] * x[:, None], atol=1e-5, strict=True)


def test_a_gradient_takes_one_problem_s_numbers_and_arrays():
    found = soldx.grad(soldx.grad(lambda x, power=3: x**power))(2.0, power=4)
    assert (type(found), found) == (np.float64, 48)


def test_a_gradient_keeps_a_fused_function_s_static_arguments():
    fused, x = soldx.fuse(lambda x, n: (x[:n] ** 2).sum(), static="n"), np.arange(1.0, 4)
    assert soldx.grad(fused)(x, 2).tolist() == [2, 4, 0]
    assert soldx.jacobian(soldx.grad(fused))(x, n=1).diagonal().tolist() == [2, 0, 0]
    with pytest.raises(TypeError, match="in its own static= too"):
        soldx.fuse(soldx.grad(fused))(x[None], 2)


def test_a_gradient_takes_numpy_s_own_functions():
    assert soldx.grad(np.sin)(0.0) == 1


def test_a_python_number_keeps_to_the_precision_of_the_arrays():
    def function(x, s):
        return (x * (s**2 / 2 + 1 / s)).sum()

    value, gradient = soldx.value_and_grad(function, 1)(np.ones(2, np.float32), 2.0)
    assert (value.dtype, value, gradient) == (np.float32, 5, 3.5)
    assert soldx.jacobian(function, 1)(np.ones(2, np.float32), 2.0) == 3.5


def test_a_gradient_follows_what_its_function_captures():
    factor = [2.0]
    gradient = soldx.grad(lambda x: factor[0] * x)
    assert gradient(1.0) == 2
    factor[0] = 3.0
    assert gradient(1.0) == 3


@pytest.mark.host
def test_a_gradient_can_be_pickled():
    found = pickle.loads(pickle.dumps(soldx.fuse(soldx.grad(loss, -1), shared="w")))
    assert found.source(np.ones((2, 3)), np.ones((1, 3)), np.ones(2)).count("__global__") == 1


@pytest.mark.host
def test_records_go_in_and_come_out():
    def function(x):
        def inner(p):
            return (p["a"] * p["b"][0]).sum(), {"count": (p["a"] > 1).sum()}

        return soldx.grad(inner, has_aux=True)({"a": x, "b": (x[0], x[1])})

    gradient, aux = evaluated(function, np.array([2.0, 3]))
    assert (gradient["a"].tolist(), gradient["b"], aux) == ([2, 2], (5, 0), {"count": 2})


@pytest.mark.host
def test_nested_gradients_keep_their_variables_apart():
    outer = soldx.grad(lambda x: x * soldx.grad(lambda y: x + y)(x))
    assert evaluated(outer, np.float64(3)) == 1


@pytest.mark.host
def test_a_gradient_within_a_loop_is_differentiated_through_it():
    def root(a):
        def error(x):
            return x * x - a

        return soldx.loop(8, lambda i, x: x - error(x) / soldx.grad(error)(x), a)

    assert evaluated(soldx.value_and_grad(root), np.float64(4)) == (2, 0.25)


@pytest.mark.host
def test_the_gradient_by_a_complex_number_is_pytorch_s():
    assert evaluated(soldx.grad(lambda z: 2 * z.real + 3 * z.imag), np.complex64(1)) == 2 + 3j


@pytest.mark.host
@pytest.mark.parametrize(("columns", "rows"), [(2, 5), (5, 1), (20, 30), (30, 9), (0, 2)])
def test_a_jacobian_has_the_result_s_axes_and_then_the_argument_s(columns, rows, rng):
    w = rng.standard_normal((2, rows, columns))

    def function(x, s):
        return np.sin(w @ x[0]) * s, np.exp(1j * s)

    x, s = rng.standard_normal((1, columns)), np.float64(0.5)
    (by_x, by_s), (nothing, turn) = evaluated(soldx.jacobian(function, (0, 1)), x, s)
    wanted = s * np.cos(w @ x[0])[..., None, None] * w[:, :, None]
    np.testing.assert_allclose(by_x, wanted, atol=1e-14, strict=True)
    np.testing.assert_allclose(by_s, np.sin(w @ x[0]), atol=1e-14, strict=True)
    np.testing.assert_array_equal(nothing, np.zeros(x.shape, complex), strict=True)
    np.testing.assert_allclose(turn, 1j * np.exp(0.5j))


def _simulated(x, count):
    return soldx.loop(count, lambda i, y: y + np.sin(y[::-1] + x) / (i + 9), x).prod()


def _stores(function, *arguments):
    return [node for node in traced(function, *arguments).nodes if isinstance(node, g.Keep)]


@pytest.mark.host
def test_a_loop_stores_only_what_its_reverse_pass_reads():
    x = np.ones(4)
    assert not _stores(soldx.grad(lambda x: soldx.loop(99, lambda i, y: y + x @ x, x[0])), x)
    assert not _stores(soldx.jacobian(lambda x: _simulated(x, 99) * x), x)
    long = _stores(soldx.grad(lambda x: _simulated(x, 100_000)), x)
    assert sum(node.size for node in long) <= 2 * 317 * x.size


@pytest.mark.host
def test_a_value_and_its_gradient_share_the_forward_loop():
    nodes = traced(soldx.value_and_grad(lambda x: _simulated(x, 9) ** 2), np.ones(4)).nodes
    assert sum(isinstance(node, g.Loop) for node in nodes) == 2


@pytest.mark.parametrize("team", [1, 4])
def test_neighbours_with_other_counts_pass_their_checkpoints(team, rng, monkeypatch):
    monkeypatch.setattr(tapes, "MOST_ROWS", 3)
    monkeypatch.setattr(tapes, "FEWEST_ROWS", 3)
    x, counts = rng.standard_normal((7, 4)), np.array([0, 1, 3, 9, 10, 31, -2])
    (found,) = run(soldx.grad(_simulated), x, counts, team=team)
    for own, count, gradient in zip(x, counts, found, strict=True):
        wanted = [slope(lambda x, n=count: _simulated(x, n), own, unit) for unit in np.eye(4)]
        np.testing.assert_allclose(gradient, wanted, atol=1e-7)


@pytest.mark.host
def test_a_failed_problem_s_gradient_is_nan():
    gradient = soldx.grad(lambda x, at: soldx.loop(2, lambda i, y: y * x[at], x[0]))
    gradient = interpreted(gradient, np.ones(2), np.int64(0))
    assert gradient(np.ones(2), 1).tolist() == [1, 2]
    assert np.isnan(gradient(np.ones(2), 2)).all()


POTRF = soldx.Size(2) + soldx.Precision("f64") + soldx.Function("potrf")


@pytest.mark.host
@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (soldx.grad(lambda a: a), TypeError, r"one real number.*shape \(2, 2\).*soldx.jacobian"),
        (soldx.grad(lambda a: a.sum() * 1j), TypeError, "one real number.*complex128"),
        (soldx.grad(lambda a: (a.sum(), a)), TypeError, r"returns \(array, array\)"),
        (soldx.grad(lambda a: a.sum(), has_aux=True), TypeError, "must return a pair"),
        (soldx.grad(lambda a: a.sum(), 1), ValueError, "argnums=1 must name"),
        (soldx.grad(lambda a: a.sum(), (0, -1)), ValueError, "distinct"),
        (lambda a: soldx.grad(np.sum)(a.astype(int)), TypeError, "must be floating, not int64"),
        (soldx.jacobian(lambda a: a > 0), TypeError, "must be floating, not bool"),
        (lambda a: soldx.jacobian(np.conj)(a * 1j), TypeError, "Return its .real and its .imag"),
        (soldx.grad(lambda a: POTRF(a).a.sum()), TypeError, r"(?s)linalg.cholesky.*POTRF\(a\)"),
    ],
)
def test_what_cannot_be_differentiated_is_refused(function, error, message):
    with pytest.raises(error, match=message):
        traced(function, np.eye(2))
