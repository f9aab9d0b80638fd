"""Time fused functions in a kernel that only calls `execute`, beside their own batched calls.

    python benchmarks/as_solver.py            # on a GPU
    python benchmarks/as_solver.py --dry-run  # compiles both, and compares registers and spills

Each runs with its suggested BatchesPerBlock and block, or under Thread where the batched call has a
thread for each problem. The target is a ratio of at most 1.15.
"""

import math
import sys
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

import soldx
from soldx import BatchesPerBlock, Block, Kernel, Thread, linalg

TARGET = 1.15
REPEATS = 20  # calls in one timing
DISTINCT = 128  # problems, which are repeated; any suggested BatchesPerBlock divides it
TYPES = {
    "bool": "bool",
    "uint8": "unsigned char",
    "int32": "int",
    "int64": "long long",
    "float32": "float",
    "float64": "double",
    "complex64": "float2",
    "complex128": "double2",
}


def kernel_for(
    solver: Any, values: Sequence[Any], shared: Collection[int] = (), is_aligned: bool = True
) -> Kernel:
    """It takes `values`, which are the arguments and then the results, `work` and the batch.

    The compiler is told what a batched call knows: that the arrays are apart, and aligned.
    """
    parameters, passed = [], []
    for at, value in enumerate(values):
        kind = TYPES[value.dtype.name]
        if isinstance(value, np.generic):
            parameters.append(f"{kind} x{at}")
            passed.append(f"x{at}")
            continue
        parameters.append(f"{kind}* __restrict__ x{at}")
        start = f"({kind}*)__builtin_assume_aligned(x{at}, 16)" if is_aligned else f"x{at}"
        passed.append(f"{start} + first * {0 if at in shared else math.prod(value.shape[1:])}")
    if solver.is_thread_execution:
        bounds, first = "128", "blockIdx.x * 128LL + threadIdx.x"
        work = "scratch + first * S::workspace_size"
    else:
        bounds, first = "S::max_threads_per_block", "1LL * blockIdx.x * S::batches_per_block"
        work = "on_chip"
    text = f"""
    extern "C" __global__ void __launch_bounds__({bounds})
    run({", ".join(parameters)}, [[maybe_unused]] char* __restrict__ scratch, long long batch) {{
      {"extern __shared__ __align__(16) char on_chip[];" * solver.is_block_execution}
      const long long first = {first};
      if (first < batch) S::execute({", ".join(passed)}, {work});
    }}"""
    return Kernel(text, "run", solvers={"S": solver})


