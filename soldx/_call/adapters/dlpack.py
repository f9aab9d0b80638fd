"""Arrays that are exchanged through DLPack: those of any library not known by name."""

import contextlib
import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..._arrays import forms, transfer
from ..._arrays.forms import HOST, Array, Form
from ..._backends import cuda
from ..._system import forks
from .. import kinds
from ..call import call
from ..library import Library
from ..operation import Operation, Options
from .capsules import Export

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13  # DLDeviceType


@functools.cache
def _keeper() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "soldx-release")


forks.in_child(_keeper.cache_clear)


def _hold(views: Sequence[Any], device: int, done: Any) -> None:
    cuda.cupy().cuda.runtime.setDevice(device)
    done.synchronize()


class DLPack(Library):
    """Results are made as NumPy's or CuPy's, and then handed over."""

    kind = kinds.DLPACK
    is_immutable = False

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._taken: list[Array] = []
        self._made: list[Array] = []
        self._twins: list[tuple[Any, Any]] = []  # copies of read-only arrays, and their originals

    def device_of(self, value: Any) -> int:
        return (
            self._place(value) if kinds.of_array(value) == self.kind else super().device_of(value)
        )

    def _place(self, value: Any) -> int:
        kind, number = value.__dlpack_device__()
        if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
            raise TypeError(
                f"{self.name}: an array is on DLPack device type {int(kind)}, "
                "but soldx runs on the CPU and on CUDA."
            )
        return HOST if kind in (_CPU, _PINNED) else int(number)

    def _exported(self, value: Any) -> tuple[Any, bool]:
        """A view, and whether it may be written to."""
        export = Export(value)
        # CuPy tells the exporter its current stream, which then waits for the array's values.
        view = (np if self._place(value) == HOST else cuda.cupy()).from_dlpack(export)
        return view, export.is_writable and not self.is_immutable

    def lasting(self, value: Any) -> Array:
        view, is_writable = self._exported(value)
        _, address, form, _ = forms.described(view)
        self._taken.append(Array(value, address, form._replace(writable=is_writable), view))
        return self._taken[-1]

    def exposed(self, value: Any, may_be_written: bool) -> Any:
        """CuPy's arrays cannot be read-only, so a kernel gets a copy that is compared later."""
        view, form = super().exposed(value, may_be_written), self._taken[-1].form
        if not may_be_written or form.writable or form.device == HOST or not view.size:
            return view
        self._twins.append((twin := transfer.twin_on_device(view), view))
        return twin

    def marks(self, values: Sequence[Any]) -> Any:
        """Only a new export tells where an array is now, and orders its pending work."""
        return [(array.address, array.form) for array in map(self.lasting, values)]

    def empty(self, form: Form) -> Array:
        self._made.append(self._new(form))
        return self._made[-1]

    def _new(self, form: Form) -> Array:
        return forms.empty(form)

    def adopted(self, view: Any, sample: Any) -> Any:
        """A library with no `from_dlpack` gets the NumPy or CuPy array, which exports DLPack."""
        if hasattr(sample, "__array_namespace__"):
            namespace = sample.__array_namespace__()
        else:
            namespace = sys.modules.get(type(sample).__module__.partition(".")[0])
        return namespace.from_dlpack(view) if hasattr(namespace, "from_dlpack") else view

    def finished(self, results: Sequence[Array]) -> list[Any]:
        is_checked = self._twins and not self.is_capturing(cuda.current_device())
        if is_checked and any(itertools.starmap(transfer.has_changed, self._twins)):
            raise ValueError(f"{self.name} wrote to a read-only array, which was left as it was.")
        made = set(map(id, self._made))
        return [
            self.adopted(result.value, self._taken[0].value) if id(result) in made else result.value
            for result in results
        ]

    @contextlib.contextmanager
    def on_device(self, device: int, stream: Any) -> Iterator[None]:
        with super().on_device(device, stream):
            try:
                yield
            finally:
                if device != HOST and not self.is_capturing(device):
                    self._release(device)

    def _release(self, device: int) -> None:
        """The exporter knows nothing of our stream, and would reuse memory still being read."""
        done = cuda.cupy().cuda.Event(block=True, disable_timing=True)
        done.record()
        try:
            _keeper().submit(_hold, self._taken, device, done)
        except RuntimeError:  # the main thread has ended, and the pool with it
            done.synchronize()


Lender = DLPack


def bind(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    return call(DLPack(operation.name), operation, values, options)
