"""Builds and loads shared libraries with the host's C++ compiler."""

import ctypes
import functools
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .. import _cache
from .._errors import BackendError, CompileError

_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-w")
# Device code has no use for the C++ library, which takes the linker a third as long to read as the
# rest of a small build. With the probes, a frame of any size meets the guard below its stack.
DEVICE_CODE = (
    (
        *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics", "-nodefaultlibs"),
        "-fstack-clash-protection",
    )
    if sys.platform == "linux"
    else ()
)
_INSTALL = "Install g++ or clang++ (on Debian or Ubuntu: apt install g++), or name one in CXX."


@functools.cache
def _find(chosen: str | None, search_path: str | None) -> tuple[tuple[str, ...], str]:
    """The command, and its version."""
    for command in [shlex.split(chosen)] if chosen else [["c++"], ["g++"], ["clang++"]]:
        if program := shutil.which(command[0], path=search_path):
            found = (program, *command[1:])
            version = subprocess.run([*found, "--version"], capture_output=True, text=True)
            return found, f"{version.stdout} {platform.machine()} {platform.libc_ver()}"
    missing = f"CXX is {chosen!r}, which was not found" if chosen else "none was found"
    raise BackendError(f"the cpu backend needs a C++ compiler, but {missing}. {_INSTALL}")


def _compile(command: Sequence[str], source: str, name: str) -> _cache.Binary:
    libraries = ["-lm", "-lc", "-lgcc"] if "-nodefaultlibs" in command else []
    with tempfile.TemporaryDirectory(prefix="soldx-") as scratch:
        Path(scratch, "soldx.cpp").write_text(source, encoding="utf-8")
        run = subprocess.run(
            [*command, "soldx.cpp", "-o", "library.so", *libraries],
            cwd=scratch,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if run.returncode:
            raise CompileError(
                f"the host compiler could not build {name}. The cpu backend has only the part of "
                f"CUDA that docs/backends.md lists, and no inline PTX.\n{run.stderr}"
            )
        return _cache.Binary(Path(scratch, "library.so").read_bytes())


def load_library(source: str, name: str, flags: Sequence[str]) -> ctypes.CDLL:
    compiler, version = _find(os.environ.get("CXX") or None, os.environ.get("PATH"))
    command = [*compiler, *_FLAGS, *flags]
    binary = _cache.fetch(
        name, source, [version, *command[1:]], lambda: _compile(command, source, name)
    )
    if binary.path:
        try:
            return ctypes.CDLL(str(binary.path))
        except OSError:
            pass  # the cache was just cleared, or does not allow execution
    with tempfile.TemporaryDirectory(prefix="soldx-") as scratch:
        (path := Path(scratch, "library.so")).write_bytes(binary.code)
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise CompileError(f"{name} was built but cannot be loaded: {error}") from None
