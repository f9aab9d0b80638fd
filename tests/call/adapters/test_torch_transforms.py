"""Descriptors, linalg and fused functions under PyTorch's autograd and `torch.func`."""

import numpy as np
import pytest

import soldx
from soldx import linalg
from soldx._call import stored

from .problems import POSV, POTRF, assert_close, factored, system
from .programs import INDEX, SPD, TABLE, X, blend, blend_like, lookup

torch = pytest.importorskip("torch")

from torch.func import grad, jacfwd, jacrev, jvp, vmap  # noqa: E402
from torch.testing import assert_close as assert_same  # noqa: E402

from soldx._call.adapters import torch_calls  # noqa: E402

A, B = system()


@pytest.fixture
def put(device):
    return lambda array, grad=False: torch.tensor(array, device=device, requires_grad=grad)


def like(x, table, weight):
    return blend_like(torch, x, table, weight)


def loss_of(function):
    def loss(x, table, weight=0.5):
        mixed, rest = function(x, table, weight)
        return mixed.sin().sum() + (rest["dot"] ** 2).sum()

    return loss


def test_backward_twice(put, monkeypatch):
    monkeypatch.setattr(stored, "encoded", lambda *arguments: pytest.fail("took an operator"))

    def derivatives(f):
        leaves = put(X, True), put(TABLE, True)
        first = torch.autograd.grad(loss_of(f)(*leaves), leaves, create_graph=True)
        return first, torch.autograd.grad((first[1] ** 2).sum(), leaves)

    assert_same(derivatives(blend), derivatives(like))


def test_a_repeated_call_is_recorded_quickly_and_not_mistaken_for_another(put, monkeypatch):
    x, table = put(X), put(TABLE, True)
    blend(x, table, 2.0)
    with torch.no_grad():
        assert not blend(x, table, 2.0)[0].requires_grad
    with pytest.raises(RuntimeError, match="has no gradient"):
        blend(x, table, 2.0, backend="emulate")
    leaves = put(X, True), table
    assert_same(*(torch.autograd.grad(loss_of(f)(*leaves), leaves) for f in (blend, like)))
    monkeypatch.setattr(torch_calls, "stage", lambda *arguments: pytest.fail("staged again"))
    assert_same(*(torch.autograd.grad(loss_of(f)(x, table), table) for f in (blend, like)))


def test_a_product_with_the_jacobian_from_two_reverse_passes(put):
    """It differentiates a pullback where the incoming gradient is zero."""

    def product(f):
        x, table = put(X), put(TABLE)
        return torch.autograd.functional.jvp(lambda x: f(x, table, 0.5)[1]["dot"], x, x.cos())

    assert_same(product(blend), product(like))


def test_an_incoming_zero_that_has_no_memory(put):
    mixed, rest = blend(put(X), table := put(TABLE, True), 0.5)
    (mixed.sgn().sum() + rest["dot"].sum()).backward()
    assert_close(table.grad, X.sum(0))


def test_func_grad_and_jacrev(put):
    def derivatives(f):
        x, table = put(X), put(TABLE)
        jacobian = jacrev(lambda x, table: f(x, table, 0.5)[0], (0, 1))
        hessian = jacrev(grad(loss_of(f), 1), (0, 1))
        return grad(loss_of(f), (0, 1))(x, table), jacobian(x, table), hessian(x, table)

    assert_same(derivatives(blend), derivatives(like))


@pytest.mark.parametrize("axes", [(0, None, None), (1, 0, 0), (None, 1, None), (None, None, 0)])
def test_vmap_over_any_arguments(put, axes):
    values = [
        x if axis is None else torch.stack([x, 2 * x, x + 1], axis)
        for x, axis in zip(map(put, (X, TABLE, np.float64(0.5))), axes, strict=True)
    ]
    assert_same(vmap(blend, axes)(*values), vmap(like, axes)(*values))


