"""What `work` holds for one problem. The C++ gets a struct with a typed member for each region."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

ROOM_ALIGNMENT = 16  # as in core/workspace.cuh


class Region(NamedTuple):
    """A view by columns; or a Room of `rows` bytes, for a struct that the C++ defines."""

    name: str
    element: Literal["data", "real", "room"]
    rows: int
    cols: int = 1
    ld: int | None = None
    is_seldom_used: bool = False  # if all are, a batched call spends no shared memory on them


class Workspace(NamedTuple):
    """Its size is a count of units, which are elements unless stated in bytes. An odd count starts
    the problems of a warp in different banks of shared memory."""

    regions: tuple[Region, ...]
    unit: int | None = None
    is_odd: bool = False

    @property
    def is_seldom_used(self) -> bool:
        return all(region.is_seldom_used for region in self.regions)

    def starts(self, dtype: np.dtype[Any]) -> Iterator[int]:
        """Of each region, in its own elements; and then the end, in bytes."""
        sizes, end = {"data": dtype.itemsize, "real": np.finfo(dtype).dtype.itemsize, "room": 1}, 0
        for _, element, rows, cols, ld, _ in self.regions:
            yield (start := -(-end // sizes[element]))
            slack = ROOM_ALIGNMENT * (element == "room")  # it is aligned at run time
            end = (start + (ld or rows) * cols + slack) * sizes[element]
        yield end

    def elements(self, dtype: np.dtype[Any]) -> int:
        unit, (*_, end) = self.unit or dtype.itemsize, self.starts(dtype)
        return (-(-end // unit) | self.is_odd) * unit // dtype.itemsize
