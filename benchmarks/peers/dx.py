"""Batched kernels around cuSolverDx device functions. Building them needs no GPU."""

import hashlib
import json
import os
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from cuda.bindings import nvjitlink, nvrtc

from . import mathdx
from .mathdx import Descriptor, Op, Operators
from .problems import BANDED, MATRICES, Arrays, Case, Launch, Operand, Peer

SM = int(os.environ.get("PEERS_SM", "90"))
CACHE = Path(os.environ.get("PEERS_CACHE", ".peercache"))
MAX_SHARED = {80: 163, 90: 227, 100: 227}.get(SM, 99) * 1024

_LOWER: Operators = {Op.FILL_MODE: 1}
_FUNCTIONS: dict[str, Operators] = {
    "potrf": {Op.FUNCTION: 2, **_LOWER},
    "posv": {Op.FUNCTION: 11, **_LOWER},
    "getrf": {Op.FUNCTION: 5},
    "gesv": {Op.FUNCTION: 13},
    "geqrf": {Op.FUNCTION: 7},
    "gels": {Op.FUNCTION: 14},
    "trsm": {Op.FUNCTION: 4, Op.SIDE: 0, Op.DIAG: 1, **_LOWER},
    "heev": {Op.FUNCTION: 19, Op.JOB: 0, **_LOWER},
    "heev_v": {Op.FUNCTION: 19, Op.JOB: 3, **_LOWER},
    "gesvd": {Op.FUNCTION: 22, Op.JOB: 0},
    "gesvd_v": {Op.FUNCTION: 22, Op.JOB: 1},
    "bdsvd": {Op.FUNCTION: 21, Op.JOB: 0},
    "htev": {Op.FUNCTION: 18, Op.JOB: 0},
    "gtsv": {Op.FUNCTION: 17},
}
_CTYPES = {
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
    "int32": "int",
}


def _operators(case: Case, block: bool) -> Operators:
    return {
        Op.SIZE: (case.m, case.n, 1),
        Op.TYPE: int(case.is_complex),
        Op.PRECISION: 5 if case.real_dtype == "float32" else 6,
        Op.SM: SM * 10,
        Op.EXECUTION: int(block),
        Op.API: 0,
        **_FUNCTIONS[case.function],
    }


