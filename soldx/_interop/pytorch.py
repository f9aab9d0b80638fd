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

from .._backends import cuda
from .._call import overlap
from .._call.arrays import HOST, Array, Form, span, view_at
from . import torch_modes
from .library import Library

_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64"
NUMPY_DTYPES = {
    getattr(torch, name): np.dtype(name) for name in [*_NAMES.split(), "complex64", "complex128"]
}
TORCH_DTYPES = {theirs: ours for ours, theirs in NUMPY_DTYPES.items()}
_PLAIN_TYPES = torch.Tensor, torch.nn.Parameter
_shape_and_dtype = operator.attrgetter("shape", "dtype")


@functools.cache
def check_version(version: str) -> None:
    """Before 2.5, `increment_version` takes only one tensor. Builds from source end in a0."""
    if torch.torch_version.TorchVersion(version) < "2.5.0a0":
        raise ImportError(
            f"soldx needs PyTorch 2.5 or later to take tensors, but this is {version}. "
            "Upgrade it, or pass NumPy or CuPy arrays."
        )


def numpy_dtype(name: str, tensor: Any) -> np.dtype[Any]:
    if (dtype := NUMPY_DTYPES.get(tensor.dtype)) is None:
        raise TypeError(f"{name} takes no {tensor.dtype}. Use .float() or .double().")
    return dtype


def is_plain(tensor: Any) -> bool:
    """Whether it is only memory, with no subclass and no gradient to keep."""
    return type(tensor) in _PLAIN_TYPES and not tensor.is_meta and not is_tracked(tensor)


def plain_address(value: Any) -> int:
    """0 unless it is a plain tensor whose memory holds its values. Nothing may be observing."""
    if type(value) not in _PLAIN_TYPES or (value.requires_grad and torch.is_grad_enabled()):
        return 0
    if value.is_conj() or value.is_neg() or value.is_nested:
        return 0
    try:
        address: int = value.data_ptr()
    except RuntimeError:  # it is sparse
        return 0
    return address


def is_tracked(tensor: Any) -> bool:
    """Whether autograd expects a derivative of what is computed from it, in either mode."""
    return (tensor.requires_grad and torch.is_grad_enabled()) or has_tangent(tensor)


def has_tangent(tensor: Any) -> bool:
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def no_gradient(what: str) -> RuntimeError:
    return RuntimeError(
        f"{what} has no gradient, but a tensor requires one. "
        "Pass tensor.detach(), or call it under torch.no_grad()."
    )


def current_stream(device: int) -> Any:
    """PyTorch's, as CuPy's. `device` must be the current one."""
    return cuda.stream_at(device, torch._C._cuda_getCurrentRawStream(device))


def launch_on(device: int, launch: Callable[[list[Any]], None], passed: list[Any]) -> None:
    """What `Torch.on_device` does, in less time, for a launch that allocates only scratch."""
    if device != cuda.current_device():
        with torch.cuda.device(device), cuda.using(device, None):
            return launch_on(device, launch, passed)
    previous, stream = cuda.cupy().cuda.get_current_stream(), current_stream(device)
    token = cuda.scratch_allocator.set(_allocator(device))
    is_other = stream.ptr != previous.ptr
    try:
        if is_other:
            stream.use()
        launch(passed)
    finally:
        if is_other:
            previous.use()
        cuda.scratch_allocator.reset(token)


def _storage_bytes(tensor: Any) -> int:
    return int(tensor.untyped_storage().nbytes())


def _is_lazy(tensor: Any) -> bool:
    """Whether its memory holds the conjugates or negatives of its values."""
    return bool(tensor.is_conj() or tensor.is_neg())


def _allocate(device: int, size: int) -> Any:
    """An allocator for CuPy. PyTorch's knows its streams, and the graph being captured."""
    owner, memory = torch.empty(size, dtype=torch.uint8, device=device), cuda.cupy().cuda
    return memory.MemoryPointer(memory.UnownedMemory(owner.data_ptr(), size, owner, device), 0)


@functools.cache
def _allocator(device: int) -> Callable[[int], Any]:
    return functools.partial(_allocate, device)


# Unlike torch.compiler.disable, this imports Dynamo only when it is called.
_without_dynamo = torch._disable_dynamo(lambda run: run())


