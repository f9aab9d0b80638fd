"""A batch of separate arrays, run through a table of their addresses."""

import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._arrays import tables
from .._arrays.forms import HOST, Array, Form, is_aligned, packed_strides, span
from . import kinds, taking
from .adapters import library_for
from .library import Library

_OFFSET_LIMIT = 2**63  # of the kernel's signed words


class Pointers(Sequence[Any]):
    """A batch whose problems lie anywhere. Make it once to save each call from building the table.

    `Pointers(arrays)` takes arrays of one library, shape and dtype, with any strides, and keeps
    them alive. It follows a tensor that is later given other memory, and a pickle or a deep copy
    holds copies of them.

    `Pointers(addresses, shape=, dtype=, strides=None)` takes a vector of 64-bit addresses on the
    device where they point. `shape` is one problem's, and `strides` are in bytes, by default those
    of C order. The addresses are trusted: they must be valid, aligned, and free of overlap.
    """

    def __init__(
        self,
        arrays: Iterable[Any],
        *,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        strides: Sequence[int] | None = None,
    ) -> None:
        self._problem: Form | None = None  # if only addresses are known
        if shape is None and dtype is None and strides is None:
            self._arrays = list(arrays)
        elif shape is None or dtype is None:
            raise TypeError("Pointers from addresses needs both shape= and dtype=")
        else:
            self._arrays, self._problem = [arrays], _checked_form(shape, np.dtype(dtype), strides)
        library = library_for(kinds.kind_of(self._arrays), "Pointers")
        with library.on_device(taking.device_among(library, [self._arrays]), None):
            self._batch = self._built(library, lasting=True)
            self._marks = library.marks(self._arrays)
        # NumPy will not move the memory of an array that is weakly referenced, even if told to.
        self._pins = [weakref.ref(_owner(x)) for x in self._arrays if isinstance(x, np.ndarray)]

    def _built(self, library: Library, lasting: bool) -> Array:
        if not self._problem:
            return taking.separate(library, None, self._arrays, lasting)
        words = library.lasting(self._arrays[0]) if kinds.is_array(self._arrays[0]) else None
        if words is None or words.form.dtype not in (np.int64, np.uint64):
            raise TypeError("addresses must be an array of int64 or uint64")
        if len(words.form.shape) != 1:
            raise ValueError("addresses must be a vector, and shape that of one problem")
        if not is_aligned(words.form):
            raise ValueError("addresses are not aligned to their element size. Copy them.")
        problem = self._problem._replace(device=words.form.device)
        return tables.batch_over(None, tables.AddressTable(words, None), problem)

    def _as_array(self, library: Library) -> Array:
        """For a call by that library, with the arrays as they are now."""
        own = library if library.kind == kinds.kind_of(self) else Library(library.name)
        is_current = own.marks(self._arrays) == self._marks
        return (self._batch if is_current else self._built(library, False))._replace(value=self)

    def __copy__(self) -> "Pointers":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """No address is kept, since a copy of an array lies elsewhere."""
        if self._problem:
            raise TypeError(
                "Pointers made from addresses cannot be pickled or copied deeply, since they do "
                "not hold the memory. Use Pointers(arrays), or build the table again."
            )
        return Pointers, (self._arrays,)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of problems, and then the shape of one."""
        return self._batch.form.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._batch.form.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """One problem, as a view. If only its address is known, this waits for the device."""
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[problem] for problem in chosen]
        if not self._problem:
            return self._arrays[chosen]
        library, (addresses,) = library_for(kinds.kind_of(self), "Pointers"), self._arrays
        with library.on_device(self._batch.form.device, None):
            view = tables.problem_at(int(library.view(addresses)[chosen]), self._batch.form)
            return library.adopted(view, addresses)

    def __repr__(self) -> str:
        return f"<Pointers to {len(self)} arrays of {self.shape[1:]}, {self.dtype}>"


def _checked_form(
    extents: Sequence[int], dtype: np.dtype[Any], strides: Sequence[int] | None
) -> Form:
    if dtype.kind not in "biufc":
        raise TypeError(f"dtype must be one of numbers, but it is {dtype}")
    if min(shape := tuple(map(operator.index, extents)), default=0) < 0:
        raise ValueError(f"shape must not be negative, but it is {shape}")
    steps = packed_strides(shape, dtype) if strides is None else tuple(map(operator.index, strides))
    if len(steps) != len(shape) or any(step % dtype.itemsize for step in steps):
        raise ValueError(f"strides must be {len(shape)} multiples of {dtype.itemsize} bytes")
    problem = Form(shape, steps, dtype, HOST, 0, True, "addresses")
    if max(map(abs, (*shape, *steps, *span(problem)))) >= _OFFSET_LIMIT:
        raise ValueError(f"shape {shape} with strides {steps} reaches past any address")
    return problem


def _owner(array: Any) -> Any:
    """The NumPy array whose memory it views, or itself."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
