"""PyTorch's tensors, read through their addresses and strides, which is quicker than DLPack."""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ..._arrays import forms, overlap, plain
from ..._arrays.forms import HOST, Array, Form, new_tuple, span
from ..._backends import cuda
from .. import kinds
from ..library import Library
from ..staged import Typed
from . import torch_modes

_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
NUMPY_DTYPES = {
    getattr(torch, name): np.dtype(name) for name in [*_NAMES.split(), "complex64", "complex128"]
}
TORCH_DTYPES = {theirs: ours for ours, theirs in NUMPY_DTYPES.items()}
PLAIN_TYPES = torch.Tensor, torch.nn.Parameter
_REMEMBERED = 4096  # forms
_shape_and_dtype = operator.attrgetter("shape", "dtype")

_forms: dict[tuple[Any, ...], tuple[Form, int]] = {}  # each with the bytes that it spans


def check_version(version: str) -> None:
    """Before 2.5, `increment_version` takes only one tensor. Builds from source end in a0."""
    if torch.torch_version.TorchVersion(version) < "2.5.0a0":
        raise ImportError(
            f"soldx needs PyTorch 2.5 or later to take tensors, but this is {version}. "
            "Upgrade it, or pass NumPy or CuPy arrays."
        )


check_version(str(torch.__version__))


def numpy_dtype(name: str, tensor: Any) -> np.dtype[Any]:
    if (dtype := NUMPY_DTYPES.get(tensor.dtype)) is None:
        raise TypeError(f"{name} takes no {tensor.dtype}. Use .float() or .double().")
    return dtype


def typed(name: str, value: Any, is_weak: bool = False) -> Any:
    """Anything but a tensor is its own."""
    if not isinstance(value, torch.Tensor):
        return value
    return Typed(tuple(value.shape), numpy_dtype(name, value), is_weak)


def is_plain(values: Sequence[Any]) -> bool:
    """Whether any tensor among them is only memory, with no subclass and no gradient to keep."""
    for value in values:
        if type(value) in PLAIN_TYPES:
            if value.is_meta or (value.requires_grad and torch.is_grad_enabled()):
                return False
        elif isinstance(value, torch.Tensor) or (
            isinstance(value, list | tuple) and not is_plain(value)
        ):
            return False
    return True


def is_tracked(tensor: Any) -> bool:
    """Whether autograd expects a derivative of what is computed from it, in either mode."""
    return (tensor.requires_grad and torch.is_grad_enabled()) or has_tangent(tensor)


def has_tangent(tensor: Any) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def no_gradient(what: str) -> RuntimeError:
    return RuntimeError(
        f"{what} has no gradient, but a tensor requires one. A Kernel has none, nor has a call "
        "with Pointers, overwrite=, out=, stream= or backend=. "
        "Pass tensor.detach(), or call it under torch.no_grad()."
    )


def _key(tensor: Any, address: int) -> tuple[Any, ...]:
    """It decides the form. The `device` itself is slow to make and to compare."""
    return (
        tensor.shape,
        tensor.stride(),
        tensor.dtype,
        tensor.is_cuda,
        tensor.get_device(),
        address % 16,
    )


def _storage_bytes(tensor: Any) -> int:
    return int(tensor.untyped_storage().nbytes())


def _holds(tensor: Any, spanned: int) -> bool:
    """Whether its storage, which may have been resized, reaches to its end."""
    holds: bool = (
        tensor.storage_offset() * tensor.itemsize + spanned <= tensor.untyped_storage().nbytes()
    )
    return holds


def _is_lazy(tensor: Any) -> bool:
    """Whether its memory holds the conjugates or negatives of its values."""
    return bool(tensor.is_conj() or tensor.is_neg())


