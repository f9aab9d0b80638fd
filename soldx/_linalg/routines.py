"""Descriptor calls that take their size and type from their arrays, for use in cores."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._descriptor import Descriptor
from .._fuse import real_dtype
from .._fuse.ir import routines, views
from .._fuse.ir.graph import Input, Remap
from .._fuse.trace.tracer import Tracer, node_of
from .._operators import Function, Precision, Size, Type
from .._options import Bandwidth, Diag, EigType, FillMode, Job, Side, TransposeMode
from .recipes import Array, DType, Shape

_OPERATORS: dict[str, Any] = {
    "lower": lambda lower: FillMode("lower" if lower else "upper"),
    "unit": lambda unit: Diag("unit" if unit else "non_unit"),
    "transpose": TransposeMode,
    "side": Side,
    "transposes": lambda pair: TransposeMode(*pair),
    "job": Job,
    "jobs": lambda pair: Job(*pair),
    "eig_type": EigType,
    "band": lambda band: Bandwidth(*band),
}


@functools.lru_cache(maxsize=1024)
def routine(name: str, dtype: DType, size: Shape, **options: Any) -> Descriptor:
    return Descriptor(
        Function(name),
        Size(*size),
        Precision(real_dtype(dtype)),
        Type("complex" if dtype.kind == "c" else "real"),
        *(_OPERATORS[option](value) for option, value in options.items()),
    )


def for_matrix(name: str, a: Array, **options: Any) -> Descriptor:
    return routine(name, a.dtype, a.shape[-2:], **options)


def for_system(name: str, b: Array, **options: Any) -> Descriptor:
    n, k = b.shape[-2:]
    return routine(name, b.dtype, (n, n, k), **options)


def called_where(
    wanted: Array, odds: float, solver: Descriptor, *operands: Array, values: Sequence[Any] = ()
) -> Any:
    """`solver(*operands)`, but with rubbish for the problems that are not `wanted`, which cost
    little. For the planner, `odds` guesses the share of those that are, and is below 1."""
    nodes = list(map(node_of, operands))
    return routines.record(solver._batched, nodes, values, Tracer, node_of(wanted), odds)


def adjoint(a: Array) -> Array:
    return a.mT.conj() if a.dtype.kind == "c" else a.mT


def is_transposed(a: Array) -> bool:
    """Whether it is one matrix, and the transpose of one that has been computed."""
    node = node_of(a)
    whole = views.rearranged(node)
    is_turned = isinstance(node, Remap) and node.coordinates == (views.along(1), views.along(0))
    return is_turned and whole is not node and node.ndim == 2 and not isinstance(whole, Input)


def diagonal(a: Array) -> Array:
    return np.diagonal(a, axis1=-2, axis2=-1)


def is_on_diagonal(a: Array) -> Array:
    """A mask for one square matrix."""
    positions = np.arange(a.shape[-1], like=a)
    return positions[:, None] == positions


def triangle(a: Array, lower: bool, strict: bool = False) -> Array:
    return np.tril(a, -int(strict)) if lower else np.triu(a, int(strict))


def as_diagonal(values: Array) -> Array:
    return np.where(is_on_diagonal(values), values[..., None, :], 0)


def hermitian_whole(a: Array, lower: bool) -> Array:
    """The whole matrix, from one triangle."""
    beside = triangle(a, lower, strict=True)
    return np.where(is_on_diagonal(a), a.real, beside + adjoint(beside))


def with_zero_columns(a: Array, count: int) -> Array:
    return np.concatenate([a, np.zeros_like(a, shape=(*a.shape[:-1], count))], axis=-1)


def with_zero_rows(a: Array, count: int) -> Array:
    return with_zero_columns(a.mT, count).mT


def as_columns(b: Array, a: Array) -> Array:
    """The right-hand sides for `a`, as a matrix of at least one column."""
    if b.ndim < a.ndim:
        return b[..., None]
    return b if b.shape[-1] else with_zero_columns(b, 1)


def as_given(x: Array, b: Array, a: Array) -> Array:
    """Undoes `as_columns(b, a)` on a solution."""
    if b.ndim < a.ndim:
        return x[..., 0]
    return x if b.shape[-1] else x[..., :0]
