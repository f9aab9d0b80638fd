"""Device arrays that offer only `__cuda_array_interface__`, such as Numba's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays.forms import Form, packed_strides, view_at
from ..._backends import cuda
from .. import kinds
from ..call import call
from ..operation import Operation, Options
from .dlpack import DLPack


class CudaInterface(DLPack):
    kind = kinds.CUDA_INTERFACE

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._streams: set[int] = set()  # on which the arrays' owners work

    def _place(self, value: Any) -> int:
        address, _ = value.__cuda_array_interface__["data"]
        if not address:  # it has no elements
            return cuda.current_device()
        return int(cuda.cupy().cuda.runtime.pointerGetAttributes(address).device)

    def _exported(self, value: Any) -> tuple[Any, bool]:
        interface = value.__cuda_array_interface__
        if interface.get("mask") is not None:
            raise TypeError(f"{self.name}: an array is masked, and soldx would ignore its mask.")
        shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
        address, is_read_only = interface["data"]
        strides = tuple(interface.get("strides") or packed_strides(shape, dtype))
        # The interface's 1 and 2, for the default streams, are CUDA's own handles for them.
        if (handle := interface.get("stream")) and handle not in self._streams:
            self._streams.add(handle)
            _order(cuda.as_stream(handle), cuda.cupy().cuda.get_current_stream())
        if not address:
            return cuda.cupy().empty(shape, dtype), not is_read_only
        form = Form(shape, strides, dtype, self._place(value), address % 16)
        return view_at(address, form, value), not is_read_only

    def adopted(self, view: Any, sample: Any) -> Any:
        return view

    def _release(self, device: int) -> None:
        """What the owners do next to their arrays comes after the call."""
        for handle in self._streams:
            _order(cuda.cupy().cuda.get_current_stream(), cuda.as_stream(handle))
        super()._release(device)


def _order(first: Any, then: Any) -> None:
    """Later work on one stream waits for the earlier work on another. The host does not wait."""
    if first.ptr != then.ptr and not cuda.is_capturing(cuda.current_stream()):
        then.wait_event(first.record(cuda.cupy().cuda.Event(disable_timing=True)))


Lender = CudaInterface


def bind(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    return call(CudaInterface(operation.name), operation, values, options)
