"""JAX's arrays that have values. What XLA is to run goes to `jax_transforms`."""

import contextlib
import math
import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..._arrays import forms, trees
from ..._arrays.forms import HOST, Array, Form
from .. import kinds
from ..call import call
from ..operation import NUMBER_TYPES, Operation, Options
from . import loaded
from .dlpack import DLPack

_ALIGNMENT = 64  # JAX copies a host array that has less
_HAS_TRANSFORMS = jax.__version_info__ >= (0, 10)
_XLA_PLATFORMS = {"gpu"}  # where XLA makes a call outside jit. On a CPU, Ctrl-C could not stop it.


class Jax(DLPack):
    kind = kinds.JAX
    is_immutable = True
    _home: Any = None  # the device of the arguments, where JAX would put the results

    def fetched(self, value: Any, may_wait: bool) -> np.ndarray[Any, Any] | None:
        return None if isinstance(value, jax.core.Tracer) else super().fetched(value, may_wait)

    def _place(self, value: Any) -> int:
        if isinstance(value, jax.core.Tracer):
            raise TypeError(
                f"{self.name} needs a JAX array's memory, so it cannot run inside jax.jit, "
                "grad or vmap. Call it outside them."
            )
        if len(value.devices()) > 1:
            raise ValueError(
                f"{self.name}: a JAX array is spread over {len(value.devices())} devices. "
                "Call it within jax.shard_map, along the batch."
            )
        if self._home is None or value.committed:
            (self._home,) = value.devices()
        return super()._place(value)

    def _from_its_pool(self, size: int) -> Array:
        """JAX takes most of a GPU's memory when it starts, and leaves little to CuPy."""
        with jax.ensure_compile_time_eval():
            memory = jax.numpy.empty(size, np.uint8, device=self._home)
        return self.lasting(memory)

    def scratch(self, size: int, device: int) -> contextlib.AbstractContextManager[int]:
        if device == HOST:
            return super().scratch(size, device)
        return contextlib.nullcontext(self._from_its_pool(size).address)

    def _new(self, form: Form) -> Array:
        size = math.prod(form.shape) * form.dtype.itemsize
        if form.device != HOST:
            if not size:
                return forms.empty(form)
            memory = self._from_its_pool(size)
            return Array(forms.view_at(memory.address, form, memory), memory.address, form)
        return self._new_on_host(form, size)

    @staticmethod
    def _new_on_host(form: Form, size: int) -> Array:
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        offset = -memory.ctypes.data % _ALIGNMENT
        array = np.ndarray(form.shape, form.dtype, memory, offset, form.strides)
        return Array(array, memory.ctypes.data + offset, form)

    def adopted(self, view: Any, sample: Any) -> Any:
        dtype = jax.dtypes.canonicalize_dtype(view.dtype)
        if dtype != view.dtype and dtype.kind in "iu":
            exact, view = view, view.astype(dtype)
            if (view != exact).any():
                raise OverflowError(
                    f"{self.name}: a result does not fit in JAX's {dtype}. Set jax_enable_x64."
                )
        # JAX computes only on arrays in C order.
        array = jax.numpy.from_dlpack(view if view.flags.c_contiguous else view.copy(order="C"))
        # DLPack does not tell JAX's CPU devices apart.
        return array if array.devices() == {self._home} else jax.device_put(array, self._home)


Lender = Jax


def is_weak(array: Any) -> bool:
    """Whether it stands for a number of Python's. A float of 32 bits is best left as it is, since
    JAX then has none wider."""
    is_number = not array.ndim and array.weak_type
    return bool(is_number and array.dtype not in (np.float32, np.complex64, np.bool_))


def are_for_xla(arrays: Sequence[Any]) -> bool:
    return all(device.platform in _XLA_PLATFORMS for x in arrays for device in x.devices())


def _is_as_under_jit(values: Sequence[Any], options: Options) -> bool:
    """Whether a call on values is quicker in that way, or needs it for its results' dtypes."""
    arrays = [value for value in values if type(value) not in NUMBER_TYPES]
    if options.overwrite or options.out is not None or options.stream is not None:
        return False
    if not all(isinstance(array, jax.Array) and len(array.devices()) == 1 for array in arrays):
        return False
    return are_for_xla(arrays) or any(map(is_weak, arrays))


def bind(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    arrays = [x for x in trees.leaves(list(values)) if kinds.of_array(x) == kinds.JAX]
    is_traced = any(isinstance(array, jax.core.Tracer) for array in arrays)
    if is_traced and not _HAS_TRANSFORMS:
        raise ImportError(
            f"{operation.name} needs JAX 0.10 or later under its transforms, but this is "
            f"{jax.__version__}. Upgrade it, or make the call outside them."
        )
    if is_traced or (_HAS_TRANSFORMS and _is_as_under_jit(values, options)):
        return sys.modules[loaded("jax_transforms")].bind(operation, values, options, is_traced)
    return call(Jax(operation.name), operation, values, options)
