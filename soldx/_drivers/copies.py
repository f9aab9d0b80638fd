"""Launches that fill or copy matrices."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._plan.launches import Address, Launch
from .._plan.model import ceil_div
from .kernels import Kernel
from .matrices import Matrices, scratch

_THREADS, _TILE = 256, 64


class AnyMatrices(NamedTuple):
    """AnyMatrices of large/copy.cuh."""

    cpp: str
    argument: Address
    count: int  # type: ignore[assignment]
    rows: int
    cols: int


def _tiles(c: Matrices | AnyMatrices) -> int:
    return c.count * ceil_div(c.rows, _TILE) * ceil_div(c.cols, _TILE)


def copy(to: Matrices | AnyMatrices, source: Matrices | AnyMatrices, part: str = "whole") -> Launch:
    """What lies outside the `part`, 'lower' or 'upper', becomes 0."""
    kernel = Kernel("copy", "copy_matrices", _THREADS, (f"Part::{part}",))
    return kernel.launch(_tiles(to), to, source)


def expand_hermitian(to: Matrices, lower: Matrices) -> Launch:
    return Kernel("copy", "expand_hermitian", _THREADS).launch(_tiles(to), to, lower)


def restore_failed(to: Matrices, source: Matrices, info: Matrices) -> Launch:
    """Copies only the problems whose `info` is not 0."""
    return Kernel("copy", "restore_failed", _THREADS).launch(_tiles(to), to, source, info)


def copy_unless_failed(
    to: Matrices, source: Matrices, info: Matrices, part: str = "whole", has_diagonal: bool = True
) -> Launch:
    """Copies only a `part`, and only of the problems whose `info` is 0."""
    kernel = Kernel("copy", "copy_unless_failed", _THREADS, (f"Part::{part}", has_diagonal))
    return kernel.launch(_tiles(to), to, source, info)


def measure(sizes: Matrices, a: Matrices) -> Iterator[Launch]:
    """`sizes` gets an int for each problem, which stands for the size of its largest entry."""
    yield clear(sizes)
    yield Kernel("copy", "measure_matrices", _THREADS).launch(_tiles(a), sizes, a)


def rescale(c: Matrices, applied: Matrices, undone: Matrices, part: str = "whole") -> Launch:
    """By the factor that moves one measured size off the ends of the range, and the inverse of that
    of another. Sizes with no rows have a factor of 1, as nearly all others do."""
    kernel = Kernel("rescale", "rescale_matrices", _THREADS, (f"Part::{part}",))
    return kernel.launch(_tiles(c), c, applied, undone)


def copy_normalised(to: Matrices, source: Matrices, scales: Matrices) -> Iterator[Launch]:
    """Scales each matrix to a size near 1. `scales` gets the factor that undoes that."""
    sizes = scratch("sizes", np.dtype(np.int32), to.count, 1)
    yield from measure(sizes, source)
    yield Kernel("copy", "copy_normalised", _THREADS).launch(_tiles(to), to, source, sizes, scales)


def clear(c: Matrices) -> Launch:
    return Kernel("copy", "clear_matrices", _THREADS).launch(_tiles(c), c)


def extend_by_identity(c: Matrices, kept: int) -> Launch:
    """Makes c the identity, but for its leading `kept` rows and columns."""
    return Kernel("copy", "extend_by_identity", _THREADS).launch(_tiles(c), c, kept)
