"""Loads and launches kernels through CuPy, which is imported only when a GPU is wanted."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _architectures
from .._errors import BackendError, DescriptorError
from .._system import extras, forks
from . import nvrtc
from .parameters import Parameter

# CUfunction_attribute
_MAX_DYNAMIC_SHARED, _CLUSTER_WIDTH, _CLUSTER_HEIGHT, _CLUSTER_DEPTH = 8, 11, 12, 13
_NON_PORTABLE_CLUSTER = 14
_INVALID_CLUSTER_SIZE = 912  # CUresult

COOPERATIVE = -1  # in place of a cluster's size: all the blocks of a launch are resident at once

_forked_after_use = False
_contexts: dict[int, int] = {}  # of the devices that were used


@functools.cache
@forks.postponed()  # for the import
def _obstacle() -> str | None:
    try:  # far quicker than importing CuPy to find that there is no driver
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no GPU was found, as no NVIDIA driver is installed. Install one, and CuPy with it"
    try:
        import cupy
    except Exception as error:  # beside another CUDA's packages it fails in several ways
        return f"CuPy could not be imported ({extras.conflict() or error})"
    try:
        return None if cupy.cuda.runtime.getDeviceCount() else "no GPU is visible"
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"no GPU is usable ({error})"


def is_available() -> bool:
    return _obstacle() is None


@functools.cache
def cupy() -> Any:
    """The module, once it is known to have a GPU."""
    if _forked_after_use:
        raise BackendError(
            "CUDA cannot be used in a process that was forked after its parent used it. "
            "Start processes with multiprocessing's 'spawn' or 'forkserver' method, "
            "or use backend='cpu' on host arrays."
        )
    if obstacle := _obstacle():
        raise BackendError(
            f"the cuda backend is not available: {obstacle}. {extras.advice()} "
            "Without a GPU, use backend='cpu'."
        )
    return sys.modules["cupy"]


def _after_fork() -> None:
    global _forked_after_use
    # Even asking whether there is a GPU starts the driver.
    _forked_after_use = _obstacle.cache_info().currsize > 0 and is_available()
    cupy.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def current_device() -> int:
    return int(cupy().cuda.runtime.getDevice())


def is_current(device: int) -> bool:
    """Whether this thread can launch there as it is. If not, `using` makes it so."""
    context: int = cupy().cuda.driver.ctxGetCurrent()
    return context == _contexts.get(device)


@functools.cache
def architecture(device: int) -> _architectures.Architecture:
    handle = cupy().cuda.Device(device)
    shared_bytes = handle.attributes["MaxSharedMemoryPerBlockOptin"]
    name = cupy().cuda.runtime.getDeviceProperties(device)["name"].decode()
    return _architectures.of_device(10 * int(handle.compute_capability), shared_bytes, name)


def as_stream(stream: Any) -> Any:
    """A CuPy stream for a CuPy stream, a raw handle, or an object with `__cuda_stream__`."""
    streams = cupy().cuda
    if isinstance(stream, streams.Stream | streams.ExternalStream):
        return stream
    if not hasattr(stream, "__cuda_stream__"):
        stream = getattr(stream, "cuda_stream", stream)  # PyTorch's, before it had the protocol
    if isinstance(stream, int) and not isinstance(stream, bool):
        stream = _Handle(stream)
    if not hasattr(stream, "__cuda_stream__"):
        raise TypeError(f"stream must be a CUDA stream or its handle, not {type(stream).__name__}")
    return streams.Stream.from_external(stream)


@functools.lru_cache(maxsize=256)
def stream_at(device: int, handle: int) -> Any:
    """A CuPy stream for another library's, which stays that library's."""
    with using(device, None):
        return as_stream(handle) if handle else cupy().cuda.Stream.null


def current_stream() -> int:
    """The handle of CuPy's."""
    handle: int = cupy().cuda.get_current_stream().ptr
    return handle


def is_capturing(stream: int) -> bool:
    """Whether work on the stream with that handle goes into a CUDA graph."""
    return bool(stream and cupy().cuda.runtime.streamIsCapturing(stream))


@contextlib.contextmanager
def scratch(size: int) -> Iterator[int]:
    """The address of `size` bytes, for the launches made on the current stream in the block."""
    library = cupy().cuda
    if not is_capturing(stream := current_stream()):
        # A pool reuses freed memory only on the same stream, so it may go before the kernel ends.
        memory = library.alloc(size)
        yield memory.ptr
        return
    # A graph outlives the call and runs on any stream, so it gets nodes that allocate and free.
    address = library.runtime.mallocAsync(size, stream)
    try:
        yield address
    finally:
        library.runtime.freeAsync(address, stream)