@functools.lru_cache(_REMEMBERED)
def _maker(form: Form) -> Callable[[], Any]:
    strides = [max(1, step // form.dtype.itemsize) for step in form.strides]
    device = torch.device("cpu" if form.device == HOST else form.device)
    dtype = TORCH_DTYPES[form.dtype]
    return functools.partial(torch.empty_strided, form.shape, strides, dtype=dtype, device=device)


# Unlike torch.compiler.disable, this imports Dynamo only when it is called.
_without_dynamo = torch._disable_dynamo(lambda function, *arguments: function(*arguments))


def uncompiled(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls it out of sight of `torch.compile`, which tries any frame that it comes across."""
    # Importing Dynamo takes seconds, and until someone does, nothing is being compiled.
    is_loaded = "torch._dynamo" in sys.modules
    return _without_dynamo(function, *arguments) if is_loaded else function(*arguments)


class Torch(Library):
    """For a call that nothing in PyTorch observes."""

    kind = kinds.TORCH
    _resolved: dict[int, Array] | None = None  # copies of lazy views, by the views' ids

    @staticmethod
    def describe(value: Any) -> Array | None:
        if type(value) not in PLAIN_TYPES:
            return forms.describe(value)
        if (value.requires_grad and torch.is_grad_enabled()) or value.is_conj() or value.is_neg():
            return None
        try:
            address = value.data_ptr()
            key = _key(value, address)
        except RuntimeError:  # it is sparse or nested
            return None
        if not (address and (known := _forms.get(key)) and _holds(value, known[1])):
            return None
        array: Array = new_tuple(Array, (value, address, known[0], None))
        return array

    def device_of(self, value: Any) -> int:
        if not isinstance(value, torch.Tensor):
            return super().device_of(value)
        if not (value.is_cuda or value.is_cpu):
            raise TypeError(
                f"{self.name}: a tensor is on {value.device}, not on the CPU or on CUDA."
            )
        return HOST if value.is_cpu else int(value.get_device())

    def _memory_of(self, tensor: Any) -> Array:
        dtype = numpy_dtype(self.name, tensor)
        if is_tracked(tensor):
            raise no_gradient(self.name)
        if torch_modes.redefines_operators(tensor):
            raise TypeError(
                f"{self.name} reads a tensor's memory, but a {type(tensor).__name__} defines its "
                "own operators. Pass a plain tensor of its values."
            )
        if tensor.layout != torch.strided or tensor.is_nested:
            raise TypeError(f"{self.name} takes dense tensors only, not sparse or nested ones.")
        try:
            address = tensor.data_ptr()
        except RuntimeError:
            address = 0
        if not address and tensor.numel():
            raise TypeError(
                f"{self.name} needs a tensor's memory, but this one has none of its own, "
                "as inside torch.func's transforms or once its storage is freed."
            )
        strides = tuple([step * dtype.itemsize for step in tensor.stride()])
        form = Form(tuple(tensor.shape), strides, dtype, self.device_of(tensor), address % 16)
        if (spanned := span(form)[1]) and not _holds(tensor, spanned):
            raise ValueError(
                f"{self.name}: a tensor's storage was resized, and no longer holds it."
            )
        if len(_forms) >= _REMEMBERED:
            _forms.clear()
        _forms[_key(tensor, address)] = form, spanned
        return Array(tensor, address, form)

    def take(self, value: Any) -> Array:
        memory = self._memory_of(value)
        if not _is_lazy(value):
            return memory
        self._resolved = self._resolved or {}
        if id(value) not in self._resolved:
            copy, address, form, _ = self._memory_of(value.resolve_conj().resolve_neg())
            self._resolved[id(value)] = Array(value, address, form, copy)
        return self._resolved[id(value)]

    def lasting(self, value: Any) -> Array:
        if _is_lazy(value):
            raise ValueError(
                f"{self.name}: an address cannot stand for a conjugate or negative view. "
                "Pass tensor.resolve_conj().resolve_neg()."
            )
        return self._memory_of(value)

    def exposed(self, value: Any, may_be_written: bool) -> Any:
        if may_be_written:
            torch.autograd.graph.increment_version(self.lasting(value).value)
        return super().exposed(value, may_be_written)

    def marks(self, values: Sequence[Any]) -> Any:
        """No version counts `t.data = other`, nor the resizing of a storage."""
        readers = torch.Tensor.data_ptr, torch.Tensor.stride, _shape_and_dtype, _storage_bytes
        return (
            [list(map(read, values)) for read in readers],
            any(map(is_tracked, values)),
            any(map(torch.Tensor.is_neg, values)),
            values[0].is_complex() and any(map(torch.Tensor.is_conj, values)),
        )

    def as_tensor(self, name: str, value: Any, device: Any) -> Any:
        """By operators alone, so that PyTorch can follow it."""
        if isinstance(value, torch.Tensor):
            return value
        plain.check(name, value)
        if kinds.kind_of(value) == kinds.TORCH:
            return torch.stack([self.as_tensor(name, item, device) for item in value])
        return torch.as_tensor(
            value if hasattr(value, "shape") else np.asarray(value), device=device
        )

    def stacked(self, values: Sequence[Any]) -> Any:
        if kinds.kind_of(values) != kinds.TORCH:
            return super().stacked(values)
        return self.as_tensor(self.name, values, kinds.sample_of(values).device)

    def fetched(self, value: Any, may_wait: bool) -> np.ndarray[Any, Any] | None:
        if torch.compiler.is_compiling() or torch_modes.is_observed() or value.is_meta:
            return None
        is_ready = (may_wait or value.is_cpu) and not torch_modes.redefines_operators(value)
        return value.numpy(force=True) if is_ready else None

    def will_write(self, arrays: Sequence[Array]) -> None:
        if self._resolved or any(array.backing is not None for array in arrays):
            arrays = [piece for array in arrays for piece in overlap.pieces_of(array)]
            self._check_lazy_views(arrays)
        tensors = [array.value for array in arrays if isinstance(array.value, torch.Tensor)]
        if any(map(torch.Tensor.is_inference, tensors)) and not torch.is_inference_mode_enabled():
            raise ValueError(f"{self.name}: an inference tensor is immutable outside its mode.")
        torch.autograd.graph.increment_version(tensors)  # so that autograd notices if it saved one

    def _check_lazy_views(self, written: Sequence[Array]) -> None:
        """The call has seen only their copies, so it cannot tell if they overlap."""
        if not any(id(array.value) in (self._resolved or ()) for array in written):
            return
        tensors = [self._memory_of(x.value) for x in written if isinstance(x.value, torch.Tensor)]
        for own in (array for array in tensors if _is_lazy(array.value)):
            others = (other for other in tensors if other is not own)
            if overlap.overlaps_itself(own.form) or any(overlap.overlap(own, o) for o in others):
                raise ValueError(
                    f"{self.name}: a conjugate or negative view to write to is broadcast, "
                    "or overlaps another result in memory."
                )

    maker = staticmethod(_maker)

    @staticmethod
    def address_reader(device: int) -> Callable[[Any], int]:
        return torch.Tensor.data_ptr  # type: ignore[no-any-return]

    @staticmethod
    def empty(form: Form) -> Array:
        tensor = _maker(form)()
        array: Array = new_tuple(Array, (tensor, tensor.data_ptr(), form, None))
        return array

    def uploaded(self, data: np.ndarray[Any, Any], device: int, lasting: bool = False) -> Array:
        if device == HOST:
            return super().uploaded(data, device)
        staged = torch.from_numpy(np.array(data, data.dtype.newbyteorder("="), order="C"))
        return self._memory_of(staged.pin_memory().to(device, non_blocking=not lasting))

    def adopted(self, view: Any, sample: Any) -> Any:
        return torch.from_dlpack(view)

    def finished(self, results: Sequence[Array]) -> list[Any]:
        for result in results if self._resolved else ():
            for piece in overlap.pieces_of(result):
                if id(piece.value) in (self._resolved or ()):
                    piece.value.copy_(piece.backing)
        return [result.value for result in results]

    @contextlib.contextmanager
    def on_device(self, device: int, stream: Any) -> Iterator[None]:
        """Both libraries work on one stream."""
        with contextlib.ExitStack() as stack:
            if device != HOST:
                # Unlike CuPy, PyTorch makes no context on the device that it returns to.
                stack.enter_context(torch.cuda.device(device))
                own = cuda.stream_at(device, self.stream(device)) if stream is None else stream
                stack.enter_context(cuda.using(device, own))
                if stream is not None:
                    stack.enter_context(torch.cuda.stream(_as_torch_stream(device, stream)))
            yield

    def unrecorded(self, run: Callable[[], Any]) -> Any:
        def unless_recording() -> Any:
            torch_modes.refuse_recording(self.name)
            return run()

        return uncompiled(unless_recording)

    def stream(self, device: int) -> int:
        return int(torch._C._cuda_getCurrentRawStream(device))

    def scratch(self, size: int, device: int) -> contextlib.AbstractContextManager[int]:
        """PyTorch's allocator knows its streams, and the graph being captured."""
        return super().scratch(size, device) if device == HOST else _Scratch(size, device)


class WatchedTorch(Torch):
    """Looks closely at every tensor, since one may have a tangent or lack memory."""

    describe = staticmethod(forms.describe)


class _Scratch(contextlib.AbstractContextManager[int]):
    def __init__(self, size: int, device: int) -> None:
        self._memory = torch.empty(size, dtype=torch.uint8, device=device)

    def __enter__(self) -> int:
        return int(self._memory.data_ptr())

    def __exit__(self, *error: object) -> None:
        del self._memory


def _as_torch_stream(device: int, stream: Any) -> Any:
    if isinstance(stream, torch.cuda.Stream):
        return stream
    if handle := cuda.as_stream(stream).ptr:
        return torch.cuda.ExternalStream(handle, device)
    return torch.cuda.default_stream(device)
