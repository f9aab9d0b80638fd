"""A computation's derivative, as PyTorch's and JAX's adapters use it."""

import numpy as np
import pytest

import soldx
from soldx import linalg
from soldx._call.bind import bind
from soldx._call.operation import Options, signature
from soldx._call.runner import target_of
from soldx._fuse import candidates
from soldx._fuse.function import Fused
from soldx._linalg import conventions
from soldx._plan import scratch
from tests.support.running import BACKEND, fetched, placed

from .differences import assert_close, evaluated, like, slope


def call(operation, values):
    given = [placed(x) if isinstance(x, np.ndarray) else x for x in values]
    found = bind(operation, given, Options(backend=BACKEND))
    return list(map(fetched, found if isinstance(found, list | tuple) else [found]))


def derivative_of(operation, values, wanted):
    kinds = [x if isinstance(x, np.ndarray) else type(x) for x in values]
    return signature(operation, kinds).computation.derivative(wanted)


def pullback_of(operation, values, wanted, incoming, given=None):
    """The operation and its values, for gradients of the results `given`, or else of the first."""
    derivative = derivative_of(operation, values, wanted)
    outputs = call(derivative.forward or operation, values) if derivative.saved else []
    saved = [outputs[at] for at in derivative.saved]
    return derivative.pullback(given or tuple(range(len(incoming)))), [*values, *saved, *incoming]


def second_gradient(operation, values, wanted, incoming, by, along):
    """Of the pullback, by one value. As in a framework, part of it comes through what was saved."""
    derivative = derivative_of(operation, values, wanted)
    pullback, taken = pullback_of(operation, values, wanted, incoming)
    saved = dict(enumerate(derivative.saved, len(values)))
    saved = {place: at for place, at in saved.items() if taken[place].dtype.kind in "fc"}
    direct, *of_saved = call(*pullback_of(pullback, taken, (by, *saved), along))
    if not saved:
        return direct
    forward = derivative.forward or operation
    return direct + call(*pullback_of(forward, values, (by,), of_saved, (*saved.values(),)))[0]


def gradients(fused, values, wanted, *incoming):
    return call(*pullback_of(*fused._operation(values, {}), wanted, incoming))


@soldx.fuse(shared="w", batch_dims=2)
def layer(x, y, w, scale):
    return np.sin(w @ x) * y * scale


def layer_by_hand(x, y, w, scale, g):
    inner = g * y * scale * np.cos(x @ w.T)
    by_y = (g * scale * np.sin(x @ w.T)).sum(1, keepdims=True)
    return (
        (inner @ w).sum(0, keepdims=True),
        by_y,
        np.einsum("abi,abj->ij", inner, x + 0 * inner[..., :1]),
    )


def layer_values(rng, rows, columns):
    shapes = (1, columns, 3), (rows, 1, 2), (2, 3), (rows, columns, 2)
    x, y, w, g = map(rng.standard_normal, shapes)
    return (x, y, w, 1.5), g


@pytest.mark.parametrize("batch", [(3, 70), (1, 1), (0, 2)])
def test_a_gradient_is_summed_to_its_value_s_shape(batch, rng):
    values, g = layer_values(rng, *batch)
    found = gradients(layer, values, (0, 1, 2), g)
    for x, y in zip(found, layer_by_hand(*values, g), strict=True):
        np.testing.assert_allclose(x, y, atol=1e-12, strict=True)


def test_a_batch_in_pieces_adds_up(rng, monkeypatch):
    monkeypatch.setattr(scratch, "MOST_ROOM", 2000)
    values, g = layer_values(rng, 3, 71)
    found = gradients(layer, values, (0, 1, 2), g)
    for x, y in zip(found, layer_by_hand(*values, g), strict=True):
        np.testing.assert_allclose(x, y, atol=1e-12, strict=True)


@soldx.fuse(shared="table")
def embedded(table, at):
    ends = soldx.loop(2, lambda i, total: total * table[at[i]].sum(), table[at[2]][0] * 0 + 1)
    return ends + (soldx.take(table, at, at % 2 == 0) ** 2).sum()


def test_rows_of_a_shared_table_add_up_exactly_in_any_order(rng):
    table, at = rng.standard_normal((400, 3)), rng.integers(0, 20, (300, 3))
    g = rng.standard_normal(300) * 10.0 ** rng.integers(-3, 3, 300)
    wanted, sums = np.zeros_like(table), table.sum(1)
    np.add.at(wanted, at, 2 * (g[:, None] * (at % 2 == 0))[..., None] * table[at])
    np.add.at(wanted, at[:, :2], (g[:, None] * sums[at[:, 1::-1]])[..., None])
    operation, values = pullback_of(*embedded._operation((table, at), {}), (0,), [g])
    (found,), order = call(operation, values), rng.permutation(300)
    np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=1e-12)
    assert (call(operation, [table, at[order], g[order]])[0] == found).all()
    outputs = signature(operation, values).computation.trace.outputs
    assert max(node.size for node in outputs) < 20


