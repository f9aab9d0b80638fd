"""A batch of separate arrays, run through a table of their addresses."""

import copy
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _interop
from .._backends import cuda
from .arrays import HOST, Array, Form, describe, is_aligned, view_at


class Pointers(Sequence[Any]):
    """A batch whose problems lie anywhere. Make it once to save each call from building the table.

    `Pointers(arrays)` takes arrays of one library, shape and dtype, with any strides, and keeps
    them alive.

    `Pointers(addresses, shape=, dtype=, strides=None)` takes a vector of 64-bit addresses on the
    device where they point. `shape` is one problem's, and `strides` are in bytes, by default those
    of C order. The addresses are trusted: they must be valid, aligned, and free of overlap.
    """

    _members: list[Array] | None = None
    # Another library's arrays, or its table of addresses. The rest describes views of them.
    _foreign: Sequence[Any] = ()

    def __init__(
        self,
        arrays: Iterable[Any],
        *,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        strides: Sequence[int] | None = None,
    ) -> None:
        if shape is None and dtype is None and strides is None:
            self._from_arrays(self._views_of(list(arrays)), None, lasting=True)
        elif shape is None or dtype is None:
            raise TypeError("Pointers from addresses needs both shape= and dtype=")
        else:
            (table,) = self._views_of([arrays])
            self._from_addresses(table, tuple(map(operator.index, shape)), np.dtype(dtype), strides)

    def _views_of(self, arrays: list[Any]) -> list[Any]:
        if not _interop.is_foreign(arrays):
            return arrays
        self._foreign = arrays
        return _interop.lasting_views("Pointers", arrays)

    @property
    def _foreign_sample(self) -> Any:
        return self._foreign[0] if self._foreign else None

    def _lent(self) -> tuple["Pointers", Sequence[Any]]:
        """The same batch as one of NumPy or CuPy arrays, and the arrays that they are views of."""
        native = copy.copy(self)
        native._foreign = ()
        return native, self._foreign if self._members else ()

    def _from_arrays(self, arrays: Iterable[Any], stream: Any, lasting: bool) -> None:
        """A lasting table may be used on any stream, so this waits until it has been copied."""
        self._members = members = []
        for index, value in enumerate(arrays):
            if (member := describe(value)) is None:
                kind = type(value).__name__
                raise TypeError(f"problem {index} is a {kind}, not an array of the batch's kind")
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
            with cuda.using(first.device, stream):
                if cuda.is_capturing():
                    raise ValueError(
                        "a CUDA graph cannot capture the building of a table of addresses. "
                        "Make soldx.Pointers(arrays) before the capture, and keep it."
                    )
                table = cuda.cupy().asarray(table, blocking=lasting)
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
            return self._foreign[chosen] if self._foreign else self._members[chosen].value
        form = self._form
        problem = form._replace(shape=form.shape[1:], strides=form.strides[1:])
        view = view_at(int(self._table[chosen]), problem)
        return _interop.view_like(self._foreign[0], view) if self._foreign else view

    def __repr__(self) -> str:
        return f"<Pointers to {len(self)} arrays of {self.shape[1:]}, {self.dtype}>"


def for_one_call(arrays: Iterable[Any], stream: Any) -> Pointers:
    """A batch of NumPy or CuPy arrays for use on `stream` alone, made without waiting for it."""
    pointers = Pointers.__new__(Pointers)
    pointers._from_arrays(arrays, stream, lasting=False)
    return pointers


def as_array(pointers: Pointers) -> Array:
    return Array(pointers, pointers._address, pointers._form)


def members_of(pointers: Pointers) -> list[Array] | None:
    """None if only their addresses are known."""
    return pointers._members
