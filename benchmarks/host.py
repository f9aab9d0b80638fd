"""Time soldx on the host: its import, batches on the CPU beside numpy.linalg, and, if there is a
GPU, what a warm call costs the host beside torch.linalg. Exits with 1 if a target is missed."""

import argparse
import functools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

# An idle BLAS thread spins, which would count against whichever call came next.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np

import soldx
from soldx import linalg

IMPORT_TARGET = 0.5  # seconds
BATCH, ORDER = 100_000, 8
CALLS = 200  # few enough that the launch queue never fills
_IMPORT = "from time import {0} as now; start = now(); import soldx; print(now() - start)"

Clock = Callable[[], float]
Finding = tuple[str, bool]  # a line to print, and whether it meets the target


def seconds(work: Callable[[], object], clock: Clock, rounds: int = 5) -> float:
    times = []
    for _ in range(rounds):
        start = clock()
        work()
        times.append(clock() - start)
    return statistics.median(times)


def importing(clock: Clock) -> Iterator[Finding]:
    command = [sys.executable, "-c", _IMPORT.format(clock.__name__)]
    found = statistics.median(float(subprocess.check_output(command)) for _ in range(5))
    yield f"import soldx: {found:.2f} s", found < IMPORT_TARGET


def _inputs(name: str, dtype: str, batch: tuple[int, ...]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    a = rng.standard_normal((*batch, ORDER, ORDER))
    if name in ("cholesky", "eigh"):
        a = a @ a.swapaxes(-1, -2) + np.eye(ORDER)
    b = rng.standard_normal((*batch, ORDER, 1))
    return [x.astype(dtype) for x in ([a, b] if name == "solve" else [a])]


def _require_right(name: str, inputs: list[np.ndarray], result: Any) -> None:
    """By the backward error of every problem."""
    a, norm = inputs[0], functools.partial(np.linalg.norm, axis=(-2, -1))
    if name == "solve":
        error = norm(a @ result - inputs[1]) / norm(result)
    else:
        left, values, right = result if name == "svd" else (result[1], result[0], None)
        right = left.swapaxes(-1, -2) if right is None else right
        error = norm((left * values[..., None, :]) @ right - a)
    if not (error <= 30 * ORDER * np.finfo(a.dtype).eps * norm(a)).all():
        raise SystemExit(f"{name} in {a.dtype} gave a wrong result")


def on_the_cpu(clock: Clock) -> Iterator[Finding]:
    """soldx uses every core and NumPy one, so CPU time is the harder test."""
    os.environ["SOLDX_BACKEND"] = "cpu"
    for name in ("solve", "eigh", "svd"):
        for dtype in ("float64", "float32"):
            inputs = _inputs(name, dtype, (BATCH,))
            calls = [functools.partial(getattr(m, name), *inputs) for m in (linalg, np.linalg)]
            _require_right(name, inputs, calls[0]())
            ours, theirs = (1000 * seconds(call, clock, rounds=3) for call in calls)
            times = f"{ours:.0f} ms, NumPy {theirs:.0f} ms ({theirs / ours:.2f}x)"
            yield f"{name} of {BATCH:,} {ORDER}x{ORDER} in {dtype}: {times}", ours <= theirs
    del os.environ["SOLDX_BACKEND"]


def _host_microseconds(call: Callable[[], object], synchronise: Callable[[], None]) -> float:
    """A round ends when its last call returns, and the GPU catches up between rounds."""
    rounds = []
    for _ in range(12):
        synchronise()
        rounds.append(seconds(call, time.perf_counter, CALLS))
    return statistics.median(rounds[1:]) * 1e6


def warm_calls(_: Clock, device: str = "cuda") -> Iterator[Finding]:
    """On one tensor. The rival is the form that does not wait for the GPU, where there is one."""
    import torch

    synchronise = getattr(torch, device).synchronize
    for name in ("cholesky", "solve", "inv", "det", "qr", "eigh", "svd"):
        inputs = [torch.from_numpy(x).to(device) for x in _inputs(name, "float64", ())]
        rival = f"{name}_ex" if hasattr(torch.linalg, f"{name}_ex") else name
        ours, theirs = (
            _host_microseconds(call, synchronise)
            for call in (
                functools.partial(getattr(linalg, name), *inputs, check=False),
                functools.partial(getattr(torch.linalg, rival), *inputs),
            )
        )
        times = f"{ours:.1f} microseconds, torch.linalg.{rival} {theirs:.1f}"
        yield f"a warm {name} of one {ORDER}x{ORDER}: {times}", ours < theirs


PARTS = {"import": importing, "cpu": on_the_cpu, "calls": warm_calls}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--wall", action="store_true", help="elapsed time instead of CPU time")
    args = parser.parse_args()
    os.environ.pop("SOLDX_BACKEND", None)
    missed = False
    for part in args.parts:
        if part == "calls" and soldx.default_backend() != "cuda":
            print("warm calls: not timed, since there is no GPU")
            continue
        for line, is_met in PARTS[part](time.perf_counter if args.wall else time.process_time):
            print(line + " MISSED" * (not is_met), flush=True)
            missed |= not is_met
    return missed


if __name__ == "__main__":
    raise SystemExit(main())