class _Handle:
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._handle


@contextlib.contextmanager
def using(device: int, stream: Any) -> Iterator[None]:
    """Makes allocations, copies and launches go to that device, and to `stream` if it is given."""
    with contextlib.nullcontext() if is_current(device) else _on_device(device):
        if stream is None:
            yield
            return
        # Leaving a stream's own `with` forgets any stream that was chosen by `use`.
        previous = cupy().cuda.get_current_stream()
        as_stream(stream).use()
        try:
            yield
        finally:
            previous.use()


@contextlib.contextmanager
def _on_device(device: int) -> Iterator[None]:
    """Setting a device makes a context there, so the way back is through the old context."""
    runtime, driver = cupy().cuda.runtime, cupy().cuda.driver
    previous, context = runtime.getDevice(), driver.ctxGetCurrent()
    runtime.setDevice(device)
    _contexts[device] = driver.ctxGetCurrent()
    try:
        yield
    finally:
        if context or previous != device:  # else a new thread has just met its own device
            driver.ctxSetCurrent(context)
        if runtime.getDevice() != previous:
            runtime.setDevice(previous)


def load(source: str, name: str, blocks: int = 0, flags: Sequence[str] = ()) -> "Program":
    """For the current device. `blocks` is the size of its clusters, or 0 for an ordinary launch."""
    device = current_device()
    target = nvrtc.target_to_run_on(architecture(device).target)
    binary = nvrtc.compile_kernel(source, name, target, flags)
    return _loaded(device, binary.code, binary.symbol, blocks, nvrtc.parameters(binary))


@functools.cache
def _loaded(
    device: int, code: bytes, symbol: str, blocks: int, parameters: tuple[Parameter, ...]
) -> "Program":
    """A kernel is never unloaded, since a CUDA graph may have captured it."""
    return Program(code, symbol, blocks, parameters)


class Program:
    """A kernel on one device, which must be the current one when it is launched."""

    def __init__(
        self, code: bytes, symbol: str, blocks: int, parameters: tuple[Parameter, ...]
    ) -> None:
        self.parameters, self._blocks = parameters, blocks
        self._module = cupy().cuda.Module()
        self._module.load(code)
        self._function = self._module.get_function(symbol)
        self._handle, self._launch = self._function.ptr, cupy().cuda.driver.launchKernel
        self._shared_limit = 0
        if blocks > _architectures.PORTABLE_CLUSTER_BLOCKS:
            self._set(_NON_PORTABLE_CLUSTER, 1)
        if blocks > 0 and not cupy().cuda.driver.funcGetAttribute(
            _CLUSTER_WIDTH, self._function.ptr
        ):
            for attribute, extent in (
                (_CLUSTER_WIDTH, blocks),
                (_CLUSTER_HEIGHT, 1),
                (_CLUSTER_DEPTH, 1),
            ):
                self._set(attribute, extent)

    def _set(self, attribute: int, value: int) -> None:
        try:
            cupy().cuda.driver.funcSetAttribute(self._function.ptr, attribute, value)
        except RuntimeError as error:
            self._explain(error)
            raise

    def _explain(self, error: RuntimeError) -> None:
        """Only the device knows its largest cluster, which varies even within an architecture."""
        if getattr(error, "status", None) == _INVALID_CLUSTER_SIZE and self._blocks:
            raise DescriptorError(
                f"{architecture(current_device()).gpu} cannot run this kernel in clusters of "
                f"{self._blocks} blocks. Use fewer: {_architectures.PORTABLE_CLUSTER_BLOCKS} is "
                "the most that all GPUs with clusters allow."
            ) from error

    def launch(
        self,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        shared_bytes: int,
        arguments: int,
        stream: int = 0,
    ) -> None:
        if shared_bytes > self._shared_limit:
            self._set(_MAX_DYNAMIC_SHARED, shared_bytes)
            self._shared_limit = shared_bytes
        try:
            if self._blocks == COOPERATIVE:
                together = cupy().cuda.driver.launchCooperativeKernel
                together(self._handle, *grid, *block, shared_bytes, stream, arguments)
            else:
                self._launch(self._handle, *grid, *block, shared_bytes, stream, arguments, 0)
        except RuntimeError as error:
            self._explain(error)
            raise
