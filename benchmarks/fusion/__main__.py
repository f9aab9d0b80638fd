"""python -m fusion: times each job, and says whether the targets are met."""

import argparse
import functools
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import soldx
from soldx._fuse import Fused
from soldx._fuse.plan.planning import TEAMS

from . import libraries
from .jobs import JOBS, Job

TARGET_MEAN, TARGET_EACH, TARGET_POSV = 3.0, 1.2, 1.1
POSV_ORDERS = (8, 32, 64, 128)
TOLERANCE = 2e-3  # relative to a problem's largest result, for all but one problem in 10,000
REPEATS, ENOUGH_SECONDS = 9, 1.0


class Machine:
    """The GPU; or the CPU on tiny batches, which checks the benchmark and measures nothing."""

    def __init__(self, on_gpu: bool) -> None:
        self.on_gpu, self.xp = on_gpu, __import__("cupy") if on_gpu else np

    def wait(self) -> None:
        if self.on_gpu:
            self.xp.cuda.Device().synchronize()

    def seconds(self, run: Callable[[], Any]) -> float:
        """The median from a call to its last kernel's end. `run` must be warm."""
        times: list[float] = []
        while len(times) < (REPEATS if self.on_gpu else 1) and sum(times) < ENOUGH_SECONDS:
            self.wait()
            start = time.perf_counter()
            run()
            self.wait()
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def allocates(self, run: Callable[[], Any]) -> bool:
        if not self.on_gpu:
            return False
        with self.xp.cuda.using_allocator((pool := self.xp.cuda.MemoryPool()).malloc):
            run()
        return bool(pool.total_bytes())

    def release(self) -> None:
        if self.on_gpu:
            self.xp.get_default_memory_pool().free_all_blocks()
            sys.modules["torch"].cuda.empty_cache()

    def agree(self, job: Job, ours: Any, theirs: Any) -> bool:
        xp = self.xp
        ours, theirs = (xp.from_dlpack(x).reshape(-1, x.shape[-1]) for x in (ours, theirs))
        errors = abs(ours - theirs).max(axis=1)
        if job.has_free_signs:
            errors = xp.minimum(errors, abs(ours + theirs).max(axis=1))
        return bool((errors <= TOLERANCE * abs(theirs).max(axis=1)).mean() >= 0.9999)


def first(result: Any) -> Any:
    return result[0] if isinstance(result, tuple) else result


def rivals(machine: Machine, job: Job, inputs: list[Any], ours: Any) -> Iterator[tuple[float, str]]:
    for library in (*libraries.pytorch(), *libraries.numpy_style(machine.xp)):
        if "as sums" in library.name and not job.has_tiny_products:
            continue
        try:
            given = [x if isinstance(x, float) else library.take(x) for x in inputs]
            theirs = (run := job.rival(library, *given))()
        except (RuntimeError, MemoryError, ValueError) as error:
            print(f"    {library.name} failed: {str(error).splitlines()[0][:100]}")
        else:
            if not machine.agree(job, ours, theirs):
                raise SystemExit(f"soldx and {library.name} disagree")
            yield machine.seconds(run), library.name
        run = theirs = None
        machine.release()


def other_teams(machine: Machine, job: Job, inputs: list[Any], result: Any) -> Iterator[str]:
    for team in TEAMS:
        fused = job.fused
        forced = Fused(fused.__wrapped__, fused._settings.shared, fused._settings.batch_dims, team)
        try:
            forced(*inputs, out=result)
        except LookupError:
            continue
        yield f"{team}: {1e3 * machine.seconds(functools.partial(forced, *inputs, out=result)):.3f}"


def compare(machine: Machine, name: str, case: tuple[Any, ...], every_team: bool) -> float:
    job, (batch, *size) = JOBS[name], case
    if not machine.on_gpu:
        batch = (3, 14) if isinstance(batch, tuple) else 64
    made = job.example["make_inputs"](np.random.default_rng(0), batch, *size)
    inputs = [x if isinstance(x, float) else machine.xp.asarray(x) for x in made]
    result = job.fused(*inputs)
    if machine.allocates(lambda: job.fused(*inputs, out=result)):
        raise SystemExit(f"{name} takes device memory beyond its inputs and results")
    ours = machine.seconds(lambda: job.fused(*inputs))
    theirs, rival = min(rivals(machine, job, inputs, first(result)))
    print(
        f"{name} {case}: {1e3 * ours:.3f} ms; {rival}: {1e3 * theirs:.3f} ms; {theirs / ours:.2f}x"
    )
    if every_team:
        print("    ms by team size:", ", ".join(other_teams(machine, job, inputs, result)))
    return theirs / ours


def posv_ratio(machine: Machine, n: int, dtype: str) -> float:
    """The time of a fused function that is one posv, over that of the descriptor's own call."""
    posv = soldx.Size(n) + soldx.Precision(dtype) + soldx.Function("posv")
    xp, batch = machine.xp, (1 << 27) // (n * n) if machine.on_gpu else 8
    a = xp.tile((xp.eye(n) * n + 1).astype(posv.dtype), (batch, 1, 1))
    b, times = xp.ones((batch, n), posv.dtype), []
    for function in soldx.fuse(lambda a, b: posv(a, b)), posv:
        times.append(machine.seconds(functools.partial(function, a, b, out=function(a, b))))
    print(f"posv {dtype} {n}: fused {1e3 * times[0]:.3f} ms, descriptor {1e3 * times[1]:.3f} ms")
    return times[0] / times[1]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m fusion", description=__doc__)
    names = [*JOBS, "posv"]
    parser.add_argument("--jobs", nargs="+", choices=names, default=names)
    parser.add_argument("--every-team", action="store_true", help="time the plans not chosen too")
    parser.add_argument(
        "--check", action="store_true", help="on the CPU, check the rivals' answers"
    )
    options = parser.parse_args()
    machine, missed = Machine(on_gpu=not options.check), []
    ratios = {
        name: statistics.geometric_mean(
            compare(machine, name, case, options.every_team) for case in JOBS[name].cases
        )
        for name in options.jobs
        if name in JOBS
    }
    missed += [f"{name} is {ratio:.2f}x" for name, ratio in ratios.items() if ratio < TARGET_EACH]
    if ratios:
        mean = statistics.geometric_mean(ratios.values())
        print(*(f"{name} {ratio:.2f}x;" for name, ratio in ratios.items()), f"mean {mean:.2f}x")
        missed += [f"the mean is {mean:.2f}x"] * (mean < TARGET_MEAN)
    for n in POSV_ORDERS * ("posv" in options.jobs):
        for dtype in "f32", "f64":
            if (ratio := posv_ratio(machine, n, dtype)) > TARGET_POSV:
                missed.append(f"fused posv {dtype} {n} takes {ratio:.2f} times as long")
    if options.check:
        print("The answers agree. These times say nothing about a GPU.")
        return 0
    print("\n".join(f"Missed: {line}" for line in missed) or "Every target is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
