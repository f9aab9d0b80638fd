"""Device arrays that offer only `__cuda_array_interface__`, such as Numba's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._backends import cuda
from .._call.arrays import Form, packed_strides, view_at
from .dlpack import DLPack


class CudaInterface(DLPack):
    def __init__(self, name: str, sample: Any) -> None:
        super().__init__(name, sample)
        self._streams: set[int] = set()  # on which the arrays' owners work

    def device_of(self, value: Any) -> int:
        address, _ = value.__cuda_array_interface__["data"]
        if not address:  # it has no elements
            return cuda.current_device()
        return int(cuda.cupy().cuda.runtime.pointerGetAttributes(address).device)

    def is_read_only(self, value: Any) -> bool:
        return bool(value.__cuda_array_interface__["data"][1])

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
        form = Form(shape, strides, dtype, self.device_of(value), address % 16)
        return view_at(address, form, value), not is_read_only

    def adopt(self, result: Any) -> Any:
        return result

    def release(self, device: int, views: Sequence[Any]) -> None:
        """What the owners do next to their arrays comes after the call."""
        for handle in self._streams:
            _order(cuda.cupy().cuda.get_current_stream(), cuda.as_stream(handle))
        super().release(device, views)


def _order(first: Any, then: Any) -> None:
    """Later work on one stream waits for the earlier work on another. The host does not wait."""
    if first.ptr != then.ptr and not cuda.is_capturing():
        then.wait_event(first.record(cuda.cupy().cuda.Event(disable_timing=True)))
