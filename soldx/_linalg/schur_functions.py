"""The principal square root and logarithm of a general matrix, through its Schur form."""

import numpy as np

from .._fuse import loop, real_dtype
from .polynomials import polynomial
from .recipes import Array, Outcome
from .routines import adjoint, diagonal, for_matrix, is_on_diagonal
from .scaling import is_finite, largest, rounding, times_power_of_two

_NEAR_ONE = 0.25  # the norm of x up to which so many terms of its series give log(1 + x)
_TERMS = {"f": 12, "d": 24}
_LENIENCE = 16  # how many times its usual rounding the square of a root may always be off
_SPARE_ROOTS = 32  # beyond one for each bit of the exponent range


def _hides_negative_pair(t: Array, noise: Array) -> Array:
    """Whether rounding may have split a double negative eigenvalue into a complex pair."""
    below, above = (np.abs(np.diagonal(t, offset, -2, -1)) for offset in (-1, 1))
    reach = float(np.finfo(t.dtype).eps) ** 0.25 * -diagonal(t)[..., 1:]
    is_near_axis = (below != 0) & (np.sqrt(above) * np.sqrt(below) < reach)
    return (is_near_axis & (np.minimum(above, below) <= noise)).any(axis=-1)


def _with_diagonal(t: Array, w: Array) -> Array:
    return np.where(is_on_diagonal(t), w[..., None, :], t)


def _schur_form(a: Array) -> tuple[Array, Array, Array, Array, Array]:
    """(t, its eigenvalues, z, the size of rounding in t, whether it failed).

    In a complex t, a value within rounding of the negative axis is put on it, so that all such
    take one branch.
    """
    t, w, z, info = for_matrix("gees", a, job="all_vectors")(a)
    noise = rounding(a.shape[-2:], a.dtype, True) * largest(t)[..., None]
    if a.dtype.kind == "c":
        reach = np.minimum(noise, float(np.finfo(a.dtype).eps) ** 0.5 * -w.real)
        w = np.where(np.abs(w.imag) <= reach, w.real.astype(w.dtype), w)
        t = _with_diagonal(t, w)
    return t, w, z, noise, info != 0


def _without_noise(t: Array, noise: Array) -> Array:
    """Rounding must not fail a real matrix that is singular. An eigenvalue that it made negative
    shows that all as small are zeros, between which there is then only noise."""
    w = diagonal(t)
    is_faint = np.abs(w) <= noise
    is_zero = is_faint & (is_faint & (w < 0)).any(axis=-1, keepdims=True)
    is_between = is_zero[..., :, None] & is_zero[..., None, :]
    return np.where(is_between & (np.abs(t) <= noise[..., None]), 0, t)


def square_root(a: Array) -> Outcome:
    t, _, z, noise, failed = _schur_form(a)
    size = largest(t)
    if a.dtype.kind != "c":
        t = _without_noise(t, noise)
        failed = failed | _hides_negative_pair(t, noise)
    u, info = for_matrix("trsqrt", t)(t, noise[..., 0])
    x = z @ u @ adjoint(z)
    # Rounding can part a defective zero eigenvalue. The root is then huge, and its square is off.
    eps = float(np.finfo(a.dtype).eps)
    allowed = max(eps**0.6, _LENIENCE * rounding(a.shape[-2:], a.dtype, True))
    return (x,), failed | (info != 0) | ~(largest(x @ x - a) <= allowed * size)


def logarithm(a: Array) -> Outcome:
    """Square roots bring t near 1, where the series serves. The diagonal, which alone cancels on
    the way, is found directly."""
    t, w, z, noise, failed = _schur_form(a)
    identity, real, logarithms = is_on_diagonal(t).astype(t.dtype), real_dtype(a.dtype), np.log(w)
    failed = failed | (w == 0).any(axis=-1)
    if a.dtype.kind != "c":
        is_negative = ((w.imag == 0) & (w.real < 0)).any(axis=-1)
        failed, logarithms = failed | is_negative | _hides_negative_pair(t, noise), logarithms.real

    def is_far(u: Array) -> Array:
        return ~failed & (np.abs(u - identity).sum(axis=-2).max(axis=-1) > _NEAR_ONE)

    def rooted(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u, count, goes_on = state
        u = np.where(goes_on[..., None, None], for_matrix("trsqrt", u)(u, noise[..., 0]).t, u)
        return u, count + goes_on, is_far(u)

    start = t, np.zeros_like(failed, np.int32), is_far(t)
    most = start[2].any() * (int(np.finfo(real).maxexp) + _SPARE_ROOTS)
    u, count, is_left = loop(most, rooted, start, lambda state: ~state[2].any())
    coefficients, near = [(-1) ** k / (k + 1) for k in range(_TERMS[real.char])], u - identity
    (f,) = polynomial(coefficients, (near,), (near @ near,))
    x = z @ _with_diagonal(times_power_of_two(f, count[..., None, None]), logarithms) @ adjoint(z)
    return (x,), failed | is_left | ~is_finite(x)