@pytest.mark.parametrize("count", [1, 150])
def test_a_shared_matrix_s_gradient_is_a_product_over_the_batch(count, rng):
    fused = soldx.fuse(
        lambda w, x, y: np.maximum(w @ x[0], 0) @ y + (y @ w + x).sum() + (w @ x.T)[0, 1],
        shared="w",
    )
    w, x, y, g = map(rng.standard_normal, [(45, 38), (count, 2, 38), (count, 45), count])
    operation, values = pullback_of(*fused._operation((w, x, y), {}), (0,), [g])
    wanted = (g[:, None] * y * (x[:, 0] @ w.T > 0)).T @ x[:, 0] + 2 * (g @ y)[:, None]
    wanted[0] += g @ x[:, 1]
    np.testing.assert_allclose(call(operation, values)[0], wanted, atol=1e-12)
    outputs = signature(operation, values).computation.trace.outputs
    assert [node.shape for node in outputs] == [(4, 45), (4, 38)]


def test_only_a_failed_problem_that_the_loss_uses_spoils_a_gradient():
    fused = soldx.fuse(lambda p, x, at: np.sqrt(p * x[at]), shared="p")
    values = np.array(4.0), np.array([[1.0], [-1.0], [1.0]]), np.array([0, 0, 5])
    assert gradients(fused, values, (0,), np.array([1.0, 0, 0])) == [0.25]
    for g in np.eye(3)[1:]:
        assert np.isnan(gradients(fused, values, (0,), g))


def test_a_pullback_s_derivative_by_a_zero_gradient_is_right_or_nan():
    fused = soldx.fuse(lambda p, x: np.sqrt(p * x), shared="p")
    values = np.array(4.0), np.array([9.0, -1.0])
    first = pullback_of(*fused._operation(values, {}), (0,), [np.zeros(2)])
    by_p, by_g = call(*pullback_of(*first, (0, 2), [np.array(1.0)]))
    assert by_p == 0
    np.testing.assert_array_equal(by_g, [0.75, np.nan])


def test_a_pullback_keeps_the_values_that_its_function_had_captured():
    factor = [2.0]
    fused = soldx.fuse(lambda x: factor[0] * x)
    pullback = pullback_of(*fused._operation((np.ones(1),), {}), (0,), [np.ones(1)])
    factor[0] = 3.0
    assert call(*pullback) == [2]


@pytest.mark.host
def test_a_descriptor_is_refused_with_the_function_to_call():
    potrf = soldx.Size(2) + soldx.Precision("f64") + soldx.Function("potrf")
    fused = soldx.fuse(lambda a, x: potrf(a).a @ x)
    operation, values = fused._operation((np.ones((1, 2, 2)), np.ones((1, 2))), {})
    computation = signature(operation, values).computation
    assert computation.derivative((1,)).forward is None
    with pytest.raises(TypeError, match=r"(?s)Use soldx.linalg.cholesky.*potrf\(a\).a @ x"):
        computation.derivative((0,))


def test_a_crowded_pullback_computes_values_again_and_solves_in_place(rng):
    def surprise(x, y, scale):
        factor = np.linalg.cholesky(np.exp(-((x[:, None] - x) ** 2) / scale) + np.eye(24))
        return factor[-1] @ y

    x, y = rng.standard_normal((2, 3, 24))
    fused, scale = soldx.fuse(surprise, shared="scale"), np.array(0.7)
    operation, values = pullback_of(*fused._operation((x, y, scale), {}), (2,), [np.ones(3)])
    trace = signature(operation, values).computation.trace
    assert candidates.chosen(trace, 1 << 17, target_of("emulate", -1)).plan.program.is_lean
    wanted = slope(lambda scale: sum(map(surprise, x, y, [scale] * 3)), scale, 1)
    np.testing.assert_allclose(call(operation, values)[0], wanted, rtol=1e-6)


def _spread(a):
    return np.linalg.eigh(a + a.T)[1][:, 0]


def test_a_pullback_takes_the_signs_that_its_forward_pass_chose(rng):
    a, g = rng.standard_normal((3, 2, 2)), rng.standard_normal((3, 2))
    pullback, (_, w, v, _) = pullback_of(*soldx.fuse(_spread)._operation((a,), {}), (0,), [g])
    (found,) = call(pullback, [a, w, v, g])
    assert np.abs(found).min() > 0
    np.testing.assert_allclose(call(pullback, [a, w, -v, -g])[0], found)


