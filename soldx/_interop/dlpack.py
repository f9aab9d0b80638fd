"""Arrays that are exchanged through DLPack: JAX's, and those of any library not known by name."""

import contextlib
import functools
import math
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import starmap
from typing import Any

import numpy as np

from .. import _forks
from .._backends import cuda
from .._call.arrays import HOST, allocating_on_host, describe, view_at
from .._call.transfer import has_changed, twin_on_device
from .capsules import Export
from .library import Library

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13  # DLDeviceType
_JAX_ALIGNMENT = 64  # JAX copies a host array that has less


@functools.cache
def _keeper() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, "soldx-release")


_forks.in_child(_keeper.cache_clear)


def _hold(views: Sequence[Any], device: int, done: Any) -> None:
    cuda.cupy().cuda.runtime.setDevice(device)
    done.synchronize()


class DLPack(Library):
    is_immutable = False

    def __init__(self, name: str, sample: Any) -> None:
        super().__init__(name, sample)
        self._twins: list[tuple[Any, Any]] = []  # copies of read-only arrays, and their originals

    def device_of(self, value: Any) -> int:
        kind, number = value.__dlpack_device__()
        if kind not in (_CPU, _CUDA, _PINNED, _MANAGED):
            raise TypeError(
                f"{self.name}: an array is on DLPack device type {int(kind)}, "
                "but soldx runs on the CPU and on CUDA."
            )
        return HOST if kind in (_CPU, _PINNED) else int(number)

    def _exported(self, value: Any) -> tuple[Any, bool]:
        """A view, and whether it may be written to. A NumPy view says so too."""
        export = Export(value)
        if self.device_of(value) != HOST:
            # CuPy tells the exporter its current stream, which then waits for the array's values.
            return cuda.cupy().from_dlpack(export), export.is_writable
        view = np.from_dlpack(export)
        is_writable = export.is_writable and not self.is_immutable
        if view.flags.writeable != is_writable and (array := describe(view)):
            view = view_at(array.address, array.form._replace(writable=is_writable), view)
        return view, is_writable

    def view(self, value: Any, written: bool) -> Any:
        view, is_writable = self._exported(value)
        # A front end sees the flag of a host array, and can name the argument.
        if written and not is_writable and (self.is_immutable or not isinstance(view, np.ndarray)):
            self.will_write([value])
        return view

    def lasting_view(self, value: Any) -> Any:
        return self._exported(value)[0]

    def exposed_view(self, value: Any) -> Any:
        view, is_writable = self._exported(value)
        if is_writable or isinstance(view, np.ndarray) or not view.size:
            return view
        self._twins.append((twin := twin_on_device(view), view))
        return twin

    def finish(self) -> None:
        if self._twins and not cuda.is_capturing() and any(starmap(has_changed, self._twins)):
            raise ValueError(f"{self.name} wrote to a read-only array, which was left as it was.")

    def marks(self, values: Sequence[Any]) -> Any:
        """Only a new export tells where an array is now, and orders its pending work."""
        return [array and array[1:] for array in map(describe, map(self.lasting_view, values))]

    def is_read_only(self, value: Any) -> bool:
        return self.is_immutable or not self._exported(value)[1]

    def adopt(self, result: Any) -> Any:
        """A library with no `from_dlpack` gets the NumPy or CuPy array, which exports DLPack."""
        if hasattr(self.sample, "__array_namespace__"):
            namespace = self.sample.__array_namespace__()
        else:
            namespace = sys.modules.get(type(self.sample).__module__.partition(".")[0])
        return namespace.from_dlpack(result) if hasattr(namespace, "from_dlpack") else result

    def release(self, device: int, views: Sequence[Any]) -> None:
        """The exporter knows nothing of our stream, and would reuse memory still being read."""
        if device != HOST and not cuda.is_capturing():
            done = cuda.cupy().cuda.Event(block=True, disable_timing=True)
            done.record()
            try:
                _keeper().submit(_hold, views, device, done)
            except RuntimeError:  # the main thread has ended, and the pool with it
                done.synchronize()


def _aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    memory = np.empty(math.prod(shape) * dtype.itemsize + _JAX_ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _JAX_ALIGNMENT)


class Jax(DLPack):
    is_immutable = True
    _home: Any = None  # the device of the arguments, where JAX would put the results

    def device_of(self, value: Any) -> int:
        if isinstance(value, sys.modules["jax"].core.Tracer):
            raise TypeError(
                f"{self.name} needs a JAX array's values, so it cannot run inside jax.jit, "
                "grad or vmap. Call it outside them, or through jax.pure_callback."
            )
        if len(value.devices()) > 1:
            raise ValueError(
                f"{self.name}: a JAX array is spread over {len(value.devices())} devices. "
                "Call it on the data of each of its addressable_shards."
            )
        if self._home is None or value.committed:
            (self._home,) = value.devices()
        return super().device_of(value)

    def marks(self, values: Sequence[Any]) -> Any:
        return [value.is_deleted() for value in values]

    def will_write(self, values: Sequence[Any]) -> None:
        raise ValueError(
            f"{self.name}: JAX arrays are immutable, so overwrite= and out= cannot write to them."
        )

    def on_host(self) -> contextlib.AbstractContextManager[Any]:
        return allocating_on_host(_aligned_empty)

    def adopt(self, result: Any) -> Any:
        # JAX computes only on arrays in C order.
        jax = sys.modules["jax"]
        dtype = jax.dtypes.canonicalize_dtype(result.dtype)
        if dtype != result.dtype and dtype.kind in "iu":
            exact, result = result, result.astype(dtype)
            if (result != exact).any():
                raise OverflowError(
                    f"{self.name}: a result does not fit in JAX's {dtype}. Set jax_enable_x64."
                )
        packed = result if result.flags.c_contiguous else result.copy(order="C")
        if isinstance(packed, np.ndarray) and not packed.flags.writeable:
            packed = packed.copy()  # its version of DLPack cannot say so
        array = jax.numpy.from_dlpack(packed)
        # DLPack does not tell JAX's CPU devices apart.
        return array if array.devices() == {self._home} else jax.device_put(array, self._home)
