"""Runs CUDA text on the host, against the stand-in for CUDA in templates/cpu."""

import ctypes
import functools
import math
import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from .._builders import usable_cores
from .._codegen.headers import read
from .._errors import LaunchError
from .host_compiler import DEVICE_CODE, load_library

# Below these, starting OS threads costs more than it saves.
_FIBRES_FOR_A_CORE = 512
_LOOPED_THREADS_FOR_A_CORE = 2048
# The optimiser doubles the time of a build, which pays only once a kernel is run for this many.
_FIBRES_WORTH_OPTIMISING = 32768

_DYNAMIC_SHARED = re.compile(
    r"\bextern\s+((?:\w+\s*\((?:[^()]|\([^()]*\))*\)\s*)*)__shared__\b"
    r"(?P<type>[^;\[\]]*?)(?P<name>\w+)\s*\[\s*\]\s*;"
)
_ALIGNMENT = re.compile(r"\b(?:__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)")


class _Launch(ctypes.Structure):
    """Launch of cpu/interface.h."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("blocks_per_cluster", ctypes.c_uint),
        ("shared_bytes", ctypes.c_uint),
        ("seed", ctypes.c_uint),
        ("arguments", ctypes.c_void_p),
        ("kernel", ctypes.c_void_p),
    )


class Parameter(NamedTuple):
    kind: str  # 'p' pointer, 'i' integer, 'f' floating point, 's' struct
    bytes: int


def _with_dynamic_shared(source: str) -> str:
    """Turns each `extern __shared__ T name[];` into a pointer to the block's memory."""

    def as_pointer(found: re.Match[str]) -> str:
        element = " ".join(_ALIGNMENT.sub("", found["type"]).split())
        memory = f"reinterpret_cast<{element}*>(::__soldx_dynamic_shared())"
        lines = "\n" * found[0].count("\n")
        return f"static thread_local {element}* const {found['name']} = {memory};{lines}"

    return _DYNAMIC_SHARED.sub(as_pointer, source)


@functools.cache
def _runtime() -> ctypes.CDLL:
    source = "\n".join(read(f"cpu/{part}.h") for part in ("interface", "context", "runtime"))
    return load_library(source, "runtime", ["-O2", "-pthread"])


def _entry(library: ctypes.CDLL) -> int:
    """The address of its Entry of cpu/interface.h."""
    return int(ctypes.CFUNCTYPE(ctypes.c_void_p)(("__soldx_entry", library))())


def _seed() -> int:
    text = os.environ.get("SOLDX_SEED") or "0"
    if not text.strip().isdecimal():
        raise ValueError(f"SOLDX_SEED must be a whole number, but it is {text!r}")
    return int(text) % 2**32


def _on_all_cores(run: Callable[[int, int], None], count: int, most_cores: int) -> None:
    """Calls run(first, end) on ranges that cover `count`. ctypes releases the GIL."""
    cores = min(count, most_cores, usable_cores())
    if cores <= 1:
        return run(0, count)
    bounds = [count * core // cores for core in range(cores + 1)]
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(run, bounds, bounds[1:]))


class Program:
    """A kernel on the CPU. A launch returns when it has finished."""

    def __init__(self, source: str, name: str, blocks: int = 0, independent: bool = False) -> None:
        """`independent` promises that threads never meet, so a plain loop replaces the fibres."""
        self._text = "\n".join(
            [
                *(read(f"cpu/{part}.h") for part in ("interface", "cuda", "math", "entry")),
                _with_dynamic_shared(source),
                "",  # in case the last line ends in a backslash
                f"const void* __soldx_entry() {{ return __soldx_entry_of<::{name}>(); }}",
            ]
        )
        self._name, self._blocks, self._independent = name, max(1, blocks), independent
        self._threads_run = 0
        looped = "-O3", "-fno-math-errno", "-DSOLDX_CPU_INDEPENDENT"
        self._library = self._build(*looped) if independent else self._build("-O0")

    def _build(self, *flags: str) -> ctypes.CDLL:
        return load_library(self._text, self._name, [*flags, *DEVICE_CODE])

    @functools.cached_property
    def _optimised(self) -> ctypes.CDLL:
        return self._library if self._independent else self._build("-O1")

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        first = ctypes.POINTER(ctypes.c_int).from_address(_entry(self._library))
        codes = iter(iter(first).__next__, 0)
        return [Parameter(chr(code % 256), code // 256) for code in codes]

    def launch(
        self,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        arguments: Sequence[Any],
        shared_bytes: int,
    ) -> None:
        values = [np.array(a, np.int64 if isinstance(a, int) else None) for a in arguments]
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        blocks = math.prod(grid)
        threads = blocks * math.prod(block)
        self._threads_run += threads
        library = self._library if self._threads_run < _FIBRES_WORTH_OPTIMISING else self._optimised
        launch = _Launch(
            grid,
            block,
            self._blocks,
            shared_bytes,
            _seed(),
            ctypes.addressof(addresses),
            _entry(library),
        )
        per_core = _LOOPED_THREADS_FOR_A_CORE if self._independent else _FIBRES_FOR_A_CORE
        run = functools.partial(self._run_fibres, _runtime(), launch)
        _on_all_cores(run, blocks // self._blocks, threads // per_core)

    def _run_fibres(self, runtime: ctypes.CDLL, launch: _Launch, first: int, end: int) -> None:
        error = ctypes.create_string_buffer(1024)
        span = ctypes.c_int64(first), ctypes.c_int64(end)
        runtime.soldx_run(ctypes.byref(launch), *span, error, len(error))
        if error.value:
            raise LaunchError(f"{self._name}: {error.value.decode(errors='replace')}")
