"""The polar decomposition. Its derivatives divide only by sums of singular values."""

from .calls import MATRIX, internal, public, run
from .eigen import UNCONVERGED, hermitian_eigen
from .recipes import Array, Outcome, Recipe, Returned, matrix, square, unknown
from .routines import adjoint
from .rules import Arrays, Gradients
from .scaling import rounding
from .singular import decomposed
from .systems import solve

_SIDES = ("right", "left")


def _hermitian_part(a: Array) -> Array:
    return a / 2 + adjoint(a) / 2


def _definite_lyapunov(p: Array, q: Array) -> Outcome:
    (w, v), failed = hermitian_eigen(p, True, True)
    is_definite = w[..., 0] > rounding(p.shape[-2:], p.dtype) * w[..., -1]
    x = adjoint(v) @ q @ v / (w[..., :, None] + w[..., None, :])
    return (v @ x @ adjoint(v),), failed | ~is_definite


def _pull_lyapunov(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    gq, x = definite_lyapunov(operands[0], incoming[0]), adjoint(results[0])
    return -gq @ x - x @ gq, gq


def _describe_lyapunov(p: Array, q: Array) -> Recipe:
    operands, result = (square(p, name="p"), square(q, name="q")), Returned(q.shape, q.dtype)
    return Recipe(_definite_lyapunov, operands, (), (result,), pullback=_pull_lyapunov)


@internal(_describe_lyapunov, p=MATRIX, q=MATRIX)
def definite_lyapunov(p: Array, q: Array) -> Array:
    """Solves `p @ x + x @ p = q`, where `p` is positive definite and stays Hermitian."""
    return run(definite_lyapunov, p=p, q=q, check=False)[0]


def _polar(a: Array, is_left: bool) -> Outcome:
    is_square = a.shape[-2] == a.shape[-1]
    (u, s, vh), failed = decomposed(a, "all_vectors" if is_square else "some_vectors")
    basis = u if is_left else adjoint(vh)
    return (u @ vh, _hermitian_part((basis * s[..., None, :]) @ adjoint(basis))), failed


def _through_unitary(a: Array, u: Array, g: Array) -> Array:
    """The gradient of `a` from that of its unitary factor."""
    m, n = a.shape[-2:]
    if m < n:
        return adjoint(_through_unitary(adjoint(a), adjoint(u), adjoint(g)))
    p, within = _hermitian_part(adjoint(u) @ a), adjoint(u) @ g
    turning = u @ definite_lyapunov(p, within - adjoint(within))
    if m == n:
        return turning
    return turning + adjoint(solve(p, adjoint(g - u @ within)))


def _pull_polar(operands: Arrays, results: Arrays, incoming: Gradients, is_left: bool) -> Gradients:
    (a,), u, (gu, gp) = operands, results[0], incoming
    if gp is None:
        return (_through_unitary(a, u, gu),)
    gp = _hermitian_part(gp)  # p is a u^H, or u^H a
    direct, by_u = (gp @ u, gp @ a) if is_left else (u @ gp, a @ gp)
    return (direct + _through_unitary(a, u, by_u if gu is None else by_u + gu),)


def _describe_polar(a: Array, side: str) -> Recipe:
    if side not in _SIDES:
        raise unknown("side", side, _SIDES)
    operand, is_left = matrix(a), side == "left"
    order = operand.shape[0 if is_left else 1]
    results = Returned(operand.shape, operand.dtype), Returned((order, order), operand.dtype)
    return Recipe(_polar, (operand,), (is_left,), results, UNCONVERGED, pullback=_pull_polar)


@public(_describe_polar, a=MATRIX)
def polar(a: Array, side: str = "right", *, check: bool = True) -> tuple[Array, Array]:
    """`(u, p)` such that `a = u @ p`, or `a = p @ u` if `side` is 'left'.

    `p` is positive semidefinite, and `u` has orthonormal columns or rows whatever the rank.
    """
    u, p = run(polar, a=a, side=side, check=check)
    return u, p