def test_a_sign_that_is_chosen_in_a_loop_must_be_chosen_alike_again(rng):
    fused = soldx.fuse(lambda a: soldx.loop(2, lambda i, v: _spread(a + v), a[0]))
    a, g = rng.standard_normal((2, 2, 2)), rng.standard_normal((2, 2))
    pullback, (_, v, _) = pullback_of(*fused._operation((a,), {}), (0,), [g])
    (found,) = call(pullback, [a, v * [[1], [-1]], g])
    assert np.isfinite(found[0]).all()
    assert np.isnan(found[1]).all()


def test_a_pullback_s_sum_over_the_batch_is_not_taken_for_one_problem_s_result(rng):
    """The rules of `solve` and `eigvalsh` choose pivots and signs, in a loop and outside one."""

    def function(a, p):
        x = soldx.loop(2, lambda i, x: linalg.solve(a + x + 4 * np.eye(2), p * x), a)
        return (linalg.eigvalsh(x + p * a) ** 2).sum()

    a, p, g = rng.standard_normal((3, 2, 2)), np.array(0.7), rng.standard_normal(3)
    operation, values = soldx.fuse(function, shared="p")._operation((a, p), {})
    found = second_gradient(operation, values, (1,), [g], 1, [np.array(1.0)])
    curvature = soldx.grad(soldx.grad(function, 1), 1)
    assert_close(found, g @ [evaluated(curvature, x, p) for x in a], "twice")


def _once(function):
    """In a loop of one pass."""
    return lambda a: soldx.loop(1, lambda i, s: (s[0], function(s[0] + i)), (a, function(a)))[1]


def test_a_loop_s_vectors_have_the_same_signs_under_every_plan(rng):
    a = rng.standard_normal((4, 8, 8))
    a[2:] = a[2:, :, :7] @ a[2:, :7]  # so the last two vectors are not tied to each other
    alone, together = (
        Fused(_once(lambda a: tuple(linalg.svd(a))), team=team)(a, backend=BACKEND)
        for team in (1, 32)
    )
    for x, y in zip(alone, together, strict=True):
        np.testing.assert_allclose(x, y, atol=1e-9)
    np.testing.assert_allclose((alone[0] * alone[1][:, None]) @ alone[2], a, atol=1e-12)


@pytest.mark.host
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (3, 4)])
def test_conventions_undo_any_choice(rng, dtype, shape):
    def phases(count):
        return np.sign(like(np.zeros(count, dtype), rng))

    def assert_undone(convention, first, second):
        found = evaluated(convention, *first)
        for x, y in zip(found, evaluated(convention, *second), strict=True):
            np.testing.assert_allclose(x, y, atol=1e-12)
        return found

    a, turns = like(np.zeros(shape, dtype), rng), phases(4)
    u, s, vh = np.linalg.svd(a)
    turned = u * turns[: len(u)], s, vh * turns[: len(vh), None].conj()
    u, s, vh = assert_undone(conventions.conventional_triplets, (u, s, vh), turned)
    np.testing.assert_allclose((u[:, :3] * s) @ vh[:3], a, atol=1e-12)
    w, v = np.linalg.eigh(a[:3, :3])
    assert_undone(conventions.conventional_eigenpairs, (w, v), (w, v * phases(3)))
    w, v = np.linalg.eig(a[:3, :3] + 0j)
    w, v = assert_undone(conventions.conventional_order, (w, v), (w[::-1], v[:, ::-1]))
    np.testing.assert_allclose(a[:3, :3] @ v, v * w, atol=1e-12)


_HEEV = soldx.Size(2) + soldx.Precision("f64") + soldx.Function("heev")
_HEEV += soldx.Job("overwrite_vectors")


def test_a_pullback_takes_the_signs_that_a_descriptor_chose(rng):
    a, x, g = rng.standard_normal((3, 2, 2)), np.zeros((3, 2)), rng.standard_normal((3, 2))
    fused = soldx.fuse(lambda a, x: x @ _HEEV(a).a)
    pullback, (_, _, y, v, _) = pullback_of(*fused._operation((a, x), {}), (1,), [g])
    np.testing.assert_allclose(call(pullback, [a, x, y, -v, g])[0], -(v * g[:, None]).sum(-1))

    looped = soldx.fuse(lambda a, x: soldx.loop(2, lambda i, x: x @ _HEEV(a + i).a, x))
    with pytest.raises(TypeError, match=r"other signs.*Use soldx.linalg.eigh"):
        pullback_of(*looped._operation((a, x), {}), (1,), [g])
