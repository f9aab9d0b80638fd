"""Time first calls on a GPU, each in a new process with an empty cache."""

import argparse
import functools
import multiprocessing
import os
import tempfile

from everyday import functions, routines
from everyday.rows import seconds

# Of each family, the kernels that NVRTC was longest over. It has the most to do where a thread's
# registers are full; larger matrices go by loops, or by many short kernels built side by side.
SLOWEST = """
    getrf:144:float32 solve:184:float32 solve:176:float64 slogdet:74:float64 inv:104:complex64
    lauum:100:float32 eigh:96:float32 eigh:110:float32 eigh:64:float64 eigh:44:complex64
    hegv:40:float32 svd:96:float32 svd:100:complex64 svd:96:complex128 eigh:2048:complex128
    lstsq:1000:float32
"""


def measure(case: str) -> float:
    """Of a function of `linalg` or a routine of `everyday.routines`, with a large batch."""
    name, order, dtype = case.split(":")
    n = int(order)
    batch = max(1, (1 << 25) // n**2)
    table = routines.routines(n, f"f{dtype[-2:]}") if dtype.startswith("float") else {}
    with tempfile.TemporaryDirectory() as empty:
        os.environ["SOLDX_CACHE_DIR"] = empty
        if name in table:
            call, letters = table[name]
            given = routines.operands(letters, n, dtype, batch, table)
        else:
            call, _ = functions.call_of("soldx", name)
            given = functions.inputs(name, n, dtype, batch)
        return seconds(functools.partial(call, *given))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=SLOWEST.split(), metavar="NAME:N:DTYPE")
    parser.add_argument("--jobs", type=int, default=1, help="calls at once, which slow each other")
    args = parser.parse_args()
    os.environ["CUDA_CACHE_DISABLE"] = "1"  # or NVRTC finds an earlier run's binary
    with multiprocessing.get_context("spawn").Pool(args.jobs, maxtasksperchild=1) as pool:
        for case, took in zip(args.cases, pool.imap(measure, args.cases), strict=True):
            print(f"{case} {took:.1f} s", flush=True)


if __name__ == "__main__":
    main()
