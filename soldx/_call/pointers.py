"""A batch of separate arrays, run through a table of their addresses."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._backends import cuda
from .arrays import HOST, Array, Form, describe, is_aligned


class Pointers(Sequence[Any]):
    """A batch whose problems lie anywhere. Make it once to save each call from building the table.

    `Pointers(arrays)` takes NumPy or CuPy arrays of one shape and dtype, with any strides, and
    keeps them alive.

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
        self._members: list[Array] | None = None
        if shape is None and dtype is None and strides is None:
            self._from_arrays(arrays)
        elif shape is None or dtype is None:
            raise TypeError("Pointers from addresses needs both shape= and dtype=")
        else:
            self._from_addresses(
                arrays, tuple(map(operator.index, shape)), np.dtype(dtype), strides
            )

    def _from_arrays(self, arrays: Iterable[Any]) -> None:
        self._members = members = []
        for index, value in enumerate(arrays):
            if (member := describe(value)) is None:
                raise TypeError(f"problem {index} is a {type(value).__name__}, not an array")
            members.append(member)
            form, first = member.form, members[0].form
            if form.dtype != first.dtype:
                raise TypeError(f"problem {index} is {form.dtype}, but problem 0 is {first.dtype}")
            if form.shape != first.shape:
                raise ValueError(f"problem {index} is {form.shape}, but problem 0 is {first.shape}")
            if form.device != first.device:
                raise ValueError(f"problem {index} is not on the same device as problem 0")
            if not is_aligned(form):
                raise ValueError(f"problem {index} is not aligned to its element size. Copy it.")
        if not members:
            raise ValueError("an empty list has no shape or dtype. Pass an array of no problems.")
        first = members[0].form
        if len(first.shape) > 2:
            raise ValueError(f"each array of a list is one problem, but they are {first.shape}")
        uniform = all(member.form.strides == first.strides for member in members)
        rows = [
            (
                m.address,
                *(() if uniform else (*(s // first.dtype.itemsize for s in m.form.strides), 0)[:2]),
            )
            for m in members
        ]
        table = np.array(rows, np.int64)
        if first.device != HOST:
            with cuda.using(first.device, None):
                table = cuda.cupy().asarray(table, blocking=True)  # it may be used on any stream
        self._adopt(
            table,
            first._replace(
                writable=all(member.form.writable for member in members),
                reach="addresses" if uniform else "records",
            ),
        )

    def _from_addresses(
        self,
        addresses: Any,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        strides: Sequence[int] | None,
    ) -> None:
        table = describe(addresses)
        if table is None or table.form.dtype not in (np.int64, np.uint64):
            raise TypeError("addresses must be an array of int64 or uint64")
        if len(table.form.shape) != 1 or len(shape) > 2:
            raise ValueError("addresses must be a vector, and shape that of one problem")
        steps = (
            np.empty(shape, dtype).strides
            if strides is None
            else tuple(map(operator.index, strides))
        )
        if len(steps) != len(shape) or any(step % dtype.itemsize for step in steps):
            raise ValueError(f"strides must be {len(shape)} multiples of {dtype.itemsize} bytes")
        self._adopt(addresses, Form(shape, steps, dtype, table.form.device, 0, True, "addresses"))

    def _adopt(self, table: Any, problem: Form) -> None:
        """The batch axis steps through the table."""
        described = describe(table)
        assert described is not None
        self._table = table
        self._address = described.address
        self._form = problem._replace(
            shape=(len(table), *problem.shape),
            strides=(table.strides[0], *problem.strides),
            misalignment=0,
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of problems, and then the shape of one."""
        return self._form.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._form.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        """One problem, as a view. If only its address is known, this waits for the device."""
        chosen = range(len(self))[index]
        if isinstance(chosen, range):
            return [self[problem] for problem in chosen]
        if self._members is not None:
            return self._members[chosen].value
        form = self._form
        problem = form._replace(shape=form.shape[1:], strides=form.strides[1:])
        return view_at(int(self._table[chosen]), problem)

    def __repr__(self) -> str:
        return f"<Pointers to {len(self)} arrays of {self.shape[1:]}, {self.dtype}>"


def as_array(pointers: Pointers) -> Array:
    return Array(pointers, pointers._address, pointers._form)


def members_of(pointers: Pointers) -> list[Array] | None:
    """None if only their addresses are known."""
    return pointers._members


def view_at(address: int, form: Form) -> Any:
    """An array over memory that it does not own."""
    if form.device == HOST:

        class Memory:
            __array_interface__ = {  # noqa: RUF012
                "version": 3,
                "data": (address, False),
                "shape": form.shape,
                "strides": form.strides,
                "typestr": form.dtype.str,
            }

        return np.asarray(Memory())
    cupy = cuda.cupy()
    memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, 0, None, form.device), 0)
    return cupy.ndarray(form.shape, form.dtype, memory, form.strides)
