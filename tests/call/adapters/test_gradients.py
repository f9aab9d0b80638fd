"""soldx.linalg under PyTorch's autograd. tests/linalg holds the rules themselves to differences."""

import numpy as np
import pytest

from soldx import linalg

from ...support.running import FULL

torch = pytest.importorskip("torch")


def general(*shape):
    return lambda draw: draw(2, *shape) + 2 * np.eye(*shape)


def definite(draw):
    """Its triangles disagree, so a gradient of the wrong one shows."""
    return draw(2, 3, 3) / 2 + np.diag([4.0, 7, 10])


def plain(*shape):
    return lambda draw: draw(*shape)


def singular(draw):
    a = draw(2, 3, 3)
    a[0, :, 1] = 0
    return a


def sizes(*results):
    """Of vectors, only what their phases leave unchanged."""
    return tuple(x.abs() ** 2 for x in results)


def rebuilt(u, s, vh):
    k = s.shape[-1]
    return *sizes(u[..., :k], s, vh[..., :k, :]), u[..., :k] @ vh[..., :k, :]


def call(name, judge=lambda *results: results, **options):
    def function(*arrays):
        results = getattr(linalg, name)(*arrays, **options)
        return judge(*results) if isinstance(results, tuple) else results

    return function


SQUARE, TALL, SIDES = general(3, 3), general(3, 2), plain(2, 3, 3)

CASES = {
    "cholesky": (call("cholesky"), definite),
    "solve-broadcast": (call("solve"), SQUARE, plain(2, 1, 3, 3)),
    "det": (call("det"), singular),
    "eigh": (call("eigh", sizes), definite),
    "svd": (call("svd", rebuilt), TALL),
}
GRID = [(name, "real") for name in CASES]
GRID += [(name, "complex") for name in CASES if FULL or name == "eigh"]


def leaves(rng, makers, kind, device="cpu"):
    def draw(*shape):
        real, imaginary = rng.uniform(-1, 1, (2, *shape))
        return real + 1j * imaginary if kind == "complex" else real

    return [torch.tensor(make(draw).copy(), device=device, requires_grad=True) for make in makers]


@pytest.mark.parametrize(("name", "kind"), GRID)
def test_gradcheck(rng, device, name, kind):
    function, *makers = CASES[name]
    arrays = leaves(rng, makers, kind, device)
    assert torch.autograd.gradcheck(function, arrays, fast_mode=not FULL)
    if FULL or name == "eigh":
        assert torch.autograd.gradgradcheck(function, arrays, fast_mode=True)


def test_a_real_matrix_with_complex_sides(rng):
    arrays = leaves(rng, [SQUARE], "real") + leaves(rng, [SIDES], "complex")
    assert torch.autograd.gradcheck(call("solve"), arrays, fast_mode=True)


def test_only_the_sides_require_a_gradient_and_the_matrices_are_a_list(rng):
    a, b = leaves(rng, [SQUARE, SIDES], "real")
    assert torch.autograd.gradcheck(lambda b: call("solve")(list(a.detach()), b), b, fast_mode=True)


def test_equal_values_do_not_harm_a_loss_that_ignores_the_vectors():
    for values in call("eigh", lambda w, v: w), call("svd", lambda u, s, vh: s):
        a = torch.eye(3, dtype=torch.float64).repeat(2, 1, 1).requires_grad_()
        values(a).sum().backward()
        assert torch.allclose(a.grad, a)


@pytest.mark.parametrize(
    ("loss", "make", "message"),
    [
        (lambda a, check: linalg.eigh(a, check=check)[1].imag, definite, "phase"),
        (lambda a, check: linalg.svd(a, check=check).U[..., :2].imag, TALL, "phase"),
    ],
)
def test_a_loss_that_depends_on_an_arbitrary_choice_has_no_gradient(rng, loss, make, message):
    (a,) = leaves(rng, [make], "complex")
    with pytest.raises(RuntimeError, match=message):
        loss(a, True).sum().backward()
    loss(a, False)[0].sum().backward()
    assert a.grad[0].isnan().any() and not a.grad[1].any()
