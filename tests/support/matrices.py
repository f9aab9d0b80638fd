"""LAPACK's test matrices and its error ratios, computed in double precision or better."""

import numpy as np

THRESHOLD = 30  # of the linear-equation tests
DTYPES = (np.float32, np.float64, np.complex64, np.complex128)
SHARED_TYPES = ("diagonal", "mild", "ill", "very_ill", "tiny", "huge")


def eps(dtype):
    """LAPACK's unit roundoff: half of NumPy's."""
    return float(np.finfo(dtype).eps) / 2


def wide(a):
    """More precise than `a`, and with room for its squares."""
    a = np.asarray(a)
    single = a.dtype in (np.float32, np.complex64)
    return a.astype(np.result_type(a, np.float64 if single else np.longdouble))


def adjoint(a):
    return np.conj(a).swapaxes(-1, -2)


def applied(a, transpose):
    """op(A)"""
    if transpose == "non_transposed":
        return a
    return adjoint(a) if transpose == "conj_transposed" else a.swapaxes(-1, -2)


def norm(a):
    """The 1-norm of each matrix."""
    return np.abs(a).sum(axis=-2).max(axis=-1, initial=0)


def assert_small(error, scale, dtype, threshold=THRESHOLD):
    """norm(error) / (scale * eps) must stay under the threshold, for every problem. NaN fails."""
    ratios = norm(error) / np.maximum(scale * eps(dtype), np.finfo(np.longdouble).tiny)
    assert np.all(ratios < threshold), f"ratios {np.asarray(ratios, float)}"


def assert_solves(a, x, b):
    """LAPACK's residual ratio for A X = B, column by column. `a` may already be wide."""
    residual = wide(b) - a @ wide(x)
    for column in range(x.shape[-1]):
        own = np.s_[..., column : column + 1]
        assert_small(residual[own], norm(a) * norm(wide(x)[own]), x.dtype)


def gaussian(rng, shape, dtype):
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return values.astype(dtype)


def orthonormal(rng, rows, cols, dtype):
    return np.linalg.qr(gaussian(rng, (rows, cols), np.result_type(dtype, np.float64)))[0]


def lapack_matrix(rng, kind, m, n, dtype, hermitian=False):
    """One of SHARED_TYPES. A Hermitian one is positive definite."""
    ulp, limits = 2 * eps(dtype), np.finfo(dtype)
    condition = {"ill": np.sqrt(0.1 / ulp), "very_ill": 0.1 / ulp}.get(kind, 2)
    values = np.geomspace(1, 1 / condition, min(m, n))
    if kind == "diagonal":
        a = np.zeros((m, n))
        np.fill_diagonal(a, values)
    else:
        left = orthonormal(rng, m, len(values), dtype)
        a = (left * values) @ adjoint(
            left if hermitian else orthonormal(rng, n, len(values), dtype)
        )
    if hermitian:
        a = (a + adjoint(a)) / 2
    small = 0.25 * float(limits.tiny) / ulp
    return (a * {"tiny": small, "huge": 1 / small}.get(kind, 1)).astype(dtype)


def triangle_mask(shape, fill):
    ones = np.ones(shape[-2:], bool)
    return np.triu(ones) if fill == "upper" else np.tril(ones)


def triangle(a, fill):
    return np.where(triangle_mask(a.shape, fill), a, 0)


def with_nan_outside(a, fill):
    """A trap for any routine that reads the unused triangle."""
    return np.where(triangle_mask(a.shape, fill), a, np.nan).astype(a.dtype)


def same_bits(a, b):
    return (
        a.shape == b.shape
        and np.ascontiguousarray(a).tobytes() == np.ascontiguousarray(b).tobytes()
    )
