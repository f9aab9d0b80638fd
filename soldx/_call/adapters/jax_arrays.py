"""JAX's arrays."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..._arrays import forms
from ..._arrays.forms import HOST, Array, Form
from .. import kinds
from ..call import call
from ..operation import Operation, Options
from .dlpack import DLPack

_ALIGNMENT = 64  # JAX copies a host array that has less


class Jax(DLPack):
    kind = kinds.JAX
    is_immutable = True
    _home: Any = None  # the device of the arguments, where JAX would put the results

    def _place(self, value: Any) -> int:
        if isinstance(value, jax.core.Tracer):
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
        return super()._place(value)

    @staticmethod
    def _new(form: Form) -> Array:
        if form.device != HOST:
            return forms.empty(form)
        memory = np.empty(math.prod(form.shape) * form.dtype.itemsize + _ALIGNMENT, np.uint8)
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


def bind(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    return call(Jax(operation.name), operation, values, options)
