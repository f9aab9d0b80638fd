"""Time what a user waits for on the host: a cold compilation, and a warm call."""

import os
import statistics
import tempfile
import time

# NVRTC would otherwise find an earlier run's binary in the driver's cache.
os.environ["CUDA_CACHE_DISABLE"] = "1"

import cupy as cp

from soldx import Block, BlockDim, Function, Precision, Size

CALLS = 500  # few enough that the launch queue never fills


def main() -> None:
    chol = Size(32) + Precision("f64") + Function("potrf") + Block(BlockDim(128))
    a = cp.tile(cp.eye(32), (4, 1, 1))
    with tempfile.TemporaryDirectory() as empty:
        os.environ["SOLDX_CACHE_DIR"] = empty
        start = time.perf_counter()
        result = chol(a)
        cp.cuda.Device().synchronize()
        print(f"first call, with an empty cache: {time.perf_counter() - start:.2f} s")

    for name, keywords in {"with out=": {"out": result}, "allocating its results": {}}.items():
        rounds = []
        for _ in range(21):
            cp.cuda.Device().synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                chol(a, **keywords)
            rounds.append((time.perf_counter() - start) / CALLS)
        print(f"warm call, {name}: {statistics.median(rounds) * 1e6:.1f} microseconds")


if __name__ == "__main__":
    main()