@dataclass(frozen=True)
class Kernel:
    """A cuSolverDx function and the way its operands reach it.

    block:  Block execution in shared memory.
    direct: Thread execution on local arrays, which each thread loads from global memory.
    staged: Thread execution on local arrays, loaded through shared memory (coalesced).
    shared: Thread execution in shared memory, with a stride that avoids bank conflicts.
    """

    case: Case
    mode: Literal["block", "direct", "staged", "shared"]
    threads: int
    batches: int  # problems per block
    pad: int = 0  # added to the matrices' leading dimension (Block execution)
    triangle: bool = True  # move only the sectors of a triangular operand that matter

    @property
    def name(self) -> str:
        extras = " padded" * bool(self.pad) + " square-io" * (not self.triangle)
        return f"{self.mode} {self.batches}/{self.threads}{extras}"

    def operators(self) -> Operators:
        ops = _operators(self.case, self.mode == "block")
        if self.mode == "block":
            ops |= {Op.BATCHES_PER_BLOCK: self.batches, Op.BLOCK_DIM: (self.threads, 1, 1)}
        if self.pad:
            lds = self.leading_dimensions()
            ops[Op.LEADING_DIMENSION] = lds if len(lds) > 1 else lds * 2
        return ops

    def leading_dimensions(self) -> tuple[int, ...]:
        return tuple(self._ld(op) for op in self.case.operands if op.name in MATRICES)

    def workspace(self) -> int:
        return Descriptor(self.operators()).workspace()

    def _arguments(self) -> list[Operand]:
        operands = self.case.operands
        if self.case.function.startswith(("heev", "gesvd")):
            size = max(1, self.workspace())
            operands.insert(-1, Operand("work", size, 1, self.case.dtype, False, False))
        return operands

    def _ld(self, op: Operand) -> int:
        return op.rows + (self.pad if op.cols > 1 else 0)

    def _stride(self, op: Operand) -> int:
        wide = 16 // op.itemsize
        if self.mode in ("block", "direct"):
            return self._ld(op) * op.cols
        if self.mode == "staged" and op.count % wide == 0:
            return (op.count // wide | 1) * wide
        return op.count | 1

    def _shared(self, op: Operand) -> int:
        if self.mode == "direct" or (self.mode == "staged" and op.name == "work"):
            return 0
        copies = 1 if self.mode == "block" and op.name == "work" else self.batches
        return -(-self._stride(op) * copies * op.itemsize // 16) * 16

    def shared_bytes(self) -> int:
        return sum(map(self._shared, self._arguments()))

    def source(self) -> str:
        arguments, local = self._arguments(), self.mode in ("direct", "staged")
        setup, load, get, call, put, store, offset = [], [], [], [], [], [], 0
        for op in arguments:
            x, t, stride = op.name, _CTYPES[op.dtype], self._stride(op)
            shape = f"{op.rows}, {op.cols}, {self._ld(op)}, {stride}"
            io = f"Operand<{t}, {shape}, {int(op.lower and self.triangle)}>"
            own = f"g_{x} + problem * {stride}"
            if self._shared(op):
                own = f"s_{x} + threadIdx.x * {stride}"
                setup.append(f"{t}* s_{x} = ({t}*)(shared + {offset});")
                offset += self._shared(op)
                load += [f"{io}::load(s_{x}, g_{x});"] * op.read
                store += [f"{io}::store(g_{x}, s_{x});"] * op.written
            if local:
                setup.append(f"{t} {x}[{op.count}];")
                get += [f"{io}::get({x}, {own});"] * op.read
                put += [f"{io}::put({own}, {x});"] * op.written
            call.append(x if local else f"s_{x}" if self.mode == "block" else own)
        if self.mode != "direct":
            load.append("wait_for_loads();")
            put.append("__syncthreads();")
        execute = f"{mathdx.SYMBOL}({', '.join(call)});"
        types = ", ".join(f"{_CTYPES[op.dtype]}*" for op in arguments)
        params = ", ".join(f"{_CTYPES[op.dtype]}* g_{op.name}" for op in self.case.operands)
        lines = [
            f"constexpr int THREADS = {self.threads}, BATCHES = {self.batches};",
            Path(__file__).with_name("staging.cuh").read_text(),
            f'extern "C" __device__ void {mathdx.SYMBOL}({types});',
            f'extern "C" __global__ void __launch_bounds__(THREADS) batched({params}) {{',
            "extern __shared__ __align__(16) char shared[];",
            "const size_t problem = (size_t)blockIdx.x * THREADS + threadIdx.x;",
        ]
        return "\n".join([*lines, *setup, *load, *get, execute, *put, *store, "}"])

    def path(self) -> Path:
        key = (self.source(), self.operators(), mathdx.version(), nvjitlink.version())
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return CACHE / f"{self.case.function}-{self.case.precision}-{self.case.n}-{digest}.cubin"

    def build(self) -> dict[str, float]:
        """Compile and link unless cached. Returns the seconds that the cold build took."""
        path = self.path()
        if not path.exists():
            start = time.perf_counter()
            descriptor = Descriptor(self.operators())
            function, library = descriptor.code("LTOIR"), descriptor.code("UniversalFATBIN")
            wrapper = _compile(self.source())
            compiled = time.perf_counter()
            cubin = _link(wrapper, function, library)
            seconds = {"compile_s": compiled - start, "link_s": time.perf_counter() - compiled}
            CACHE.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".json").write_text(json.dumps(seconds))
            path.with_suffix(".part").write_bytes(cubin)
            path.with_suffix(".part").replace(path)
        return dict(json.loads(path.with_suffix(".json").read_text()))

    def bind(self, arrays: Arrays) -> Launch:
        import cupy as cp

        self.build()
        kernel = cp.RawModule(path=str(self.path())).get_function("batched")
        kernel.max_dynamic_shared_size_bytes = shared = self.shared_bytes()
        args = tuple(arrays[op.name] for op in self.case.operands)
        grid = (len(args[0]) // self.batches,)
        return lambda: kernel(grid, (self.threads,), args, shared_mem=shared)


def _compile(source: str) -> bytes:
    options = [f"-arch=sm_{SM}".encode(), b"-std=c++17", b"-dlto", b"-rdc=true"]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"batched.cu", 0, [], [])
    if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
        log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        raise RuntimeError(log.decode())
    ltoir = bytes(nvrtc.nvrtcGetLTOIRSize(program)[1])
    nvrtc.nvrtcGetLTOIR(program, ltoir)
    nvrtc.nvrtcDestroyProgram(program)
    return ltoir


def _link(wrapper: bytes, function: bytes, library: bytes) -> bytes:
    options = [f"-arch=sm_{SM}", "-lto", "-O3", "-no-cache"]
    linker, kinds = nvjitlink.create(len(options), options), nvjitlink.InputType
    try:
        for kind, code in (kinds.LTOIR, wrapper), (kinds.LTOIR, function), (kinds.FATBIN, library):
            nvjitlink.add_data(linker, kind, code, len(code), "input")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        return bytes(cubin)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        raise RuntimeError(log.decode()) from error
    finally:
        nvjitlink.destroy(linker)


def _suggested(case: Case) -> Kernel:
    ops = _operators(case, block=True)
    batches = Descriptor(ops).suggested_batches()
    threads = Descriptor(ops | {Op.BATCHES_PER_BLOCK: batches}).suggested_threads()
    return Kernel(case, "block", threads, batches)


def thread_kernels(case: Case, kind: type[Kernel] = Kernel) -> list[Kernel]:
    iterative = case.function.startswith(("heev", "gesvd"))
    if max(case.n, case.rows) > (128 if case.function in BANDED else 8 if iterative else 16):
        return []
    found = [kind(case, "direct", 128, 128)]
    for kernel in kind(case, "staged", 128, 128), kind(case, "shared", 128, 128):
        while kernel.threads > 32 and kernel.shared_bytes() > 48 * 1024:
            kernel = replace(kernel, threads=kernel.threads // 2, batches=kernel.batches // 2)
        found.append(kernel)
    return found


def around(base: Kernel) -> list[Kernel]:
    """A small search around the suggestion: block shape, padding and whole-matrix IO."""
    case, threads, batches = base.case, base.threads, base.batches
    if case.n <= 16 or case.function in BANDED:
        shapes = [(4 * threads, 4 * batches)] + [(threads, 2 * batches)] * (batches < threads)
    elif threads == 32:
        shapes = [(64, batches), (128, 4 * batches)]
    else:
        shapes = [(t, batches) for t in (threads // 64 * 32, 2 * threads) if t <= 1024]
    found = [base] + [replace(base, threads=t, batches=b) for t, b in shapes]
    if case.function not in BANDED:
        found += [replace(kernel, pad=1) for kernel in found]
    if case.function in ("potrf", "posv", "trsm") and case.n > 4:
        found.append(replace(base, triangle=False))
    return found[1:]


def kernels(case: Case, column: str) -> list[Kernel]:
    """The kernels of the column "thread", "block" or "tuned" that fit in shared memory."""
    if column == "thread":
        found = thread_kernels(case)
    elif sum(op.count * op.itemsize for op in case.operands) > MAX_SHARED:
        found = []
    else:
        found = [_suggested(case)] if column == "block" else around(_suggested(case))
    return [kernel for kernel in found if kernel.shared_bytes() <= MAX_SHARED]


def peers(case: Case, column: str) -> list[Peer]:
    return [Peer(column, k.name, k.bind, k.batches, k.build) for k in kernels(case, column)]