def test_vmap_nests_and_keeps_a_vector_a_vector(put):
    def nested(solve):
        return vmap(vmap(solve, (None, 0)), (0, None))(put(SPD), put(SPD[0]))

    assert_same(nested(linalg.solve), nested(torch.linalg.solve))
    assert_close(vmap(POTRF, 1)(put(A.reshape(3, 4, 6, 6))).a[2], factored(A[2::4]))
    solved = vmap(POSV, (None, 0))(put(A[0]), put(B))
    assert_close(solved.b, np.linalg.solve(A[0], B))
    with pytest.raises(linalg.LinAlgError, match="not positive definite"):
        vmap(linalg.cholesky)(put(-SPD))


def test_grad_and_vmap_in_either_order(put):
    def derivatives(f):
        loss, x, tables = loss_of(f), put(X), put(X[:3], True)
        mapped = vmap(loss, (None, 0))
        return (
            vmap(grad(loss, (0, 1)), (None, 0))(x, tables.detach()),
            grad(lambda *values: mapped(*values).sum(), (0, 1))(x, tables.detach()),
            torch.autograd.grad(mapped(x, tables).sum(), tables),
        )

    assert_same(derivatives(blend), derivatives(like))


def test_residuals_serve_two_orders_and_the_check_stays(put):
    def derivatives(eigvalsh):
        gradient = grad(lambda a: eigvalsh(a + a.mT).log().sum())
        return grad(lambda a: (gradient(a) ** 2).sum())(put(SPD))

    assert_same(derivatives(linalg.eigvalsh), derivatives(torch.linalg.eigvalsh))
    with pytest.raises(linalg.LinAlgError):
        linalg.eigvalsh(put(SPD * np.nan, True))


def test_a_gather_beside_integers(put):
    squares, following = lookup(table := put(TABLE, True), put(INDEX))
    squares.sum().backward()
    assert not following.requires_grad
    assert_close(table.grad, 2 * TABLE * np.bincount(INDEX, minlength=4))


def test_an_empty_batch_gives_a_shared_array_zeros(put):
    loss_of(blend)(put(X[:0]), table := put(TABLE, True)).backward()
    assert_close(table.grad, np.zeros(4))


def test_backward_uses_the_captured_values_of_the_call(put):
    scale = np.array([2.0])
    scaled = soldx.fuse(lambda x: scale * x * x)
    y = scaled(x := put(X, True))
    scale[0] = 5
    y.sum().backward()
    assert_close(x.grad, 4 * X)


def test_forward_mode_is_refused(put):
    a = put(SPD)
    attempts = [
        lambda: jvp(linalg.cholesky, (a,), (a,)),
        lambda: jvp(vmap(linalg.cholesky), (a,), (a,)),
        lambda: jacfwd(jacrev(lambda a: linalg.cholesky(a).sum()))(a),
        lambda: jvp(lambda x: blend(x, put(TABLE), 0.5)[0], (put(X),), (put(X),)),
    ]
    for attempt in attempts:
        with pytest.raises(RuntimeError, match="no derivative in forward mode"):
            attempt()


def test_a_descriptor_names_the_function_to_call(put):
    for attempt in POTRF, vmap(POTRF), grad(lambda a: POTRF(a).a.sum()):
        with pytest.raises(RuntimeError, match=r"linalg\.cholesky"):
            attempt(put(A, True))


def test_precision_modes_do_not_leak_in(put, device):
    def derivative(a):
        (gradient,) = torch.autograd.grad(linalg.cholesky(a).square().sum() / 3, a)
        return gradient

    a = put(SPD.astype("f4"), True)
    expected, before = derivative(a), torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast(device, torch.bfloat16):
            assert torch.equal(derivative(a), expected)
            widened = linalg.cholesky(a.bfloat16())
    finally:
        torch.set_float32_matmul_precision(before)
    assert torch.equal(widened, linalg.cholesky(a.bfloat16().float()))
    with pytest.raises(TypeError, match="bfloat16"):
        linalg.cholesky(a.bfloat16())
