"""Runs CUDA text on the host, against the stand-in for CUDA in templates/cpu."""

import ctypes
import functools
import math
import os
import re
import weakref

from .._errors import LaunchError
from .._system.compile_pool import usable_cores
from .._system.forks import cached_property
from .._system.templates import read
from .host_compiler import DEVICE_CODE, load_library, unload
from .parameters import Parameter

_RUNTIME_PARTS = ("interface", "context", "escape", "workers", "fibres", "launch")
# The optimiser doubles the time of a build, which pays only once a kernel is run for this many.
_FIBRES_WORTH_OPTIMISING = 32768

_DYNAMIC_SHARED = re.compile(
    r"\bextern\s+((?:\w+\s*\((?:[^()]|\([^()]*\))*\)\s*)*)__shared__\b"
    r"(?P<type>[^;\[\]]*?)(?P<name>\w+)\s*\[\s*\]\s*;"
)
_ALIGNMENT = re.compile(r"\b(?:__align__|alignas)\s*\((?:[^()]|\([^()]*\))*\)")


class _Launch(ctypes.Structure):
    """Launch of cpu/fibres.h."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("blocks_per_cluster", ctypes.c_uint),
        ("shared_bytes", ctypes.c_uint),
        ("seed", ctypes.c_uint),
        ("cores", ctypes.c_uint),
        ("arguments", ctypes.c_void_p),
        ("kernel", ctypes.c_void_p),
        ("run", ctypes.c_void_p),
        ("error", ctypes.c_char * 1024),
    )


def _with_dynamic_shared(source: str) -> str:
    """Turns each `extern __shared__ T name[];` into a pointer to the block's memory."""

    def as_pointer(found: re.Match[str]) -> str:
        element = " ".join(_ALIGNMENT.sub("", found["type"]).split())
        memory = f"reinterpret_cast<{element}*>(::__soldx_dynamic_shared())"
        lines = "\n" * found[0].count("\n")
        return f"static thread_local {element}* const {found['name']} = {memory};{lines}"

    return _DYNAMIC_SHARED.sub(as_pointer, source)


def _build_runtime(*flags: str) -> ctypes.CDLL:
    source = "\n".join(read(f"cpu/{part}.h") for part in _RUNTIME_PARTS)
    return load_library(source, "runtime", ["-pthread", *flags])


@functools.cache
def _runtime() -> ctypes.CDLL:
    """It is never unloaded, as its threads and its handlers of forks remain."""
    return _build_runtime("-O1")


class _Build:
    """A kernel's library. It is unloaded with this, since a process can map only some 13,000."""

    def __init__(self, text: str, name: str, *flags: str) -> None:
        library = load_library(text, name, [*flags, *DEVICE_CODE])
        weakref.finalize(self, unload, library._handle).atexit = False
        # The address of its Entry of cpu/interface.h.
        self.entry: int = ctypes.CFUNCTYPE(ctypes.c_void_p)(("__soldx_entry", library))()


def _seed() -> int:
    text = os.environ.get("SOLDX_SEED") or "0"
    if not text.strip().isdecimal():
        raise ValueError(f"SOLDX_SEED must be a whole number, but it is {text!r}")
    return int(text) % 2**32


class Program:
    """A kernel on the CPU. A launch returns when it has finished, or when Ctrl-C has stopped it."""

    def __init__(
        self,
        source: str,
        name: str,
        blocks: int = 0,
        independent: bool = False,
        has_state: bool = False,
    ) -> None:
        """`independent` promises that threads never meet, so a plain loop replaces the fibres.

        With `has_state`, its variables outlast a launch, so one build must serve all launches.
        """
        self._text = "\n".join(
            [
                *(read(f"cpu/{part}.h") for part in ("interface", "cuda", "math", "entry")),
                _with_dynamic_shared(source),
                "",  # in case the last line ends in a backslash
                f"const void* __soldx_entry() {{ return __soldx_entry_of<::{name}>(); }}",
            ]
        )
        self._name, self._blocks = name, max(1, blocks)
        self._threads_run = 0
        looped = "-O3", "-fno-math-errno", "-DSOLDX_CPU_INDEPENDENT"
        flags = looped if independent else ["-O1" if has_state else "-O0"]
        self._first, self._is_final = _Build(self._text, name, *flags), independent or has_state

    @cached_property
    def _optimised(self) -> _Build:
        return self._first if self._is_final else _Build(self._text, self._name, "-O1")

    @cached_property
    def parameters(self) -> list[Parameter]:
        first = ctypes.POINTER(ctypes.c_int).from_address(self._first.entry)
        codes = iter(iter(first).__next__, 0)
        return [Parameter(chr(code % 256), code // 256) for code in codes]

    def launch(
        self,
        grid: tuple[int, int, int],
        block: tuple[int, int, int],
        shared_bytes: int,
        arguments: int,
        stream: int = 0,
    ) -> None:
        self._threads_run += math.prod(grid) * math.prod(block)
        build = self._first if self._threads_run < _FIBRES_WORTH_OPTIMISING else self._optimised
        launch = _Launch(
            grid,
            block,
            self._blocks,
            shared_bytes,
            _seed(),
            usable_cores(),
            arguments,
            build.entry,
        )
        runtime, pointer = _runtime(), ctypes.byref(launch)
        try:
            while not runtime.soldx_advance(pointer):
                pass  # Python's signal handlers run here
        finally:
            runtime.soldx_finish(pointer)
        if launch.error:
            raise LaunchError(f"{self._name}: {launch.error.decode(errors='replace')}")
