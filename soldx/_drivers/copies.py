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


def copy_normalised(to: Matrices, source: Matrices, scales: Matrices) -> Iterator[Launch]:
    """Scales each matrix to a size near 1. `scales` gets the factor that undoes that."""
    sizes = scratch("sizes", np.dtype(np.int32), to.count, 1)
    yield clear(sizes)
    yield Kernel("copy", "measure_matrices", _THREADS).launch(_tiles(to), sizes, source)
    yield Kernel("copy", "copy_normalised", _THREADS).launch(_tiles(to), to, source, sizes, scales)


def clear(c: Matrices) -> Launch:
    return Kernel("copy", "clear_matrices", _THREADS).launch(_tiles(c), c)


def extend_by_identity(c: Matrices, kept: int) -> Launch:
    """Makes c the identity, but for its leading `kept` rows and columns."""
    return Kernel("copy", "extend_by_identity", _THREADS).launch(_tiles(c), c, kept)
