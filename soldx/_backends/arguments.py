"""Kernel arguments as both backends take them: a table of the addresses of their values."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

_SLOT = 16  # bytes, which align any value
POINTER_BYTES = 8


class Arguments:
    """Packs values once. An int takes 8 bytes, and a NumPy value is taken as it lies.

    `words[first_word[i]]` holds the first 8 bytes of value i, and may be changed between launches.
    """

    def __init__(self, values: Sequence[Any]) -> None:
        raw = [(np.int64(v) if isinstance(v, int) else v).tobytes() for v in values]
        slots = [each + bytes(-len(each) % _SLOT) for each in raw]
        self._offsets = [0, *itertools.accumulate(map(len, slots))]
        self._memory = np.frombuffer(b"".join(slots), np.uint8).copy()
        self._table = np.array(self._offsets, np.int64) + self._memory.ctypes.data
        self.address: int = self._table.ctypes.data
        self.words = self._memory.view(np.int64).data
        self.first_word = [offset // POINTER_BYTES for offset in self._offsets]

    def cell(self, index: int, dtype: np.dtype[Any]) -> Any:
        """Value `index`, as an array without axes to assign to."""
        return np.ndarray((), dtype, self._memory, self._offsets[index])