def launch(kernel: Kernel, solver: Any, values: Sequence[Any], work: Any, **options: Any) -> None:
    batch = len(values[-1])
    if solver.is_thread_execution:
        return kernel(-(-batch // 128), 128, (*values, work, batch), **options)
    grid, shared = batch // solver.batches_per_block, solver.shared_memory_size
    kernel(grid, solver.block_dim, (*values, work, batch), shared_mem=shared, **options)


def newton_step(m, j, d, g):
    return linalg.cho_solve(linalg.cho_factor(m + j.T @ (d[:, None] * j)), g)


def solved(a, b):
    return linalg.solve(a, b)


def lowest_vector(a):
    return linalg.eigh(a)[1][:, 0]


def likelihood(a, y):
    return y @ linalg.solve(a, y) + linalg.slogdet(a)[1]


class Case(NamedTuple):
    function: Callable[..., Any]
    dtype: str
    shapes: list[tuple[int, ...]]  # the first is of a positive definite matrix
    result: tuple[int, ...]
    batch: int

    def arguments(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        first, *others = (rng.uniform(0, 1, (DISTINCT, *shape)) for shape in self.shapes)
        definite = first @ first.mT + len(first[0]) * np.eye(len(first[0]))
        return [x.astype(self.dtype) for x in (definite, *others)]


CASES = [
    Case(solved, "float32", [(4, 4), (4,)], (4,), 1 << 22),
    Case(lowest_vector, "float32", [(3, 3)], (3,), 1 << 22),
    Case(soldx.grad(likelihood), "float64", [(8, 8), (8,)], (8, 8), 1 << 19),
    Case(solved, "float64", [(16, 16), (16,)], (16,), 1 << 18),
    Case(newton_step, "float32", [(35, 35), (48, 35), (48,), (35,)], (35,), 1 << 15),
    Case(newton_step, "float64", [(64, 64), (64, 64), (64,), (64,)], (64,), 1 << 13),
]


class Prepared(NamedTuple):
    case: Case
    fused: Any
    solver: Any
    kernel: Kernel


def prepared(case: Case) -> Prepared:
    fused, arguments = soldx.fuse(case.function), case.arguments()
    block = fused.as_solver(*arguments)
    batches = block.suggested_batches_per_block
    solver = fused.as_solver(*arguments, execution=Block(BatchesPerBlock(batches)))
    if solver.max_threads_per_block == batches:
        solver = fused.as_solver(*arguments, execution=Thread())
    result = np.empty((1, *case.result), case.dtype)
    return Prepared(case, fused, solver, kernel_for(solver, [*arguments, result]))


def label(each: Prepared) -> str:
    case, solver = each.case, each.solver
    how = "Thread" if solver.is_thread_execution else f"Block of {solver.batches_per_block}"
    return f"{case.function.__name__} {case.shapes[0][0]} {case.dtype}, {how}"


def calls(each: Prepared) -> list[Callable[[], object]]:
    """The batched one and the embedded one, compiled, and seen to agree."""
    import cupy as cp

    repeats = each.case.batch // DISTINCT
    arrays = [cp.tile(cp.asarray(x), (repeats, *[1] * (x.ndim - 1))) for x in each.case.arguments()]
    expected, work = each.fused(*arrays), cp.empty(1, np.uint8)
    values = [*arrays, cp.empty_like(expected)]
    both: list[Callable[[], object]] = [
        lambda: each.fused(*arrays, out=expected),
        lambda: launch(each.kernel, each.solver, values, work),
    ]
    for call in both:
        call()
    found, wanted = (np.abs(x[-DISTINCT:].get()) for x in (values[-1], expected))  # signs are free
    np.testing.assert_allclose(found, wanted, atol=1e-4 * wanted.max())
    return both


def median_ms(call: Callable[[], object]) -> float:
    from cupyx.profiler import benchmark

    def several() -> None:  # so that the host's part of a call is hidden behind the one before
        for _ in range(REPEATS):
            call()

    times = benchmark(several, name="call", n_repeat=7, n_warmup=2).gpu_times
    return float(1e3 * np.median(times) / REPEATS)


def resources(each: Prepared) -> str:
    arrays = [np.empty((each.case.batch, *shape), each.case.dtype) for shape in each.case.shapes]
    kernels = [Kernel(x.kernel.source, x.kernel.name) for x in each.fused.plan(*arrays)]
    batched = ", ".join(str(kernel.resources()) for kernel in kernels)
    return f"{label(each)}\n  batched  {batched}\n  embedded {each.kernel.resources()}"


def main() -> None:
    every = list(map(prepared, CASES))
    with ThreadPoolExecutor() as pool:  # NVRTC runs in parallel
        if "--dry-run" in sys.argv:
            return print("\n".join(pool.map(resources, every)))
        pairs = list(pool.map(calls, every))
    for each, pair in zip(every, pairs, strict=True):
        batched, embedded = map(median_ms, pair)
        verdict = "" if embedded <= TARGET * batched else f", over {TARGET}"
        print(
            f"{label(each):40} batched {batched:7.3f} ms, embedded {embedded:7.3f} ms, "
            f"ratio {embedded / batched:.2f}{verdict}"
        )


if __name__ == "__main__":
    main()
