"""The exponential, square root, logarithm and powers of a matrix."""

import operator
from collections.abc import Callable

import numpy as np

from .._fuse import grad, real_dtype
from .calls import MATRIX, Takes, public, run
from .exponential import exponential, pull_exponential
from .hermitian_functions import (
    EXP,
    LOG,
    POWER,
    ROOT,
    Scalar,
    hermitian_function,
    hermitian_gradients,
    pull_hermitian,
)
from .recipes import Array, Outcome, Recipe, Returned, square, tolerance, unknown
from .routines import adjoint
from .rules import Arrays, Gradients, unless
from .scaling import is_finite, largest, normalised, times_power_of_two
from .schur_functions import logarithm, square_root
from .sylvester import solve_sylvester
from .systems import inverse
from .triangular import SINGULAR

_GENERAL, _HERMITIAN = ("gen", "general"), ("her", "hermitian")
_NOT_FINITE = "the matrix or the result holds NaN or Inf"
_NOT_REAL = "is real with a negative eigenvalue (pass it as complex), or holds NaN or Inf"
_NO_ROOT = f"the matrix has no square root, {_NOT_REAL}"
_NO_LOGARITHM = f"the matrix is singular, {_NOT_REAL}"
_NO_POWER = f"the power is not finite, or the matrix is not Hermitian, {_NOT_REAL}"


def _recipe(
    a: Array,
    assume_a: str | None,
    failure: str,
    scalar: Scalar,
    core: Callable[[Array], Outcome],
    pullback: Callable[..., Gradients],
) -> Recipe:
    if assume_a not in (None, *_GENERAL, *_HERMITIAN):
        raise unknown("assume_a", assume_a, _GENERAL + _HERMITIAN)
    operand = square(a, name="A")
    result = Returned(operand.shape, operand.dtype)
    recipe = Recipe(core, (operand,), (), (result,), failure, pullback=pullback)
    if assume_a in _HERMITIAN:
        return recipe._replace(core=hermitian_function, options=(scalar,), pullback=pull_hermitian)
    return recipe


def _describe_expm(A: Array, assume_a: str | None) -> Recipe:
    return _recipe(A, assume_a, _NOT_FINITE, EXP, exponential, pull_exponential)


@public(_describe_expm, A=MATRIX)
def expm(A: Array, *, assume_a: str | None = None, check: bool = True) -> Array:
    """The exponential of each matrix. With `assume_a="her"` only the lower triangle is read."""
    return run(expm, A=A, assume_a=assume_a, check=check)[0]


def _pull_sqrtm(_: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    return (solve_sylvester(adjoint(results[0]), adjoint(results[0]), incoming[0]),)


def _describe_sqrtm(A: Array, assume_a: str | None) -> Recipe:
    return _recipe(A, assume_a, _NO_ROOT, ROOT, square_root, _pull_sqrtm)


@public(_describe_sqrtm, A=MATRIX)
def sqrtm(A: Array, *, assume_a: str | None = None, check: bool = True) -> Array:
    """The principal square root of each matrix. It fails if that of a real matrix is complex.

    With `assume_a="her"` only the lower triangle is read.
    """
    return run(sqrtm, A=A, assume_a=assume_a, check=check)[0]


def _pull_logm(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    """The derivative along e is a corner of the logarithm of [[a, e], [0, a]]."""
    (a,), n = operands, operands[0].shape[-1]
    (direction, own), (_, wanted) = normalised(adjoint(incoming[0])), normalised(a)
    top = np.concatenate([a, times_power_of_two(direction, wanted - 1)], axis=-1)
    whole = np.concatenate([top, np.concatenate([np.zeros_like(a), a], axis=-1)], axis=-2)
    corner = times_power_of_two(logm(whole)[..., :n, n:], own - wanted + 1)
    return (unless(~is_finite(results[0]), adjoint(corner)),)


def _describe_logm(A: Array, assume_a: str | None) -> Recipe:
    recipe = _recipe(A, assume_a, _NO_LOGARITHM, LOG, logarithm, _pull_logm)
    # This pullback is linear only in its values, so it cannot be turned into forward mode.
    return recipe._replace(chooses=recipe.pullback is _pull_logm)


@public(_describe_logm, A=MATRIX)
def logm(A: Array, *, assume_a: str | None = None, check: bool = True) -> Array:
    """The principal logarithm of each matrix. It fails if that of a real matrix is complex.

    With `assume_a="her"` only the lower triangle is read.
    """
    return run(logm, A=A, assume_a=assume_a, check=check)[0]


def _fractional_power(a: Array, t: Array) -> Outcome:
    """SciPy's takes any matrix, so one that is plainly not Hermitian must not pass for it."""
    results, failed = hermitian_function(a, POWER, t[..., None])
    allowed = float(np.finfo(a.dtype).eps) ** 0.5 * largest(a)
    return results, failed | ~(largest(a - adjoint(a)) <= allowed) | ~np.isfinite(t)


def _pull_fractional_power(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    return hermitian_gradients(operands[0], results[0], incoming[0], POWER, operands[1][..., None])


def _describe_fractional_power(A: Array, t: Array, assume_a: str) -> Recipe:
    if assume_a not in _HERMITIAN:
        raise ValueError("assume_a must be 'her'. For other matrices use expm(t * logm(A)).")
    operand = square(A, name="A")
    operands = operand, tolerance("t", t, real_dtype(operand.dtype), 0)
    results = (Returned(operand.shape, operand.dtype),)
    return Recipe(
        _fractional_power, operands, (), results, _NO_POWER, pullback=_pull_fractional_power
    )


@public(_describe_fractional_power, A=MATRIX, t=Takes(0))
def fractional_matrix_power(
    A: Array, t: Array, assume_a: str = "her", *, check: bool = True
) -> Array:
    """Each Hermitian matrix to the real power `t`, which is a number or one for each problem."""
    return run(fractional_matrix_power, A=A, t=t, assume_a=assume_a, check=check)[0]


def _matrix_power(a: Array, n: int) -> Outcome:
    (base,), failed = inverse(a) if n < 0 else ((a,), None)
    return (np.linalg.matrix_power(base, abs(n)),), failed


def _pull_matrix_power(operands: Arrays, _: Arrays, incoming: Gradients, n: int) -> Gradients:
    """Through `inv`, so that a singular matrix has no gradient."""
    weights = incoming[0].conj()
    return (grad(lambda a: (weights * np.linalg.matrix_power(a, n)).real.sum())(operands[0]),)


def _describe_matrix_power(a: Array, n: int) -> Recipe:
    operand, n = square(a), operator.index(n)
    if n >= 0:
        operand = operand._replace(dtype=a.dtype)
    results = (Returned(operand.shape, operand.dtype),)
    recipe = Recipe(_matrix_power, (operand,), (n,), results)
    return recipe._replace(failure=SINGULAR, pullback=_pull_matrix_power) if n < 0 else recipe


@public(_describe_matrix_power, a=MATRIX)
def matrix_power(a: Array, n: int, *, check: bool = True) -> Array:
    """Each matrix to the whole power `n`. Integers stay integers unless `n` is negative."""
    return run(matrix_power, a=a, n=operator.index(n), check=check)[0]
