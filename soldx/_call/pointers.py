"""A batch of separate arrays, run through a table of their addresses."""

import copy
import operator
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import _interop
from .._backends import cuda
from .arrays import HOST, Array, Form, describe, is_aligned, packed_strides, span, view_at

_OFFSET_LIMIT = 2**63  # of the kernel's signed words
_ONLY_ADDRESSES = (
    "Pointers made from addresses cannot be pickled or copied deeply, since they do not hold the "
    "memory. Use Pointers(arrays), or build the table again."
)
_host_mark = operator.attrgetter("shape", "strides", "dtype", "flags.writeable")


class Pointers(Sequence[Any]):
    """A batch whose problems lie anywhere. Make it once to save each call from building the table.

    `Pointers(arrays)` takes arrays of one library, shape and dtype, with any strides, and keeps
    them alive. It follows a tensor that is later given other memory, and a pickle or a deep copy
    holds copies of them.

    `Pointers(addresses, shape=, dtype=, strides=None)` takes a vector of 64-bit addresses on the
    device where they point. `shape` is one problem's, and `strides` are in bytes, by default those
    of C order. The addresses are trusted: they must be valid, aligned, and free of overlap.
    """

    _members: list[Array] | None = None
    # Another library's arrays, or its table of addresses. The rest describes views of them.
    _foreign: Sequence[Any] = ()
    _foreign_marks: Any = None
    # NumPy's arrays, or its table of addresses, and what they were when the batch was made.
    _on_host: Sequence[Any] = ()
    _host_marks: Sequence[Any] = ()

    def __init__(
        self,
        arrays: Iterable[Any],
        *,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        strides: Sequence[int] | None = None,
    ) -> None:
        if shape is None and dtype is None and strides is None:
            self._from_arrays(self._watched(list(arrays)), None, lasting=True)
        elif shape is None or dtype is None:
            raise TypeError("Pointers from addresses needs both shape= and dtype=")
        else:
            (table,) = self._watched([arrays])
            self._from_addresses(table, tuple(map(operator.index, shape)), np.dtype(dtype), strides)

    def _watched(self, arrays: list[Any]) -> list[Any]:
        """NumPy or CuPy arrays of the same memory. Those of CuPy never move."""
        if _interop.is_foreign(arrays):
            self._foreign = arrays
            views, self._foreign_marks = _interop.lasting_views("Pointers", arrays)
            return views
        self._on_host = [array for array in arrays if isinstance(array, np.ndarray)]
        self._host_marks = list(map(_host_mark, self._on_host))
        # NumPy will not move the memory of an array that is weakly referenced, even if told to.
        self._pins = [weakref.ref(_owner(array)) for array in self._on_host]
        return arrays

    def _remade(self, arrays: Sequence[Any]) -> Any:
        """The batch for one call, given what the watched arrays are now."""
        if self._members is not None:
            return list(arrays)
        form = self._form
        return Pointers(arrays[0], shape=form.shape[1:], dtype=form.dtype, strides=form.strides[1:])

    @property
    def _foreign_sample(self) -> Any:
        return self._foreign[0] if self._foreign else None

    def _lent(self, library: Any, borrow: Callable[[Any], Any], written: bool) -> Any:
        """The same batch as one of NumPy or CuPy arrays. `borrow` makes that of a new one."""
        if library.marks(self._foreign) != self._foreign_marks:
            return borrow(self._remade(self._foreign))
        if written and self._members:
            library.will_write(self._foreign)
        native = copy.copy(self)
        native._foreign = ()
        return native

    def __copy__(self) -> "Pointers":
        same = Pointers.__new__(type(self))
        vars(same).update(vars(self))
        return same

    def __getstate__(self) -> dict[str, Any]:
        """No address is kept, since a copy of an array lies elsewhere."""
        if self._members is None:
            raise TypeError(_ONLY_ADDRESSES)
        return {"_members": [(array,) for array in self]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Of what stored pickles hold, only the arrays still mean anything."""
        if not state.get("_members"):
            raise TypeError(_ONLY_ADDRESSES)
        Pointers.__init__(self, state.get("_foreign") or [item[0] for item in state["_members"]])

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
        if not is_aligned(table.form):
            raise ValueError("addresses are not aligned to their element size. Copy them.")
        if dtype.kind not in "biufc":
            raise TypeError(f"dtype must be one of numbers, but it is {dtype}")
        steps = (
            packed_strides(shape, dtype) if strides is None else tuple(map(operator.index, strides))
        )
        if len(steps) != len(shape) or any(step % dtype.itemsize for step in steps):
            raise ValueError(f"strides must be {len(shape)} multiples of {dtype.itemsize} bytes")
        problem = Form(shape, steps, dtype, table.form.device, 0, True, "addresses")
        if min(shape, default=0) < 0:
            raise ValueError(f"shape must not be negative, but it is {shape}")
        if max(map(abs, (*shape, *steps, *span(problem)))) >= _OFFSET_LIMIT:
            raise ValueError(f"shape {shape} with strides {steps} reaches past any address")
        self._adopt(addresses, problem)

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
        (table,) = (  # a tensor may have been given other memory
            _interop.lasting_views("Pointers", self._foreign)[0] if self._foreign else [self._table]
        )
        view = view_at(int(table[chosen]), problem)
        return _interop.view_like(self._foreign[0], view) if self._foreign else view

    def __repr__(self) -> str:
        return f"<Pointers to {len(self)} arrays of {self.shape[1:]}, {self.dtype}>"


def for_one_call(arrays: Iterable[Any], stream: Any) -> Pointers:
    """A batch of NumPy or CuPy arrays for use on `stream` alone, made without waiting for it."""
    pointers = Pointers.__new__(Pointers)
    pointers._from_arrays(arrays, stream, lasting=False)
    return pointers


def _owner(array: Any) -> Any:
    """The NumPy array whose memory it views, or itself."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def as_array(pointers: Pointers) -> Array:
    if pointers._on_host and list(map(_host_mark, pointers._on_host)) != pointers._host_marks:
        current = pointers._remade(pointers._on_host)
        pointers = for_one_call(current, None) if isinstance(current, list) else current
    return Array(pointers, pointers._address, pointers._form)


def members_of(pointers: Pointers) -> list[Array] | None:
    """None if only their addresses are known."""
    return pointers._members
