"""The principal square root and logarithm of a general matrix, through a triangular Schur form."""

import numpy as np

from .._fuse import loop, real_dtype, take
from .recipes import Array, Outcome
from .routines import adjoint, as_diagonal, diagonal, for_matrix, is_on_diagonal
from .scaling import is_finite, largest, magnitude, rounding, times_power_of_two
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


def _triangular_form(a: Array) -> tuple[Array, Array, Array, Array]:
    """(t, z, the size of rounding in t, whether it failed).

    An eigenvalue within rounding of the negative axis is put on it, so all take the same branch.
    """
    t, _, z, info = for_matrix("gees", a, job="all_vectors")(a)
    noise, failed = rounding(a.shape[-2:], a.dtype, True) * largest(t)[..., None], info != 0
    if a.dtype.kind != "c":
        failed = failed | _hides_negative_pair(t, noise)
        t, z = _without_blocks(t, z)
    w = diagonal(t)
    reach = np.minimum(noise, float(np.finfo(a.dtype).eps) ** 0.5 * -w.real)
    w = np.where(np.abs(w.imag) <= reach, w.real.astype(w.dtype), w)
    return np.triu(t, 1) + as_diagonal(w), z, noise, failed


def _is_negative(w: Array) -> Array:
    return (w.imag == 0) & (w.real < 0)


def _in_given_basis(a: Array, z: Array, f: Array, w: Array, failed: Array) -> Outcome:
    x = z @ f @ adjoint(z)
    if a.dtype.kind != "c":
        x, failed = x.real, failed | _is_negative(w).any(axis=-1)
    return (x,), failed | ~is_finite(x)


def _triangular_root(t: Array, w: Array, noise: Array) -> Array:
    """Of t with the diagonal w, one superdiagonal at a time. Between two zero eigenvalues there
    may be only noise, or the root is not finite."""
    n, roots = t.shape[-1], np.sqrt(w)
    rows = np.arange(n, like=t)

    def next_diagonal(step: Array, u: Array) -> Array:
        columns = np.minimum(rows + step + 1, n - 1)
        rest = t[..., rows, columns] - (u * u.mT[..., columns, :]).sum(axis=-1)
        sums = roots + roots[..., columns]
        entries = rest / np.where((sums == 0) & (magnitude(rest) <= noise), 1, sums)
        entries = np.where((sums == 0) & np.isfinite(entries), 0, entries)
        return np.where(rows[:, None] + step + 1 == rows, entries[..., None], u)

    return loop(n - 1, next_diagonal, np.zeros_like(t)) + as_diagonal(roots)


def square_root(a: Array) -> Outcome:
    t, z, noise, failed = _triangular_form(a)
    w = diagonal(t)
    if a.dtype.kind != "c":  # rounding must not fail a singular matrix
        w = np.where(_is_negative(w) & (w.real >= -noise), 0, w)
    (x,), failed = _in_given_basis(a, z, _triangular_root(t, w, noise), w, failed)
    # Rounding can part a defective zero eigenvalue. The root is then huge, and its square is off.
    eps = float(np.finfo(a.dtype).eps)
    allowed = max(eps**0.6, _LENIENCE * rounding(a.shape[-2:], a.dtype, True))
    return (x,), failed | (largest(x @ x - a) > allowed * largest(t))


def logarithm(a: Array) -> Outcome:
    """Square roots bring t near 1, where Gauss's rule for the integral of x / (1 + s x) is the
    Padé approximant. The diagonal, which alone cancels on the way, is found directly."""
    t, z, _, failed = _triangular_form(a)
    w, identity, real = diagonal(t), is_on_diagonal(t).astype(t.dtype), real_dtype(a.dtype)
    failed = failed | (w == 0).any(axis=-1)

    def is_far(u: Array) -> Array:
        return ~failed & (np.abs(u - identity).sum(axis=-2).max(axis=-1) > _NEAR_ONE)

    def rooted(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u, count, goes_on = state
        u = np.where(goes_on[..., None, None], _triangular_root(u, diagonal(u), 0), u)
        return u, count + goes_on, is_far(u)

    most, none = int(np.finfo(real).maxexp) + _SPARE_ROOTS, np.zeros_like(failed, np.int32)
    u, count, is_left = loop(most, rooted, (t, none, is_far(t)), lambda state: ~state[2].any())
    rule = np.array(np.polynomial.legendre.leggauss(_POINTS[real.char])).T
    rule, x = ((rule + np.array([1, 0])) / 2).astype(real), u - identity

    def with_point(at: Array, total: Array) -> Array:
        point, weight = take(rule, at, at >= 0)
        return total + weight * solve_triangular(identity + point * x, x)

    f = times_power_of_two(loop(len(rule), with_point, np.zeros_like(x)), count[..., None, None])
    return _in_given_basis(a, z, np.triu(f, 1) + as_diagonal(np.log(w)), w, failed | is_left)
