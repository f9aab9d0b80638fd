"""The equations of Sylvester and Lyapunov, by the method of Bartels and Stewart."""

from typing import Any

import numpy as np

from .calls import MATRIX, public, run
from .recipes import Array, Operand, Outcome, Recipe, Returned, square, unknown
from .routines import adjoint, for_matrix, for_system, is_on_diagonal
from .rules import Arrays, Gradients
from .scaling import largest, magnitude, rounding

_SINGULAR = "the equation is singular to working precision, or it holds NaN or Inf"
_METHODS = ("direct", "bilinear")


def _swamps(x: Array, size: Array, q: Array) -> Array:
    """Whether q is less than what rounding makes of x times a matrix of that size, or x is not
    finite. A defective eigenvalue may be far from its value, and shows only in this."""
    return ~(rounding(x.shape[-2:], x.dtype) * size * largest(x) <= largest(q))


def _by_schur_forms(q: Array, of_a: Any, of_b: Any, is_adjoint: bool) -> Outcome:
    """Solves a x + x op(b) = q, given gees's results for a and b."""
    (s, values, u, info), (t, others, v, other_info) = of_a, of_b
    modes = "non_transposed", "conj_transposed" if is_adjoint else "non_transposed"
    y, scale, is_singular = for_matrix("trsyl", q, transposes=modes)(s, t, adjoint(u) @ q @ v)
    size = np.maximum(largest(s), largest(t))
    sums = values[..., None] + (others.conj() if is_adjoint else others)[..., None, :]
    is_close = magnitude(sums).min(axis=(-2, -1)) <= rounding(q.shape[-2:], q.dtype, True) * size
    failed = ((info | other_info | is_singular) != 0) | (scale != 1) | is_close
    return (u @ y @ adjoint(v),), failed | _swamps(y, size, q)


def _factored(a: Array) -> Any:
    return for_matrix("gees", a, job="all_vectors")(a)


def _sylvester(q: Array, a: Array, b: Array) -> Outcome:
    return _by_schur_forms(q, _factored(a), _factored(b), False)


def _pull_sylvester(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    (_, a, b), (x,) = operands, results
    gq = solve_sylvester(adjoint(a), adjoint(b), incoming[0])
    return gq, -gq @ adjoint(x), -adjoint(x) @ gq


def _continuous_lyapunov(q: Array, a: Array) -> Outcome:
    factors = _factored(a)
    return _by_schur_forms(q, factors, factors, True)


def _pull_continuous(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    gq, (x,) = solve_continuous_lyapunov(adjoint(operands[1]), incoming[0]), results
    return gq, -gq @ adjoint(x) - adjoint(gq) @ x


def _discrete_lyapunov(q: Array, a: Array) -> Outcome:
    """With r the inverse of a + 1, x solves the continuous equation of 1 - 2 r and -2 r q r^H."""
    identity = np.broadcast_to(is_on_diagonal(a).astype(a.dtype), a.shape)
    inverted = for_system("gesv_partial_pivot", a)(a + identity, identity)
    r = inverted.b
    (x,), failed = _continuous_lyapunov(-2 * r @ q @ adjoint(r), r @ (a - identity))
    return (x,), failed | (inverted.info != 0) | _swamps(x, 1, q)


def _pull_discrete(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    (_, a), (x,) = operands, results
    gq = solve_discrete_lyapunov(adjoint(a), incoming[0])
    return gq, gq @ a @ adjoint(x) + adjoint(gq) @ a @ x


def _operands(q: Array, a: Array, b: Array) -> tuple[Operand, Operand, Operand]:
    first, second = square(a, b, q), square(b, a, q, name="b")
    shape = first.shape[0], second.shape[0]
    if q.shape != shape:
        raise ValueError(f"q must have shape (..., {shape[0]}, {shape[1]}), but it has {q.shape}.")
    return Operand("q", shape, first.dtype), first, second


def _recipe(core: Any, pullback: Any, *operands: Operand) -> Recipe:
    result = Returned(operands[0].shape, operands[0].dtype)
    return Recipe(core, operands, (), (result,), _SINGULAR, pullback=pullback)


def _describe_sylvester(q: Array, a: Array, b: Array) -> Recipe:
    return _recipe(_sylvester, _pull_sylvester, *_operands(q, a, b))


def _describe_continuous(q: Array, a: Array) -> Recipe:
    return _recipe(_continuous_lyapunov, _pull_continuous, *_operands(q, a, a)[:2])


def _describe_discrete(q: Array, a: Array, method: str | None) -> Recipe:
    if method is not None and str(method).lower() not in _METHODS:
        raise unknown("method", method, _METHODS)
    return _recipe(_discrete_lyapunov, _pull_discrete, *_operands(q, a, a)[:2])


@public(_describe_sylvester, q=MATRIX, a=MATRIX, b=MATRIX)
def solve_sylvester(a: Array, b: Array, q: Array, *, check: bool = True) -> Array:
    """Solves `a @ x + x @ b = q`. It fails if an eigenvalue of `a` is one of `-b`."""
    return run(solve_sylvester, q=q, a=a, b=b, check=check)[0]


@public(_describe_continuous, q=MATRIX, a=MATRIX)
def solve_continuous_lyapunov(a: Array, q: Array, *, check: bool = True) -> Array:
    """Solves `a @ x + x @ a.mT.conj() = q`."""
    return run(solve_continuous_lyapunov, q=q, a=a, check=check)[0]


@public(_describe_discrete, q=MATRIX, a=MATRIX)
def solve_discrete_lyapunov(
    a: Array, q: Array, method: str | None = None, *, check: bool = True
) -> Array:
    """Solves `x - a @ x @ a.mT.conj() = q`, by the bilinear method whatever `method` says."""
    return run(solve_discrete_lyapunov, q=q, a=a, method=method, check=check)[0]