class Torch(Library):
    def __init__(self, name: str, sample: Any) -> None:
        check_version(str(torch.__version__))
        super().__init__(name, sample)
        self._written: list[Any] = []
        self._copied: list[tuple[Any, Any]] = []  # lazy views to write to, and their stand-ins

    def device_of(self, value: Any) -> int:
        if value.is_cpu:
            return HOST
        if not value.is_cuda:
            raise TypeError(
                f"{self.name}: a tensor is on {value.device}, not on the CPU or on CUDA."
            )
        return int(value.get_device())

    def _memory_of(self, tensor: Any) -> Array:
        dtype = numpy_dtype(self.name, tensor)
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
        extent = tensor.nbytes if tensor.is_contiguous() else span(form)[1]
        end = tensor.storage_offset() * dtype.itemsize + extent
        if tensor.numel() and end > _storage_bytes(tensor):
            raise ValueError(
                f"{self.name}: a tensor's storage was resized, and no longer holds it."
            )
        return Array(tensor, address, form)

    def _view_of_memory(self, tensor: Any) -> Any:
        _, address, form = self._memory_of(tensor)
        if form.device == HOST and not address:
            return np.empty(form.shape, form.dtype)
        return view_at(address, form, tensor)  # after .numpy(), it could never be resized

    def view(self, value: Any, written: bool) -> Any:
        if is_tracked(value):
            raise no_gradient(self.name)
        if written:
            self.will_write([value])
        if not _is_lazy(value):
            return self._view_of_memory(value)
        resolved = value.resolve_conj().resolve_neg()
        if written:
            self._copied.append((value, resolved))
        return self._view_of_memory(resolved)

    def lasting_view(self, value: Any) -> Any:
        if is_tracked(value):
            raise no_gradient(self.name)
        if _is_lazy(value):
            raise ValueError(
                f"{self.name}: an address cannot stand for a conjugate or negative view. "
                "Pass tensor.resolve_conj().resolve_neg()."
            )
        return self._view_of_memory(value)

    def marks(self, values: Sequence[Any]) -> Any:
        """No version counts `t.data = other`, nor the resizing of a storage."""
        readers = torch.Tensor.data_ptr, torch.Tensor.stride, _shape_and_dtype, _storage_bytes
        marks = [list(map(read, values)) for read in readers]
        return (
            marks,
            any(map(is_tracked, values)),
            any(map(torch.Tensor.is_neg, values)),
            values[0].is_complex() and any(map(torch.Tensor.is_conj, values)),
        )

    def refuse_recording(self) -> None:
        if recorder := torch_modes.recorder():
            raise RuntimeError(
                f"{self.name} is no operator of PyTorch's, so {recorder} would not see what it "
                "does. Call it outside, or use soldx.linalg on tensors, or torch.compile."
            )

    def exposed_view(self, value: Any) -> Any:
        self._written.append(value)
        return self.lasting_view(value)

    def will_write(self, values: Sequence[Any]) -> None:
        if not torch.is_inference_mode_enabled() and any(t.is_inference() for t in values):
            raise ValueError(f"{self.name}: an inference tensor is immutable outside its mode.")
        self._written += values

    def check(self) -> None:
        """The front end sees only the stand-ins, so it cannot tell if their originals overlap."""
        for tensor, _ in self._copied:
            own = self._memory_of(tensor)
            others = (self._memory_of(other) for other in self._written if other is not tensor)
            if overlap.overlaps_itself(own.form) or any(overlap.overlap(own, o) for o in others):
                raise ValueError(
                    f"{self.name}: a conjugate or negative view to write to is broadcast, "
                    "or overlaps another result in memory."
                )

    def finish(self) -> None:
        for tensor, resolved in self._copied:
            tensor.copy_(resolved)
        if self._written:  # so that autograd notices if it had saved one
            torch.autograd.graph.increment_version(self._written)

    def adopt(self, result: Any) -> Any:
        if min(result.strides, default=0) < 0:
            result = result.copy()
        if isinstance(result, np.ndarray):
            return torch.from_numpy(result if result.flags.writeable else result.copy())
        dtype, size = TORCH_DTYPES[result.dtype], result.itemsize
        tensor = torch.empty(0, dtype=dtype, device=result.data.device_id)
        if not result.size:
            return tensor.new_empty(result.shape)
        if not isinstance(getattr(result.data.mem, "_owner", None), torch.Tensor):
            result = result.copy()  # into PyTorch's memory
        storage = result.data.mem._owner.untyped_storage()
        offset = (result.data.ptr - storage.data_ptr()) // size
        return tensor.set_(storage, offset, result.shape, [s // size for s in result.strides])

    @contextlib.contextmanager
    def on_device(self, device: int, stream: Any) -> Iterator[None]:
        """Both libraries work on one stream, and all memory comes from PyTorch."""
        with contextlib.ExitStack() as stack:
            # Unlike CuPy, PyTorch makes no context on the device that it returns to.
            stack.enter_context(torch.cuda.device(device))
            stack.enter_context(cuda.using(device, stream))
            if stream is None:
                stack.enter_context(cuda.using(device, current_stream(device)))
            else:
                stack.enter_context(torch.cuda.stream(_as_torch_stream(device, stream)))
            stack.enter_context(cuda.cupy().cuda.using_allocator(_allocator(device)))
            yield

    def untraced(self, run: Callable[[], Any]) -> Any:
        # Importing Dynamo takes seconds, and until someone does, nothing is being compiled.
        return _without_dynamo(run) if "torch._dynamo" in sys.modules else run()


def _as_torch_stream(device: int, stream: Any) -> Any:
    if isinstance(stream, torch.cuda.Stream):
        return stream
    if handle := cuda.as_stream(stream).ptr:
        return torch.cuda.ExternalStream(handle, device)
    return torch.cuda.default_stream(device)
