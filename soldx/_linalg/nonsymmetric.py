"""Eigenvalues and eigenvectors of any square matrix."""

import math

import numpy as np
from numpy.linalg._linalg import EigResult

from .._fuse.derive import constant
from .calls import MATRIX, public, run
from .conventions import conventional_order
from .eigen import UNCONVERGED
from .recipes import Array, Outcome, Recipe, Returned, square
from .routines import adjoint, as_diagonal, for_matrix, is_on_diagonal
from .rules import Arrays, Gradients, first_order_only, unless
from .scaling import largest, magnitude, rounding
from .systems import inv

_UNDEFINED = (
    "the matrix is defective, or the loss tells repeated eigenvalues or their vectors apart"
)


def _values(a: Array) -> Outcome:
    found = for_matrix("geev", a)(a)
    return (found.w,), found.info != 0


def _values_and_vectors(a: Array) -> Outcome:
    _, w, _, v, info = for_matrix("geev", a, jobs=("no_vectors", "all_vectors"))(a)
    if a.dtype.kind != "c":  # a pair's real and imaginary parts are neighbours
        part, before, after = w.imag[..., None, :], np.roll(v, 1, -1), np.roll(v, -1, -1)
        imaginary = np.where(part > 0, after, np.where(part < 0, -v, 0))
        v = np.where(part < 0, before, v) + 1j * imaginary
    return (w, v), info != 0


def _is_first(flags: Array, axis: int) -> Array:
    return flags & (np.cumsum(flags, axis, np.int32) == 1)


def _free_of_normalisation(v: Array, gv: Array) -> Array:
    """The gradient of vectors of any length and phase, which then get length 1 and a real largest
    entry. It is orthogonal to them."""
    along, real = (v.conj() * gv).sum(axis=-2, keepdims=True), np.where(v.imag == 0, v.real, 0)
    is_anchor = _is_first(real == real.max(axis=-2, keepdims=True), -2)
    return gv - v * along.real - 1j * np.where(is_anchor, along.imag / v.real, 0)


def _gradient(a: Array, w: Array, v: Array, given: Array, gw: Array, gv: Array | None) -> Array:
    """`gw` belongs to the values `given`, which are `w` in some order."""
    eps, left = float(np.finfo(w.dtype).eps), inv(v)
    # How far rounding moves each value. Like that error, this is blind to what balancing undoes.
    sensitivities = ((magnitude(left) @ magnitude(a)) * magnitude(v).mT).sum(axis=-1)
    errors = rounding(a.shape[-2:], w.dtype, True) * sensitivities + eps ** (2 / 3) * magnitude(w)
    gaps, reach = w[..., None, :] - w[..., None], errors[..., None] + errors[..., None, :]
    is_tied = ~(magnitude(gaps) > reach) & ~is_on_diagonal(w)
    # With nearly parallel vectors, no row of their inverse can be trusted.
    is_bad = is_tied & ~(largest(left, -1, keepdims=True) < eps ** (-1 / 3))

    if given is not w:
        distances = constant(magnitude(given[..., None, :] - w[..., None]))
        is_match = _is_first(distances == distances.min(axis=-1, keepdims=True), -1)
        is_near = distances <= errors[..., None] + np.where(is_tied, reach, 0).max(-1)[..., None]
        others, gw = gw, np.where(is_match, gw[..., None, :], 0).sum(axis=-1)
    else:
        others, is_near = gw, is_tied
    # Repeated values have a derivative only as a sum.
    least = math.sqrt(eps) * largest(others, -1)[..., None, None]
    is_bad = is_bad | (is_near & (magnitude(others[..., None, :] - gw[..., None]) > least))
    inner = as_diagonal(gw)
    if gv is not None:
        rates = adjoint(v) @ _free_of_normalisation(v, gv)
        inner = inner + np.where(is_tied | is_on_diagonal(w), 0, rates / gaps.conj())
        is_bad = is_bad | (is_tied & (gv != 0).any(axis=-2, keepdims=True))
    ga = first_order_only(is_tied.any(axis=(-2, -1)), adjoint(left) @ inner @ adjoint(v))
    return unless(is_bad.any(axis=(-2, -1)), ga if a.dtype.kind == "c" else ga.real)


def _pull_values(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    """Another plan may find the values in another order, so they are matched."""
    return (_gradient(operands[0], *eig(operands[0]), results[0], incoming[0], None),)


def _pull_values_and_vectors(operands: Arrays, results: Arrays, incoming: Gradients) -> Gradients:
    (w, v), (gw, gv) = results, incoming
    return (_gradient(operands[0], w, v, w, np.zeros_like(w) if gw is None else gw, gv),)


def _describe_eig(a: Array) -> Recipe:
    operand = square(a)
    dtype = np.result_type(operand.dtype, np.complex64)
    return Recipe(
        _values_and_vectors,
        (operand,),
        (),
        (Returned(operand.shape[:1], dtype), Returned(operand.shape, dtype)),
        UNCONVERGED,
        pullback=_pull_values_and_vectors,
        chooses=True,
        conventional=conventional_order,
        spectrum=0,
        undefined=_UNDEFINED,
    )


def _describe_eigvals(a: Array) -> Recipe:
    recipe = _describe_eig(a)
    return recipe._replace(core=_values, results=recipe.results[:1], pullback=_pull_values)


@public(_describe_eig, a=MATRIX)
def eig(a: Array, *, check: bool = True) -> EigResult:
    """`(eigenvalues, eigenvectors)` of square matrices. Both are always complex.

    The values are in no particular order. The vectors are columns of length 1, whose largest
    entry is real and positive.
    """
    return EigResult(*run(eig, a=a, check=check))


@public(_describe_eigvals, a=MATRIX)
def eigvals(a: Array, *, check: bool = True) -> Array:
    """The eigenvalues of `eig`, without the cost of its vectors.

    is_stable = eigvals(jacobians).real.max(axis=-1) < 0
    """
    return run(eigvals, a=a, check=check)[0]
