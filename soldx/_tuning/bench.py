"""Where plans are timed. All that the tuner asks of a GPU is here."""

import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from .. import _backends
from .._architectures import Architecture
from .._arrays.layout import Layout
from .._backends import cpu, cuda, nvrtc
from .._codegen.batched import Access, batched_source, kernel_name
from .._plan.estimate import LARGE_BATCH_BYTES, LARGE_BATCH_PER_SM
from .._plan.model import Plan, PlanRequest
from .._spec import Spec

MEMORY_SHARE = 0.4  # of what is free, for the operands. The inputs are held twice
# The limit, about 40 ms, ends the wait if a run itself waits for the GPU, or fails.
_GATE = r"""
extern "C" __global__ void gate(const volatile int* is_open) {
  for (const long long start = clock64(); !*is_open && clock64() - start < 70000000;) {}
}"""


class Bench(Protocol):
    backend: str
    architecture: Architecture  # its `gpu` is empty unless the times are a GPU's
    arrays: Any  # NumPy or CuPy
    runs: int  # of each plan; the first does not count

    def batch(self, spec: Spec) -> int:
        """How many problems to time at once."""

    def build(self, request: PlanRequest, plan: Plan) -> int:
        """Compiles, from any thread. Returns the bytes of local memory that each thread needs."""

    def restore(self, array: Any, pristine: Any) -> None: ...

    def fetch(self, array: Any) -> Any: ...

    def milliseconds(self, run: Callable[[], object]) -> float: ...


def _source(request: PlanRequest, plan: Plan) -> str:
    """As a call in place on packed arrays will ask for it."""
    accesses = tuple(
        Access(Layout(request.lies_by_rows(a) and min(a.rows, a.cols) > 1))
        for a in request.spec.arguments
    )
    return batched_source(request.spec, plan, accesses)


def build_for_gpu(request: PlanRequest, plan: Plan) -> int:
    """Bench.build for the request's architecture. It needs no GPU."""
    name, target = kernel_name(request.spec), request.architecture.target
    return nvrtc.resources(nvrtc.compile_kernel(_source(request, plan), name, target)).stack


def batch_for(spec: Spec, processors: int, free_bytes: int) -> int:
    """Enough problems to fill a GPU and outgrow its cache, if they fit in its memory."""
    read = sum(a.elements * a.dtype.itemsize for a in spec.arguments if a.is_read)
    every = sum(a.elements * a.dtype.itemsize for a in spec.arguments)
    batch = LARGE_BATCH_PER_SM * processors
    # Some routines write far more than they read.
    while batch * read < LARGE_BATCH_BYTES and batch * every < 4 * LARGE_BATCH_BYTES:
        batch *= 2
    return max(1, min(batch, int(MEMORY_SHARE * free_bytes) // every))


class Gpu:
    """The current one."""

    backend, runs = "cuda", 7

    def __init__(self) -> None:
        self.arrays, self.architecture = cuda.cupy(), cuda.architecture(cuda.current_device())
        self._start, self._stop = self.arrays.cuda.Event(), self.arrays.cuda.Event()
        self._gate = self.arrays.RawKernel(_GATE, "gate")
        self._is_queued = np.frombuffer(self.arrays.cuda.alloc_pinned_memory(4), np.int32, 1)

    def batch(self, spec: Spec) -> int:
        device, pool = self.arrays.cuda.Device(), self.arrays.get_default_memory_pool()
        free = device.mem_info[0] + pool.free_bytes()
        return batch_for(spec, device.attributes["MultiProcessorCount"], free)

    def build(self, request: PlanRequest, plan: Plan) -> int:
        return build_for_gpu(request, plan)

    def restore(self, array: Any, pristine: Any) -> None:
        if pristine.nbytes:
            array.data.copy_from_device_async(pristine.data, pristine.nbytes)

    def fetch(self, array: Any) -> Any:
        return array.get()

    def milliseconds(self, run: Callable[[], object]) -> float:
        """The stream waits until the run is queued, since threads that compile delay this one."""
        self._is_queued[0] = 0
        self._gate((1,), (1,), (np.uint64(self._is_queued.ctypes.data),))
        self._start.record()
        run()
        self._stop.record()
        self._is_queued[0] = 1
        self._stop.synchronize()
        return float(self.arrays.cuda.get_elapsed_time(self._start, self._stop))


class Emulator:
    """Runs and checks a GPU's plans on the CPU. Its times say nothing of a GPU."""

    backend, runs = "emulate", 2

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        self.arrays: Any = np

    def batch(self, spec: Spec) -> int:
        return 11

    def build(self, request: PlanRequest, plan: Plan) -> int:
        cpu.Program(_source(request, plan), kernel_name(request.spec))
        return 0

    def restore(self, array: Any, pristine: Any) -> None:
        array[...] = pristine

    def fetch(self, array: Any) -> Any:
        return array.copy()

    def milliseconds(self, run: Callable[[], object]) -> float:
        start = time.perf_counter()
        run()
        return 1e3 * (time.perf_counter() - start)


def bench_for(backend: str | None, spec: Spec) -> Bench:
    """The GPU, unless the emulator is asked for by name."""
    name = _backends.requested(backend) or "cuda"
    if name == "cpu":
        raise ValueError(
            "the cpu backend has no plans to choose from. "
            "Tune with backend='cuda', or try it out with backend='emulate'."
        )
    return Gpu() if name == "cuda" else Emulator(spec.architecture)
