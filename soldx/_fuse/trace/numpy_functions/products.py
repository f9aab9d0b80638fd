"""NumPy's products of vectors and matrices."""

import math
from typing import Any

import numpy as np

from ..tracer import Tracer
from .joining import stack
from .registry import if_present, implements
from .shapes import expand_dims, moveaxis, ravel, reshape, transpose


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Tracer, x2: Tracer, /, out: None = None) -> Tracer:
    return x1 @ x2


@implements(np.outer)
def outer(a: Tracer, b: Tracer, out: None = None) -> Tracer:
    return reshape(a, (a.size, 1)) * ravel(b)


@implements(np.linalg.outer)
def outer_of_vectors(x1: Tracer, x2: Tracer, /) -> Tracer:
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ValueError(f"np.linalg.outer needs vectors, not shapes {x1.shape} and {x2.shape}.")
    return outer(x1, x2)


def _conjugate(a: Tracer) -> Any:
    """Unlike np.conj, it leaves bool as it is."""
    return np.conj(a) if a.dtype.kind == "c" else a


@implements(np.vdot)
def vdot(a: Tracer, b: Tracer, /) -> Tracer:
    return matmul(_conjugate(ravel(a)), ravel(b))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(
    x1: Tracer, x2: Tracer, /, out: None = None, *, axis: int = -1, keepdims: bool = False
) -> Tracer:
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    product = matmul(_conjugate(a)[..., None, :], b[..., None])[..., 0, 0]
    return Tracer((expand_dims(product, axis) if keepdims else product).node)


@implements(*if_present("matvec"))
def matvec(x1: Tracer, x2: Tracer, /, out: None = None) -> Tracer:
    if x1.ndim < 2 or not x2.ndim:
        raise ValueError(f"np.matvec needs matrices and vectors, not {x1.shape} and {x2.shape}.")
    return Tracer((x1 @ x2[..., None])[..., 0].node)


@implements(*if_present("vecmat"))
def vecmat(x1: Tracer, x2: Tracer, /, out: None = None) -> Tracer:
    return matvec(np.swapaxes(x2, -1, -2), _conjugate(x1))  # type: ignore[arg-type]


@implements(np.inner)
def inner(a: Tracer, b: Tracer, /) -> Tracer:
    if not a.ndim or not b.ndim:
        return a * b

    def rows(x: Tracer) -> Tracer:
        return reshape(x, (math.prod(x.shape[:-1]), x.shape[-1])) if x.ndim > 2 else x

    return Tracer(reshape(rows(a) @ transpose(rows(b)), (*a.shape[:-1], *b.shape[:-1])).node)


@implements(np.dot)
def dot(a: Tracer, b: Tracer, out: None = None) -> Tracer:
    return inner(a, moveaxis(b, -2, -1) if a.ndim and b.ndim > 1 else b)


@implements(np.cross)
def cross(
    a: Tracer, b: Tracer, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Tracer:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ValueError(f"np.cross needs vectors of length 3, not {a.shape} and {b.shape}.")
    pairs = (1, 2), (2, 0), (0, 1)
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in pairs], axisc)


@implements(np.linalg.cross)
def cross_along(x1: Tracer, x2: Tracer, /, *, axis: int = -1) -> Tracer:
    return cross(x1, x2, axis=axis)
