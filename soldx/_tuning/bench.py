"""Where plans are timed. All that the tuner asks of a GPU is here."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _backends
from .._architectures import ARCHITECTURES, DEFAULT_SM, Architecture
from .._arrays.forms import HOST
from .._backends import cuda
from .._call.ahead import built
from .._call.runner import program_of, target_of
from .._plan.estimate import LARGE_BATCH_BYTES, LARGE_BATCH_PER_SM, PROCESSORS
from .._plan.launches import Launches, Target
from .._spec import Spec

MEMORY_SHARE = 0.4  # of what is free, for the operands. The inputs are held twice
# The limit, about 40 ms, ends the wait if a run itself waits for the GPU, or fails.
_GATE = r"""
extern "C" __global__ void gate(const volatile int* is_open) {
  for (const long long start = clock64(); !*is_open && clock64() - start < 70000000;) {}
}"""


def batch_for(spec: Spec, processors: int, free_bytes: int) -> int:
    """Enough problems to fill a GPU and outgrow its cache, if they fit in its memory."""
    read = sum(a.elements * a.dtype.itemsize for a in spec.arguments if a.is_read)
    every = sum(a.elements * a.dtype.itemsize for a in spec.arguments)
    batch = LARGE_BATCH_PER_SM * processors
    # Some routines write far more than they read.
    while batch * read < LARGE_BATCH_BYTES and batch * every < 4 * LARGE_BATCH_BYTES:
        batch *= 2
    return max(1, min(batch, int(MEMORY_SHARE * free_bytes) // every))


class Bench:
    """By itself it can only build, for a GPU that need not be present."""

    arrays: Any = np  # or CuPy
    device = HOST
    runs = runs_for_few = 2  # of each plan; the first does not count

    def __init__(self, architecture: Architecture) -> None:
        """The architecture's `gpu` is empty unless the times are a GPU's."""
        self.target = Target("cuda", architecture, PROCESSORS)

    def batch(self, spec: Spec) -> int:
        """How many problems to time at once."""
        return batch_for(spec, PROCESSORS, 64 * LARGE_BATCH_BYTES)

    def build(self, launches: Launches) -> int:
        """Compiles, from any thread. Returns the bytes of local memory that a thread needs."""
        return built(launches, self.target.architecture).stack

    def stream(self) -> int:
        return 0

    def milliseconds(self, run: Callable[[], object]) -> float:
        start = time.perf_counter()
        run()
        return 1e3 * (time.perf_counter() - start)


class Gpu(Bench):
    """The current one."""

    runs, runs_for_few = 7, 35  # a small batch's times differ by fractions of a microsecond

    def __init__(self) -> None:
        self.arrays, self.device = cuda.cupy(), cuda.current_device()
        self.target = target_of("cuda", self.device)
        self._start, self._stop = self.arrays.cuda.Event(), self.arrays.cuda.Event()
        self._gate = self.arrays.RawKernel(_GATE, "gate")
        self._is_queued = np.frombuffer(self.arrays.cuda.alloc_pinned_memory(4), np.int32, 1)

    def batch(self, spec: Spec) -> int:
        device, pool = self.arrays.cuda.Device(), self.arrays.get_default_memory_pool()
        return batch_for(spec, self.target.processors, device.mem_info[0] + pool.free_bytes())

    def stream(self) -> int:
        return cuda.current_stream()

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


class Emulator(Bench):
    """Runs and checks a GPU's plans on the CPU. Its times say nothing of a GPU."""

    def __init__(self, architecture: Architecture) -> None:
        self.target = target_of("emulate", HOST)._replace(architecture=architecture)

    def batch(self, spec: Spec) -> int:
        return 11

    def build(self, launches: Launches) -> int:
        for launch in launches:
            program_of(launch.kernel, HOST)
        return 0


def bench_for(backend: str | None, emulated: Architecture = ARCHITECTURES[DEFAULT_SM]) -> Bench:
    """The GPU, unless the emulator is asked for by name."""
    name = _backends.requested(backend) or "cuda"
    if name == "cpu":
        raise ValueError(
            "the cpu backend has no plans to choose from. "
            "Tune with backend='cuda', or try it out with backend='emulate'."
        )
    return Gpu() if name == "cuda" else Emulator(emulated)
