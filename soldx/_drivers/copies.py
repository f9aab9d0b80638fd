"""Launches that fill or copy matrices."""

from .._plan.launches import Launch
from .._plan.model import ceil_div
from .kernels import Kernel
from .matrices import Matrices

_THREADS, _TILE = 256, 64


def _tiles(c: Matrices) -> int:
    return c.count * ceil_div(c.rows, _TILE) * ceil_div(c.cols, _TILE)


def clear(c: Matrices) -> Launch:
    return Kernel("copy", "clear_matrices", _THREADS).launch(_tiles(c), c)


def extend_by_identity(c: Matrices, kept: int) -> Launch:
    """Makes c the identity, but for its leading `kept` rows and columns."""
    return Kernel("copy", "extend_by_identity", _THREADS).launch(_tiles(c), c, kept)
