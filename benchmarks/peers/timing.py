"""Check a peer's results, time it with CUDA events, and measure the GPU's ceilings."""

import functools
import statistics
from collections.abc import Callable
from importlib import metadata
from typing import Any

import cupy as cp
import numpy as np

from .problems import Arrays, Case, Peer, make_inputs, residual

DATA_BYTES = 256 << 20  # a full batch reads at least this much: five times an H100's L2
SLOW_MS = 20.0  # past this, a batch grows only while that still lowers the time per matrix
LIMIT_MS = 150.0  # past this, it doesn't grow (past five times this, if under 500 matrices)
MAX_FLAGGED = 1e-5  # millions of Gaussian matrices include a few singular ones


_STALL = r"""
extern "C" __global__ void stall() {
  for (const long long start = clock64(); clock64() - start < 1000000;) {}
}"""


class WrongResultError(Exception):
    pass


def elapsed_ms(work: Callable[[], object]) -> float:
    start, stop = cp.cuda.Event(), cp.cuda.Event()
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return float(cp.cuda.get_elapsed_time(start, stop))


def batch_sizes(case: Case) -> list[int]:
    """Growing batches to try. All but the smallest are the SM count times a power of two."""
    sms = cp.cuda.Device().attributes["MultiProcessorCount"]
    read = sum(op.count * op.itemsize for op in case.operands if op.read)
    sizes = [8 * sms]
    while sizes[0] * read < DATA_BYTES:
        sizes[0] *= 2
    while sizes[0] >= 4 * sms:
        sizes.insert(0, sizes[0] // 4)
    return [8, 32, *sizes]


@functools.cache
def _stall() -> cp.RawKernel:
    """Holds the stream for half a millisecond, so that a launch is queued before its turn comes."""
    return cp.RawKernel(_STALL, "stall")


@functools.lru_cache(maxsize=1)
def _inputs(case: Case, batch: int) -> Arrays:
    if cp.get_default_memory_pool().total_bytes() > 16 << 30:
        cp.get_default_memory_pool().free_all_blocks()
    return make_inputs(case, batch, cp)


class _Trial:
    """One peer bound to one batch."""

    def __init__(self, case: Case, peer: Peer, batch: int) -> None:
        self.case, self.batch = case, batch
        drawn = _inputs(case, batch if case.problems else batch_sizes(case)[-1])
        self.inputs = {name: a[:batch] for name, a in drawn.items()}
        self.arrays = {o.name: cp.empty((batch, o.cols, o.rows), o.dtype) for o in case.operands}
        self.results: Arrays = {}
        self.stored = {
            name: a.swapaxes(1, 2).copy(order="C").reshape(a.shape) if peer.in_c_order else a
            for name, a in self.inputs.items()
        }
        self._restore()
        self.launch = peer.bind(self.arrays)

    def _restore(self) -> None:
        for name, a in self.arrays.items():
            if name in self.inputs:
                cp.copyto(a, self.stored[name])
            else:
                a.data.memset_async(0xFF, a.nbytes)  # NaN, or -1

    def run(self) -> float:
        self.results.clear()
        self._restore()
        if self.case.problems:  # else the kernel is far longer than the host's part
            _stall()((1,), (1,), ())
        return elapsed_ms(lambda: self.results.update(self.launch() or {}))

    def check(self) -> dict[str, Any]:
        """Check the last run: info and finiteness everywhere, residuals on a spread sample."""
        found = {op.name: self.arrays[op.name] for op in self.case.operands if op.written}
        outputs = {k: cp.asarray(a) for k, a in (found | self.results).items() if a is not None}
        flags = cp.zeros(self.batch, bool)
        for name, a in outputs.items():
            bad = a != 0 if name == "info" else ~cp.isfinite(a)
            if bad.any():
                flags |= bad.any(axis=(1, 2))
        if (flagged := int(flags.sum())) > MAX_FLAGGED * self.batch:
            raise WrongResultError(f"{flagged} of {self.batch} have info != 0 or aren't finite")
        count = min(self.batch, max(4, 1024 // self.case.n))
        sample = cp.asarray(np.linspace(0, self.batch - 1, count).astype(np.int64))
        x, y = ({k: a[sample].get() for k, a in d.items()} for d in (self.inputs, outputs))
        if not (error := residual(self.case, x, y)) <= self.case.tolerance:
            raise WrongResultError(f"residual {error:.1e} at batch {self.batch}")
        return {"residual": f"{error:.1e}", "flagged": flagged}


def measure(case: Case, peer: Peer) -> dict[str, Any]:
    """Median ns per matrix on the largest affordable batch that gives a right result, or on the
    batch that the case states. A peer that needs whole blocks gets that batch rounded up."""
    if case.problems:
        sizes = [-(-case.problems // peer.multiple) * peer.multiple]
    else:
        sizes = [size for size in batch_sizes(case) if size % peer.multiple == 0]
        sizes = sizes if peer.ramps else sizes[-1:]
    if not sizes:
        raise ValueError(f"no batch is a multiple of {peer.multiple}")
    trials: list[_Trial] = []
    note, previous = "", float("inf")
    for batch in sizes:
        try:
            trial = _Trial(case, peer, batch)
            if not trials:
                trial.run()  # loads modules and makes handles
            ms = trial.run()
        except (RuntimeError, MemoryError) as error:
            if not trials:
                raise
            note = f"batch {batch}: {error}"
            break
        trials = [*trials[-1:], trial]
        saturated = ms > SLOW_MS and ms / batch > 0.9 * previous
        if saturated or ms > LIMIT_MS * (5 if batch < 500 else 1):
            break
        previous = ms / batch
    try:
        (trial := trials[-1]).check()
    except WrongResultError as error:
        note = str(error)
        (trial := trials[0]).check()
    times = [trial.run()]
    times += [trial.run() for _ in range(14 if times[0] < 3 else 4 if times[0] < SLOW_MS else 2)]
    median = statistics.median(times)
    return trial.check() | {
        "ns": f"{median * 1e6 / (case.problems or trial.batch):.5g}",
        "spread": f"{(max(times) - min(times)) / median:.3f}",
        "batch": trial.batch,
        "note": note,
    }


_FMA = r"""
extern "C" __global__ void fma_chains(double* x) {
  double* own = x + blockIdx.x * blockDim.x + threadIdx.x;
  double a = *own, r[8];
  for (int j = 0; j < 8; j++) r[j] = a + j;
  for (int i = 0; i < 4096; i++)
    for (int j = 0; j < 8; j++) r[j] = fma(r[j], a, 0.25);
  *own = (r[0] + r[1] + r[2] + r[3] + r[4] + r[5] + r[6] + r[7]) * 1e-9 + a;
}"""


def ceilings() -> dict[str, float]:
    """Copy bandwidth (read plus written), GEMM rates (no TF32), and f64 without tensor cores."""

    def per_ns(amount: float, work: Callable[[], object]) -> float:
        return round(amount / statistics.median([elapsed_ms(work) for _ in range(9)][2:]) / 1e6, 1)

    source = cp.random.random(1 << 28)
    target = cp.empty_like(source)
    found = {"copy_GB_s": per_ns(2 * source.nbytes, lambda: cp.copyto(target, source))}
    for precision, dtype in ("f32", np.float32), ("f64", np.float64):
        a, b, c = cp.random.standard_normal((3, 8192, 8192), dtype=dtype)
        gemm = functools.partial(cp.matmul, a, b, out=c)
        found[f"gemm_{precision}_GFLOP_s"] = per_ns(2 * 8192**3, gemm)
    chains, x = cp.RawKernel(_FMA, "fma_chains"), source[: 1 << 22] / 2
    fma = functools.partial(chains, (len(x) // 256,), (256,), (x,))
    return found | {"fma_f64_GFLOP_s": per_ns(2 * 8 * 4096 * len(x), fma)}


def environment() -> dict[str, Any]:
    wanted = ("cupy", "torch", "numpy", "cuda-bindings", "nvidia-libmathdx", "nvidia-nvjitlink")
    wanted_cuda = ("nvidia-cublas", "nvidia-cusolver", "nvidia-cusparse", "nvidia-cuda-nvrtc")
    packages = {d.name: d.version for d in metadata.distributions()}
    return {
        "gpu": cp.cuda.runtime.getDeviceProperties(cp.cuda.Device().id)["name"].decode(),
        "driver_api": cp.cuda.runtime.driverGetVersion(),
        "packages": {k: v for k, v in packages.items() if str(k).startswith(wanted + wanted_cuda)},
        "ceilings": ceilings(),
    }
