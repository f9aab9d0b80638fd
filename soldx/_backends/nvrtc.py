"""Compiles with NVRTC, which needs no GPU.

CuPy's documented ways to compile all need a driver and flush subnormals to zero. Its binding of
NVRTC does neither, but is not a documented interface, so only this file uses it.
"""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._errors import BackendError, CompileError
from .._system import extras, forks
from . import cache
from .parameters import Parameter, declared_in_ptx


class Resources(NamedTuple):
    """What a compiled kernel uses."""

    registers: int  # for each thread
    spills: int  # bytes stored to local memory for want of registers
    static_shared_memory: int  # bytes
    stack: int  # bytes of local memory for each thread, spills included


@functools.cache
@forks.postponed()
def _binding() -> Any:
    try:
        from cupy_backends.cuda.libs import nvrtc

        nvrtc.getVersion()
    except Exception as error:  # a missing library surfaces as any of several types
        raise BackendError(
            f"compiling for a GPU needs CuPy and NVRTC ({error}). {extras.advice()}"
        ) from error
    return nvrtc


@functools.cache
@forks.postponed()
def version() -> str:
    """Such as '12.9.86'. NVRTC's own call omits the last number, but the PTX it writes has it."""
    nvrtc = _binding()
    program = nvrtc.createProgram("", "empty.cu", [], [])
    try:
        nvrtc.compileProgram(program, [])
        found = re.search(rb", V(\d[\d.]*)", nvrtc.getPTX(program))
    except Exception as error:
        log = nvrtc.getProgramLog(program) or error
        raise BackendError(
            f"NVRTC is installed but cannot compile ({log}). {extras.advice()}"
        ) from error
    finally:
        nvrtc.destroyProgram(program)
    return found[1].decode() if found else ".".join(map(str, nvrtc.getVersion()))


def _known() -> list[int]:
    """The architectures that it compiles for, such as 90."""
    return list(_binding().getSupportedArchs())


def check_known(target: str) -> None:
    code, known = int(target.partition("_")[2]), _known()
    if code in known:
        return
    remedy = (
        "This GPU is too old for it: install soldx's extra cuda12 in place of cuda13."
        if code < min(known)
        else "Upgrade it: pip install -U nvidia-cuda-nvrtc-cu12 for CUDA 12, or nvidia-cuda-nvrtc "
        "for CUDA 13. The newest architectures need CUDA 13, and soldx's extra cuda13."
    )
    raise BackendError(f"NVRTC {version()} cannot compile for {target}. {remedy}")


def target_to_run_on(target: str) -> str:
    """`target` if NVRTC knows it, or else the newest PTX that the GPU's driver can finish."""
    code = int(target.partition("_")[2])
    nearest = max((known for known in _known() if known <= code), default=code)
    return target if nearest == code else f"compute_{nearest}"


@forks.postponed()  # it holds locks of its own
def _compile(source: str, name: str, options: list[str]) -> cache.Binary:
    nvrtc = _binding()
    program = nvrtc.createProgram(source, "soldx.cu", [], [])
    try:
        nvrtc.addNameExpression(program, name)
        try:
            nvrtc.compileProgram(program, options)
        except Exception as error:
            log = nvrtc.getProgramLog(program) or error
            raise CompileError(f"NVRTC could not compile {name}:\n{log}") from None
        symbol, ptx = nvrtc.getLoweredName(program, name), nvrtc.getPTX(program)
        if not (entry := re.search(rf"\.entry {re.escape(symbol)}\b[^){{]*", ptx.decode())):
            raise CompileError(f"{name} is not a __global__ function")
        is_virtual = options[0].startswith("--gpu-architecture=compute")
        # The binding takes the last byte for a string's terminator, and drops it.
        code = (ptx if is_virtual else nvrtc.getCUBIN(program)) + b"\0"
        return cache.Binary(code, f"{nvrtc.getProgramLog(program)}\n{entry[0]}", symbol)
    finally:
        nvrtc.destroyProgram(program)


def compile_kernel(source: str, name: str, target: str, flags: Sequence[str] = ()) -> cache.Binary:
    """A cubin that holds kernel `name`, for a target such as 'sm_90'; for 'compute_90', PTX.

    Its log ends with the kernel's declaration in PTX.
    """
    check_known(target)
    options = [f"--gpu-architecture={target}", "--std=c++17", "--ptxas-options=-v", *flags]
    toolchain = [f"nvrtc {version()}", "declared", *options]
    return cache.fetch(name, source, toolchain, lambda: _compile(source, name, options))


def parameters(binary: cache.Binary) -> tuple[Parameter, ...]:
    return declared_in_ptx(binary.log.rpartition(".entry ")[2])


def resources(binary: cache.Binary) -> Resources:
    report = binary.log.partition(f"Compiling entry function '{binary.symbol}'")[2]
    report = report.partition("Compiling entry function")[0]

    def number(pattern: str) -> int:
        return int(found[1]) if (found := re.search(pattern, report)) else 0

    return Resources(
        number(r"Used (\d+) registers"),
        number(r"(\d+) bytes spill stores"),
        number(r"(\d+) bytes smem"),
        number(r"(\d+) bytes stack frame"),
    )
