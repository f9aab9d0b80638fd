"""Launches that fill or copy matrices."""

from typing import NamedTuple

from .._plan.launches import Address, Launch
from .._plan.model import ceil_div
from .kernels import Kernel
from .matrices import Matrices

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


def copy(to: Matrices | AnyMatrices, source: Matrices | AnyMatrices) -> Launch:
    return Kernel("copy", "copy_matrices", _THREADS).launch(_tiles(to), to, source)


def clear(c: Matrices) -> Launch:
    return Kernel("copy", "clear_matrices", _THREADS).launch(_tiles(c), c)


def extend_by_identity(c: Matrices, kept: int) -> Launch:
    """Makes c the identity, but for its leading `kept` rows and columns."""
    return Kernel("copy", "extend_by_identity", _THREADS).launch(_tiles(c), c, kept)
