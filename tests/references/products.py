"""Products against the BLAS test ratio: each element's error over the sum of its terms' sizes."""

import numpy as np

from ..support import matrices as mx
from . import Reference

THRESHOLD = 16  # of the level 3 BLAS tests


def make(spec, rng, batch, alpha=1, beta=0):
    *factors, c = (mx.gaussian(rng, (batch, *a.shape), spec.dtype) for a in spec.arguments)
    if spec.routine.name == "herk" and spec.is_complex:
        c.imag[:, np.eye(spec.m, dtype=bool)] = np.nan
    for unread in factors * (alpha == 0) + [c] * (beta == 0):
        unread[...] = np.nan
    if spec.routine.name != "gemm":  # distinct values, to show that they keep their places
        outside = ~mx.triangle_mask(c.shape, spec.fill_mode)
        c[:, outside] = mx.gaussian(rng, c[:, outside].shape, spec.dtype)
    return [*factors, c]


def verify(spec, inputs, result, alpha=1, beta=0):
    name, c = spec.routine.name, mx.wide(inputs[-1])
    left = mx.applied(mx.wide(inputs[0]), spec.transpose)
    if name == "gemm":
        right, written = (
            mx.applied(mx.wide(inputs[1]), spec.transpose_b),
            np.ones(c.shape[1:], bool),
        )
    else:
        right = mx.adjoint(left) if name == "herk" else left.swapaxes(-1, -2)
        written = mx.triangle_mask(c.shape, spec.fill_mode)
    if name == "herk":
        c = np.where(np.eye(spec.m, dtype=bool), c.real, c)
        assert not np.diagonal(result.c, axis1=1, axis2=2).imag.any()
    expected, gauge = np.zeros_like(c), np.zeros(c.shape)
    if alpha != 0:
        expected, gauge = alpha * (left @ right), abs(alpha) * (abs(left) @ abs(right))
    if beta != 0:
        expected, gauge = expected + beta * c, gauge + abs(beta) * abs(c)
    is_close = abs(result.c - expected) <= THRESHOLD * mx.eps(spec.dtype) * gauge
    assert is_close[:, written].all()
    assert mx.same_bits(result.c[:, ~written], inputs[-1][:, ~written])


_RANK_K = Reference(make, verify, ((3, 3, 1), (37, 37, 21)), ((37, 37, 21),))

REFERENCES = {
    "gemm": Reference(
        make, verify, ((1, 1, 1), (5, 2, 3), (35, 50, 21)), ((5, 3, 70), (37, 41, 21))
    ),
    "herk": _RANK_K,
    "syrk": _RANK_K,
}
