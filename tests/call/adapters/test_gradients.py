"""Derivatives of soldx.linalg, against finite differences."""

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
        results = getattr(linalg, name)(
            *arrays, **options, check=FULL
        )  # as the backward pass calls
        return judge(*results) if isinstance(results, tuple) else results

    return function


SQUARE, TALL, WIDE, SIDES = general(3, 3), general(3, 2), general(2, 3), plain(2, 3, 3)

CASES = {
    "cholesky": (call("cholesky"), definite),
    "solve": (call("solve"), SQUARE, SIDES),
    "solve_triangular": (call("solve_triangular", lower=True), SQUARE, SIDES),
    "inv": (call("inv"), SQUARE),
    "det": (call("det"), singular),
    "slogdet": (call("slogdet"), SQUARE),
    "qr": (call("qr"), SQUARE),
    "eigh": (call("eigh", sizes), definite),
    "svd": (call("svd", rebuilt), SQUARE),
}
# Options change no kernel's arithmetic here, only the formulas: complex data exercises them all.
VARIANTS = {
    "solve-pos-vector": (call("solve", assume_a="pos"), definite, plain(3)),
    "qr-wide": (call("qr"), WIDE),
    "eigh-subset": (call("eigh", sizes, subset_by_index=(1, 1)), definite),
    "svd-tall": (call("svd", rebuilt), TALL),
}
RARE = {
    "cholesky-upper": (call("cholesky", upper=True), definite),
    "det-regular": (call("det"), SQUARE),
    "solve-broadcast": (call("solve", transposed=True), SQUARE, plain(2, 1, 3, 3)),
    **{
        f"solve-{structure}-{transposed}": (
            call("solve", assume_a=structure, lower=True, transposed=transposed),
            definite,
            SIDES,
        )
        for structure in ("pos", "her", "sym", "diagonal", "tridiagonal", "upper triangular")
        for transposed in (False, True)
    },
    **{
        f"solve_triangular-{trans}": (
            call("solve_triangular", trans=trans, unit_diagonal=trans == 1),
            SQUARE,
            plain(3),
        )
        for trans in ("N", 1, "C")
    },
    "qr-tall": (call("qr"), TALL),
    "qr-r": (call("qr", mode="r"), TALL),
    "qr-complete": (call("qr", lambda q, r: (q[..., :2], r), mode="complete"), TALL),
    "eigh-upper": (call("eigh", sizes, UPLO="U"), definite),
    "eigh-generalised": (call("eigh", sizes), definite, lambda draw: definite(draw)[0, ::-1, ::-1]),
    "eigvalsh": (call("eigvalsh"), definite),
    "svd-wide": (call("svd", rebuilt, full_matrices=False), WIDE),
    "svd-hermitian": (call("svd", rebuilt, hermitian=True), definite),
    "svdvals": (call("svdvals"), TALL),
}
EVERY = CASES | VARIANTS | RARE
GRID = [
    (name, kind)
    for name in EVERY
    for kind in ("real", "complex")
    if FULL or name in CASES or (name in VARIANTS and kind == "complex")
]


def leaves(rng, makers, kind, device="cpu"):
    def draw(*shape):
        real, imaginary = rng.uniform(-1, 1, (2, *shape))
        return real + 1j * imaginary if kind == "complex" else real

    return [torch.tensor(make(draw).copy(), device=device, requires_grad=True) for make in makers]


@pytest.mark.parametrize(("name", "kind"), GRID)
def test_gradcheck(rng, device, name, kind):
    function, *makers = EVERY[name]
    arrays = leaves(rng, makers, kind, device)
    assert torch.autograd.gradcheck(function, arrays, fast_mode=not FULL)
    if name != "det" and (FULL or name in ("cholesky", "eigh")):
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
        (lambda a, check: linalg.svd(a, check=check).U[..., 2].abs(), TALL, "past the first"),
    ],
)
def test_a_loss_that_depends_on_an_arbitrary_choice_has_no_gradient(rng, loss, make, message):
    (a,) = leaves(rng, [make], "complex")
    with pytest.raises(RuntimeError, match=message):
        loss(a, True).sum().backward()
    loss(a, False)[0].sum().backward()
    assert a.grad[0].isnan().all() and not a.grad[1].any()


@pytest.mark.parametrize(
    "attempt",
    [
        linalg.pinv,
        linalg.lu_factor,
        lambda a: linalg.cho_solve((a.detach(), True), a),
        lambda a: linalg.qr(a, "raw"),
        lambda a: linalg.eigh(a, b=a, type=2),
    ],
)
def test_where_there_is_no_gradient_the_call_is_refused(rng, attempt):
    with pytest.raises(RuntimeError, match="has no gradient, but a tensor requires one"):
        attempt(*leaves(rng, [definite], "real"))


def test_forward_mode_is_refused():
    a, forward = torch.eye(3), torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(RuntimeError, match="forward mode"):
        linalg.inv(forward.make_dual(a, a))
