"""Derivatives of eigenvectors and singular vectors, and the tests of whether they exist.

Such vectors hold arbitrary choices: a phase each, and a basis wherever values are repeated. A loss
has a gradient only if it ignores those, which shows in its *rates*: the element (i, j) of V^H gV is
how fast it changes as vector j moves towards vector i. Every test is relative, so a loss's scale
does not matter.
"""

import math

import numpy as np

from .._fuse.derive import kink, standing_for
from .recipes import Array, Shape
from .routines import adjoint, as_diagonal, diagonal, is_on_diagonal
from .rules import Arrays, Gradients, first_order_only, unless
from .scaling import largest, magnitude, rounding

TIES = "the vectors of repeated values"
PHASE = "the phase of a complex vector"
COMPLEMENT = "the phases or the basis of the vectors past the first min(m, n)"

# What rounding leaves of rates that cancel, in sqrt(length) eps of the largest incoming gradient.
_CANCELLED = 16


def _eps(x: Array) -> float:
    return float(np.finfo(x.dtype).eps)


def _is_significant(part: Array, size: Array) -> Array:
    return magnitude(part) > math.sqrt(_eps(size)) * size


def _any(flags: Array) -> Array:
    return flags.any(axis=(-2, -1))


def _skew(rates: Array) -> Array:
    return rates / 2 - adjoint(rates) / 2


def _half_gaps(values: Array) -> Array:
    """Element (i, j) is half of value j less value i, which cannot overflow."""
    return values[..., None, :] / 2 - values[..., None] / 2


def _tied(values: Array, errors: Array) -> Array:
    """For each pair of different indices, whether the gap may be no more than its values' errors.

    A gap is also too small where dividing by it would leave under a third of the digits.
    """
    errors = errors + _eps(values) ** (2 / 3) / 2 * np.abs(values)
    is_close = np.abs(_half_gaps(values)) <= errors[..., None] / 2 + errors[..., None, :] / 2
    return is_close & ~is_on_diagonal(values)


def tied_singular_values(s: Array, shape: Shape, hermitian: bool) -> tuple[Array, Array]:
    """Which pairs are tied, and which values may be zero."""
    errors = rounding(shape, s.dtype, hermitian) * s[..., :1]
    return _tied(s, errors / 2 if hermitian else errors), s <= errors


def _turns_phase(rates: Array, size: Array) -> Array:
    return _is_significant(diagonal(rates).imag, size[..., 0]).any(axis=-1)


def turns_basis(v: Array, gv: Array) -> Array:
    """Whether a loss depends on more than the span of the columns `v`, and a real one's sign."""
    return _any(_is_significant(_skew(adjoint(v) @ gv), largest(gv, keepdims=True)))


def _over_gaps(turning: Array, values: Array, is_tied: Array) -> Array:
    return np.where(is_tied | is_on_diagonal(values), 0, turning / 2 / _half_gaps(values))


def _may_hide_use(g_values: Array, is_used: Array) -> Array:
    """For each pair, given a loss of both values and vectors.

    At a tie, the gradient of V f(w) V^H needs f'(w), which is unknown here. If f(w) is 0, the tied
    vectors seem unused. But then their values' gradients differ, or no vector at all has one.
    """
    differs = _is_significant(_half_gaps(g_values), largest(g_values, -1)[..., None, None])
    return differs | ~is_used.any(axis=-1)[..., None, None]


def _of_values_alone(g: Array, g_values: Array, is_tied: Array) -> Array:
    """`g`, whose own derivative is NaN if the gradient of a tied value varies.

    The second derivative has the quotient of the gaps of `g_values` by those of the values.
    """
    varying = np.where(is_tied, g_values, 0).sum(axis=-1)[..., None, None]
    return standing_for(g, g + kink(np.broadcast_to(varying, g.shape)))


def in_eigenbasis(
    w: Array, gw: Array | None, rates: Array | None, sensitivities: Array = 0
) -> Array:
    """V^H gA V, for a Hermitian A. Rounding moves each value by eps times its sensitivity, too."""
    n = w.shape[-1]
    is_tied = _tied(
        w, rounding((n, n), w.dtype, True) / 2 * np.maximum(largest(w, -1, True), sensitivities)
    )
    if rates is None:
        return _of_values_alone(as_diagonal(gw), gw, is_tied.any(axis=-1))
    inner, is_used = _over_gaps(_skew(rates), w, is_tied), (rates != 0).any(axis=-2)
    is_needed = is_used[..., None]
    if gw is not None:
        inner, is_needed = inner + as_diagonal(gw), is_needed | _may_hide_use(gw, is_used)
    is_undefined = _any(is_tied & is_needed)
    if rates.dtype.kind == "c":
        is_undefined = is_undefined | _turns_phase(rates, largest(rates, keepdims=True))
    return unless(is_undefined, first_order_only(_any(is_tied), inner))


