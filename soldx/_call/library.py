"""What the call needs from an array library: NumPy's and CuPy's, which the others extend."""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from .._arrays import forms, transfer
from .._arrays.forms import HOST, Array
from .._backends import cuda
from .._plan.launches import SCRATCH_ALIGNMENT
from . import kinds

_value_of = operator.attrgetter("value")


class Library:
    """One is made for each call. NumPy and CuPy arrays may go with those of any other."""

    kind = kinds.NATIVE

    def __init__(self, name: str) -> None:
        """`name` is the function's, for messages."""
        self.name = name

    # ---- Arrays that are given

    # Quick, and without effects. None for an array that needs `take`, and for what is no array.
    describe = staticmethod(forms.describe)

    def device_of(self, value: Any) -> int:
        """A GPU's number, or HOST, also for what is no array. It refuses any other place."""
        array = forms.describe(value)
        return array.form.device if array else HOST

    def take(self, value: Any) -> Array:
        """One of the library's own arrays, ready for use on the current stream in this call."""
        return self.lasting(value)

    def lasting(self, value: Any) -> Array:
        """The same, but never a copy: it is used through its address, and at any later time."""
        return forms.described(value)

    def marks(self, values: Sequence[Any]) -> Any:
        """What stays equal while the arrays lie where and as they did. CuPy's never move."""
        if not isinstance(values[0], np.ndarray):
            return None
        return [(x.shape, x.strides, x.dtype, x.flags.writeable) for x in values]

    def stacked(self, values: Sequence[Any]) -> Any:
        """One array of nested lists of them."""
        items = [self.stacked(x) if isinstance(x, list | tuple) else self.view(x) for x in values]
        return (np if isinstance(items[0], np.ndarray) else cuda.cupy()).stack(items)

    def view(self, value: Any) -> Any:
        """A NumPy or CuPy array of its values."""
        array = self.describe(value) or self.take(value)
        return forms.view_at(array.address, array.form, array)

    def fetched(self, value: Any, may_wait: bool) -> np.ndarray[Any, Any] | None:
        """Its values on the host. None if it has none yet, or if they are not worth a wait."""
        if (device := self.device_of(value)) != HOST and not may_wait:
            return None
        with self.on_device(device, None):
            array = forms.described(self.view(value))
            if device != HOST:
                cuda.cupy().cuda.runtime.streamSynchronize(self.stream(device))
            return transfer.on_host(array)

    def will_write(self, arrays: Sequence[Array]) -> None:
        """Comes after all other checks, and may refuse."""

    def exposed(self, value: Any, may_be_written: bool) -> Any:
        """A NumPy or CuPy array over one of the library's own, for a user's kernel."""
        array = self.lasting(value)
        return forms.view_at(array.address, array.form, array)

    # ---- Arrays that are made

    empty = staticmethod(forms.empty)
    # Its two halves, for a caller that repeats it.
    maker, address_reader = staticmethod(forms.maker), staticmethod(forms.address_reader)

    def uploaded(self, data: np.ndarray[Any, Any], device: int, lasting: bool = False) -> Array:
        """Host data on a device. Unless it is lasting, it is for the current stream alone."""
        if device == HOST:
            return forms.described(data)
        return forms.described(cuda.cupy().asarray(data, blocking=lasting))

    def adopted(self, view: Any, sample: Any) -> Any:
        """The memory of a NumPy or CuPy array, as an array of the same library as `sample`."""
        return view

    def finished(self, results: Sequence[Array]) -> list[Any]:
        """What the caller gets, once the launches are made."""
        return list(map(_value_of, results))

    # ---- Where a call runs

    def on_device(self, device: int, stream: Any) -> AbstractContextManager[Any]:
        """Surrounds all use of `take`. It makes a GPU current, and `stream` unless that is None."""
        return contextlib.nullcontext() if device == HOST else cuda.using(device, stream)

    def unrecorded(self, run: Callable[[], Any]) -> Any:
        """Runs a call that the library's tracers cannot see, or refuses if they would miss it."""
        return run()

    def stream(self, device: int) -> int:
        """The handle of the current stream, on the current device."""
        return cuda.current_stream()

    def is_capturing(self, device: int) -> bool:
        return cuda.is_capturing(self.stream(device))

    def scratch(self, size: int, device: int) -> AbstractContextManager[int]:
        """The address of `size` bytes for the launches in the block, which a graph may capture."""
        return _host_scratch(size) if device == HOST else cuda.scratch(size)


@contextlib.contextmanager
def _host_scratch(size: int) -> Iterator[int]:
    memory = np.empty(size + SCRATCH_ALIGNMENT, np.uint8)
    yield memory.ctypes.data + -memory.ctypes.data % SCRATCH_ALIGNMENT
