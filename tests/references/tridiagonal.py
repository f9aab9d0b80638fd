import numpy as np

from ..support import matrices as mx
from . import Reference


def assert_solves_tridiagonal(dl, d, du, x, b):
    """LAPACK's residual ratio, without forming the matrix."""
    dl, d, du, solution = *(mx.wide(v)[..., None] for v in (dl, d, du)), mx.wide(x)
    residual, column_sums = mx.wide(b) - d * solution, np.abs(d)
    residual[..., 1:, :] -= dl * solution[..., :-1, :]
    residual[..., :-1, :] -= du * solution[..., 1:, :]
    column_sums[..., :-1, :] += np.abs(dl)
    column_sums[..., 1:, :] += np.abs(du)
    for column in range(x.shape[-1]):
        own = np.s_[..., column : column + 1]
        mx.assert_small(residual[own], column_sums.max((-2, -1)) * mx.norm(solution[own]), x.dtype)


def dominant(rng, batch, n, dtype):
    """dl, d and du of matrices whose rows are diagonally dominant, but only just."""
    dl, d, du = (mx.gaussian(rng, (batch, length), dtype) for length in (n - 1, n, n - 1))
    others = np.pad(np.abs(dl), ((0, 0), (1, 0))) + np.pad(np.abs(du), ((0, 0), (0, 1)))
    return dl, (d / np.abs(d) * (others + 0.1)).astype(dtype), du


def _make(spec, rng, batch):
    b = mx.gaussian(rng, (batch, spec.m, spec.k), spec.dtype)
    return [*dominant(rng, batch, spec.m, spec.dtype), b]


def _verify(spec, inputs, result):
    assert not result.info.any()
    assert_solves_tridiagonal(*inputs[:3], result.b, inputs[3])


REFERENCES = {
    "gtsv_no_pivot": Reference(
        _make,
        _verify,
        ((1, 1, 1), (2, 2, 3), (10, 10, 15), (150, 150, 1)),
        ((13, 13, 6), (131, 131, 2)),
    ),
}