def from_singular_triplets(triplets: Arrays, incoming: Gradients, hermitian: bool = False) -> Array:
    """The gradient of a matrix, from those of its (u, s, vh)."""
    (u, s, vh), (gu, gs, gvh) = triplets, incoming
    v, gv = adjoint(vh), None if gvh is None else adjoint(gvh)
    if u.shape[-2] < v.shape[-2]:
        return adjoint(_of_tall(v, s, u, gv, gs, gu, hermitian))
    return _of_tall(u, s, v, gu, gs, gv, hermitian)


def _of_tall(
    u: Array,
    s: Array,
    v: Array,
    gu: Array | None,
    gs: Array | None,
    gv: Array | None,
    hermitian: bool,
) -> Array:
    m, n, is_complex = u.shape[-2], v.shape[-2], u.dtype.kind == "c"
    u, rest = u[..., :n], u[..., n:]
    is_tied, is_zero = tied_singular_values(s, (m, n), hermitian)
    # A lone zero of a real square matrix leaves its vectors determined.
    is_loose = is_zero & (m > n or is_complex)
    if gu is None and gv is None:
        assert gs is not None
        ga = (u * gs[..., None, :]) @ adjoint(v)
        return _of_values_alone(ga, gs, is_tied.any(axis=-1) | is_loose)

    given = np.concatenate([g[..., :n] for g in (gu, gv) if g is not None], axis=-2)
    size, is_used = largest(given, keepdims=True), (given != 0).any(axis=-2)
    noise = _CANCELLED * math.sqrt(m) * _eps(s) * size
    left = np.zeros_like(v) if gu is None else adjoint(u) @ gu[..., :n]
    right = np.zeros_like(v) if gv is None else adjoint(v) @ gv
    # U and V turn together at a rate over the gaps, and against each other at one over the sums.
    # A loss of the polar factor U V^H has left = right^H, and so only the second, which is smooth.
    together, against = _skew(left + right), _skew(left - right)
    if gu is None or gv is None:
        is_needed = is_used[..., None]
    else:
        is_unlike = magnitude(left / 2 - adjoint(right) / 2) > noise
        is_needed = is_unlike | diagonal(is_unlike)[..., None]
    if gs is None:  # near a tie, the gap would magnify what rounding leaves of the first
        together = standing_for(np.where(magnitude(together) <= noise, 0, together), together)
    are_zero = is_zero[..., None] & is_zero[..., None, :]
    half_sums = s[..., None] / 2 + s[..., None, :] / 2
    inner = _over_gaps(together, s, is_tied) + np.where(are_zero, 0, against / 2 / half_sums)
    is_missing = are_zero & (magnitude(against) > noise)
    if gs is not None:
        inner = inner + as_diagonal(gs)
        # U f(S) V^H is like the polar factor, but for a term in f'(s) (left + right).
        is_needed = is_needed | (magnitude(left + right) > noise) | _may_hide_use(gs, is_used)
        # A gradient far below rounding marks a zero by chance: see derive/coincidences.py.
        is_faint = largest(given, -2) <= _eps(s) ** 1.5 * size[..., 0]
        is_needed = is_needed | (is_used & is_faint)[..., None]
        if gu is not None and gv is not None:  # and one in f'(0), even if f(0) is 0
            is_steep = is_loose & _is_significant(gs, largest(gs, -1, keepdims=True))
            is_missing = is_missing | is_steep[..., None]
    is_undefined = _any(is_missing | (is_tied & is_needed))
    if is_complex:
        is_undefined = is_undefined | _turns_phase(left + right, size)

    half = u @ inner
    if m > n and gu is not None:
        outward = gu[..., :n] - u @ left
        if rest.shape[-1]:  # these move only as far as it takes to stay orthogonal to u
            outward = outward - rest @ (adjoint(gu[..., n:]) @ u)
            noise = noise + _CANCELLED * math.sqrt(m) * _eps(s) * largest(
                gu[..., n:], keepdims=True
            )
            is_undefined = is_undefined | turns_basis(rest, gu[..., n:])
        is_lost = is_zero[..., None, :]
        half = half + np.where(is_lost, 0, outward / s[..., None, :])
        is_undefined = is_undefined | _any(is_lost & (magnitude(outward) > noise))
    is_rough = _any(is_tied) | is_loose.any(axis=-1)
    return unless(is_undefined, first_order_only(is_rough, half @ adjoint(v)))
