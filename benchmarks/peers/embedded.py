"""The column "soldx_embedded": `execute`, in the wrappers and the search that cuSolverDx gets."""

import os
import re
import time
from dataclasses import dataclass, replace

import soldx
from soldx import BatchesPerBlock, Block, BlockDim, LeadingDimension, Thread

from . import dx, mathdx
from .descriptors import descriptor
from .problems import BANDED, Arrays, Case, Launch, Peer

# Without the search only the suggested block runs, plain and padded, which can only be slower.
SEARCH = os.environ.get("PEERS_SEARCH") != "0"


@dataclass(frozen=True)
class Kernel(dx.Kernel):
    def solver(self) -> soldx.Descriptor:
        solver = descriptor(self.case) + soldx.SM(dx.SM)
        if self.mode != "block":
            return solver + Thread()
        if self.pad:
            solver += LeadingDimension(*self.leading_dimensions())
        return solver + Block(BlockDim(self.threads), BatchesPerBlock(self.batches))

    def workspace(self) -> int:
        return self.solver().workspace_size

    def _kernel(self) -> soldx.Kernel:
        """The wrapper calls an external function, which becomes `execute`."""
        external = rf'extern "C" __device__ void {mathdx.SYMBOL}\(.*\);'
        text = re.sub(external, f"#define {mathdx.SYMBOL} Solver::execute", self.source())
        return soldx.Kernel(text, "batched", solvers={"Solver": self.solver()})

    def build(self) -> dict[str, float]:
        start = time.perf_counter()
        self._kernel().resources(dx.SM)
        return {"compile_s": time.perf_counter() - start}

    def bind(self, arrays: Arrays) -> Launch:
        kernel, shared = self._kernel(), self.shared_bytes()
        args = tuple(arrays[op.name] for op in self.case.operands)
        grid = (len(args[0]) // self.batches,)
        return lambda: kernel(grid, (self.threads,), args, shared_mem=shared)


def peers(case: Case) -> list[Peer]:
    if (solver := descriptor(case)) is None:
        return []
    found = dx.thread_kernels(case, Kernel)
    if (block := solver + soldx.SM(dx.SM) + Block()).is_supported():
        batches = block.suggested_batches_per_block
        threads = (block + BatchesPerBlock(batches)).suggested_block_dim[0]
        suggested = Kernel(case, "block", threads, batches)
        padded = [replace(suggested, pad=1)] * (case.function not in BANDED)
        found = [*found, suggested, *dx.around(suggested)] if SEARCH else [suggested, *padded]
    return [
        Peer("soldx_embedded", kernel.name, kernel.bind, kernel.batches, kernel.build)
        for kernel in found
        if kernel.shared_bytes() <= dx.MAX_SHARED and kernel.solver().is_supported()
    ]
