"""Time `sizes=` on a GPU, against one batch for each size plus a memset of the padded results.

Both sides are the launches of the public call with `check=False`, timed with CUDA events. Other
processes plan and compile them, since there are some 200 kernels for each dtype.
"""

import argparse
import functools
import multiprocessing
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

import numpy as np

from soldx import linalg
from soldx._arrays.forms import HOST, describe
from soldx._backends import cuda
from soldx._call.ahead import built
from soldx._call.operation import RESTORERS
from soldx._call.preview import prepared_like
from soldx._call.runner import Runner, target_of
from soldx._linalg.sizes.padded import PaddedCall
from soldx._plan.launches import Launches, Target
from soldx._system.compile_pool import usable_cores

GOAL = 1.6
FUNCTIONS = {"eigh": ("a",), "solve": ("a", "b"), "cholesky": ("a",)}
_STALL = """extern "C" __global__ void stall() {
  for (const long long start = clock64(); clock64() - start < 4000000;) {}
}"""

Planned = tuple[Launches, list[tuple[tuple[int, ...], Any]]]  # with the results' shapes and dtypes


def planned(name: str, dtype: str, count: int, n: int, is_padded: bool, target: Target) -> Planned:
    operands = dict.fromkeys(FUNCTIONS[name], ...)
    options = {"check": False, "check_finite": False}
    call = RESTORERS[getattr(linalg, name).__name__](operands | options)[0]
    examples = [np.empty((count, n, cols), dtype) for cols in (n, 1)[: len(operands)]]
    sizes = [np.empty(count, np.int32)] * 2 * is_padded
    prepared = prepared_like(PaddedCall(call) if is_padded else call, examples + sizes)
    return prepared.launches(target), [(form.shape, form.dtype) for form in prepared.new_forms]


class Bound:
    """Planned launches, with their arrays."""

    def __init__(self, plan: Planned, inputs: Sequence[Any], xp: Any, device: int) -> None:
        self._runner = Runner(plan[0], device)
        self.results = [xp.empty(*form) for form in plan[1]]
        self._arrays = [*inputs, *self.results, xp.empty(self._runner.scratch_bytes + 1, np.uint8)]
        self._addresses = [describe(array).address for array in self._arrays]

    def __call__(self) -> None:
        self._runner(self._addresses)


def milliseconds(steps: Sequence[Callable[[], object]], xp: Any) -> float:
    """The median of five runs. The GPU is held up until every step is in its queue."""
    if xp is np:
        start = time.perf_counter()
        for step in steps:
            step()
        return 1e3 * (time.perf_counter() - start)
    stall, times = xp.RawKernel(_STALL, "stall"), []
    for _ in range(6):
        before, after = xp.cuda.Event(), xp.cuda.Event()
        stall((1,), (1,), ())
        before.record()
        for step in steps:
            step()
        after.record()
        after.synchronize()
        times.append(xp.cuda.get_elapsed_time(before, after))
    return float(statistics.median(times[1:]))


def clear(array: Any) -> None:
    if isinstance(array, np.ndarray):
        array.fill(0)
    else:
        array.data.memset_async(0, array.nbytes)


def compared(
    plans: dict[int, Planned], operands: Sequence[Any], sizes: Any, xp: Any, device: int
) -> tuple[float, float]:
    """The two times. `plans` are by size, with the padded call's under 0."""
    ours = Bound(plans[0], [*operands, *[xp.asarray(sizes)] * 2], xp, device)
    members = {n: xp.asarray(np.flatnonzero(sizes == n)) for n in plans if n}
    each = {
        n: Bound(plans[n], [x[:, :n, :n][at].copy() for x in operands], xp, device)
        for n, at in members.items()
    }
    apart = milliseconds([*each.values(), *(functools.partial(clear, x) for x in ours.results)], xp)
    together = milliseconds([ours], xp)
    for n, at in members.items():
        wanted = each[n].results[0][:64]
        found = ours.results[0][at[:64]][(slice(None), *map(slice, wanted.shape[1:]))]
        if not abs(found - wanted).max() <= 1e-4 * abs(wanted).max():
            raise SystemExit(f"the results differ at size {n}")
    return together, apart


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", default="float32", choices=["float32", "float64"])
    parser.add_argument("--functions", nargs="+", default=list(FUNCTIONS), choices=list(FUNCTIONS))
    parser.add_argument("--count", type=int, default=100_000)
    parser.add_argument("--bound", type=int, default=64)
    parser.add_argument("--emulate", action="store_true", help="try it out with no GPU")
    given = parser.parse_args()
    xp, device = (np, HOST) if given.emulate else (cuda.cupy(), 0)
    target = target_of("emulate" if given.emulate else "cuda", device)
    count, bound, rng = given.count, given.bound, np.random.default_rng(0)
    mixes = {
        f"uniform in 4 to {bound}": rng.integers(4, bound + 1, count, np.int32),
        f"90% of 8, 10% of {bound}": np.where(rng.random(count) < 0.9, 8, bound).astype(np.int32),
    }
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
        futures: dict[tuple[str, str], dict[int, Future[Planned]]] = {}
        for name in given.functions:
            plan = functools.partial(pool.submit, planned, name, given.dtype)
            padded = plan(count, bound, True, target)
            for mix, sizes in mixes.items():
                counts = reversed(list(enumerate(np.bincount(sizes).tolist())))
                futures[name, mix] = {n: plan(k, n, False, target) for n, k in counts if k}
                futures[name, mix][0] = padded
        plans = {key: {n: x.result() for n, x in each.items()} for key, each in futures.items()}
        launches = {
            x.kernel: x for each in plans.values() for plan in each.values() for x in plan[0]
        }
        builds = [pool.submit(built, [x], target.architecture) for x in launches.values()]
        a, b = (xp.random.standard_normal((count, bound, cols)) for cols in (bound, 1))
        a, b = a.astype(given.dtype), b.astype(given.dtype)
        a = a + a.swapaxes(1, 2) + xp.eye(bound, dtype=a.dtype) * (5 * bound**0.5)  # definite
        for build in builds:
            build.result()

    print(f"{count} problems in {given.dtype}; the goal is a ratio of at most {GOAL}")
    for (name, mix), each in plans.items():
        together, apart = compared(each, (a, b)[: len(FUNCTIONS[name])], mixes[mix], xp, device)
        kernels = len({launch.kernel for launch in each[0][0]})
        print(
            f"{name:<9} {mix:<20} sizes= {together:8.3f} ms in {kernels} kernels, "
            f"by size {apart:8.3f} ms, ratio {together / apart:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
