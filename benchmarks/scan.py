"""Time scans of 10,000 and 100,000 steps on a GPU. The time should be linear in the length."""

import functools

import cupy as cp
import numpy as np
from cupyx.profiler import benchmark

import soldx

BATCH, LENGTHS = 1024, (10_000, 100_000)


def blend(level, x):
    level = 0.9 * level + 0.1 * x
    return level, level


@soldx.fuse
def filtered(xs):
    return soldx.scan(blend, xs[0], xs)[1]


@soldx.fuse
def smoothed(xs):
    """The way back reads what the way there kept."""
    return soldx.scan(blend, *soldx.scan(blend, xs[0], xs), reverse=True)[1]


@soldx.fuse
def assigned(xs):
    """The filter again, as a loop that sets a row on each pass."""

    def step(i, out):
        out[i + 1] = blend(out[i], xs[i + 1])[0]
        return out

    return soldx.loop(len(xs) - 1, step, xs.copy())


def main() -> None:
    for function in filtered, smoothed, assigned:
        times = []
        for length in LENGTHS:
            xs = cp.ones((BATCH, length, 2), np.float32)
            call = functools.partial(function, xs, out=function(xs))
            times.append(
                1e3 * np.median(benchmark(call, name="scan", n_repeat=5, n_warmup=1).gpu_times)
            )
        short, long = times
        print(f"{function.__name__}: {short:.3f} ms and {long:.3f} ms, {long / short:.1f} times")


if __name__ == "__main__":
    main()
