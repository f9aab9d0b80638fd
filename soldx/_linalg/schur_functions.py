"""The principal square root and logarithm of a general matrix, through a triangular Schur form."""

import numpy as np

from .._fuse import loop, real_dtype, take
from .recipes import Array, Outcome
from .routines import adjoint, as_diagonal, diagonal, for_matrix, is_on_diagonal
from .scaling import is_finite, largest, rounding, times_power_of_two
from .triangular import solve_triangular

_NEAR_ONE = 0.25  # the norm of x up to which these many Gauss points give log(1 + x)
_POINTS = {"f": 4, "d": 7}
_LENIENCE = 16  # how many times its usual rounding the square of a root may always be off
_SPARE_ROOTS = 32  # beyond one for each bit of the exponent range


def _blocks(t: Array) -> tuple[Array, Array, Array]:
    """For each row of a real Schur form: whether a block starts there, and its two corners."""
    below, above = diagonal(np.roll(t, -1, -2)), diagonal(np.roll(t, -1, -1))
    return (below != 0) & (np.arange(t.shape[-1], like=t) < t.shape[-1] - 1), above, below


def _hides_negative_pair(t: Array, noise: Array) -> Array:
    """Whether rounding may have split a double negative eigenvalue into a complex pair."""
    starts, above, below = _blocks(t)
    height = np.sqrt(np.abs(above)) * np.sqrt(np.abs(below))
    is_near_axis = height < float(np.finfo(t.dtype).eps) ** 0.25 * -diagonal(t)
    is_noise = np.minimum(np.abs(above), np.abs(below)) <= noise
    return (starts & is_near_axis & is_noise).any(axis=-1)


def _without_blocks(t: Array, z: Array) -> tuple[Array, Array]:
    """The complex Schur form from the real one, whose blocks have equal diagonal entries."""
    starts, above, below = _blocks(t)
    b, c = (np.where(starts, np.sqrt(np.abs(x)), 0) for x in (above, below))
    length = np.where(starts, np.hypot(b, c), 1)
    sine = np.sign(below) * c / length
    cosine = np.where(starts | np.roll(starts, 1, -1), 0, np.ones_like(b))
    cosine = cosine + 1j * (b / length - np.roll(b / length, 1, -1))

    def turned(m: Array) -> Array:
        earlier = np.roll(m * sine[..., None, :], 1, -1)
        return m * cosine[..., None, :] + np.roll(m, -1, -1) * sine[..., None, :] - earlier

    values = diagonal(t) + 1j * (b * c - np.roll(b * c, 1, -1))
    return np.triu(adjoint(turned(adjoint(turned(t)))), 1) + as_diagonal(values), turned(z)


def _schur_form(a: Array) -> tuple[Array, Array, Array, Array]:
    """(t, z, the size of rounding in t, whether it failed)."""
    t, _, z, info = for_matrix("gees", a, job="all_vectors")(a)
    noise, failed = rounding(a.shape[-2:], a.dtype, True) * largest(t)[..., None], info != 0
    return t, z, noise, failed if a.dtype.kind == "c" else failed | _hides_negative_pair(t, noise)


def _settled(w: Array, noise: Array) -> Array:
    """An eigenvalue within rounding of the negative axis is put on it, so all take one branch."""
    reach = np.minimum(noise, float(np.finfo(w.dtype).eps) ** 0.5 * -w.real)
    return np.where(np.abs(w.imag) <= reach, w.real.astype(w.dtype), w)


def _with_diagonal(t: Array, w: Array) -> Array:
    return np.where(is_on_diagonal(t), w[..., None, :], t)


def square_root(a: Array) -> Outcome:
    t, z, noise, failed = _schur_form(a)
    w, size = diagonal(t), largest(t)
    # Rounding must not fail a real matrix that is singular.
    w = _settled(w, noise) if a.dtype.kind == "c" else np.where((w < 0) & (w >= -noise), 0, w)
    u, info = for_matrix("trsqrt", t)(_with_diagonal(t, w), noise[..., 0])
    x = z @ u @ adjoint(z)
    # Rounding can part a defective zero eigenvalue. The root is then huge, and its square is off.
    eps = float(np.finfo(a.dtype).eps)
    allowed = max(eps**0.6, _LENIENCE * rounding(a.shape[-2:], a.dtype, True))
    return (x,), failed | (info != 0) | ~(largest(x @ x - a) <= allowed * size)


def logarithm(a: Array) -> Outcome:
    """Square roots bring t near 1, where Gauss's rule for the integral of x / (1 + s x) is the
    Padé approximant. The diagonal, which alone cancels on the way, is found directly."""
    t, z, noise, failed = _schur_form(a)
    if a.dtype.kind != "c":
        t, z = _without_blocks(t, z)
    w, real = _settled(diagonal(t), noise), real_dtype(a.dtype)
    t, identity = _with_diagonal(t, w), is_on_diagonal(t).astype(t.dtype)
    is_negative = (w.imag == 0) & (w.real < 0) & (a.dtype.kind != "c")
    failed = failed | ((w == 0) | is_negative).any(axis=-1)

    def is_far(u: Array) -> Array:
        return ~failed & (np.abs(u - identity).sum(axis=-2).max(axis=-1) > _NEAR_ONE)

    def rooted(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u, count, goes_on = state
        u = np.where(goes_on[..., None, None], for_matrix("trsqrt", u)(u, noise[..., 0]).t, u)
        return u, count + goes_on, is_far(u)

    most, none = int(np.finfo(real).maxexp) + _SPARE_ROOTS, np.zeros_like(failed, np.int32)
    u, count, is_left = loop(most, rooted, (t, none, is_far(t)), lambda state: ~state[2].any())
    rule = np.array(np.polynomial.legendre.leggauss(_POINTS[real.char])).T
    rule, x = ((rule + np.array([1, 0])) / 2).astype(real), u - identity

    def with_point(at: Array, total: Array) -> Array:
        point, weight = take(rule, at, at >= 0)
        return total + weight * solve_triangular(identity + point * x, x)

    f = times_power_of_two(loop(len(rule), with_point, np.zeros_like(x)), count[..., None, None])
    x = z @ _with_diagonal(np.triu(f), np.log(w)) @ adjoint(z)
    return (x if a.dtype.kind == "c" else x.real,), failed | is_left | ~is_finite(x)
