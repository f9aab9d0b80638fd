"""Builds and loads shared libraries with the host's C++ compiler."""

import _ctypes
import contextlib
import ctypes
import functools
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._errors import BackendError, CompileError
from .._system import forks
from . import cache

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
# If this fails too, the compiler is at fault and not the kernel.
_TRIAL = "#include <cstddef>\ntemplate <auto n> inline constexpr std::byte trial{n};"
_INSTALL = "Install g++ or clang++ (on Debian or Ubuntu: apt install g++), or name one in CXX."


def _run(command: Sequence[str], folder: str | None = None) -> tuple[int, str]:
    """Its status, and all that it printed."""
    try:
        with forks.postponed():  # or a child would keep the pipes open, and we would wait for it
            process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
    except OSError as error:
        raise _unusable(f"{command[0]} cannot be run ({error.strerror})") from None
    with process:
        try:
            output = process.communicate()[0]
        finally:
            process.kill()
    return process.returncode, output


@contextlib.contextmanager
def _scratch() -> Iterator[str]:
    """A TemporaryDirectory would also be deleted by any forked child as it exits."""
    folder = tempfile.mkdtemp(prefix="soldx-")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _unusable(reason: str, output: str = "") -> BackendError:
    message = f"the cpu backend needs a C++17 compiler, but {reason}. {_INSTALL}\n{output}"
    return BackendError(message.rstrip())


def _is_path(word: str) -> bool:
    """Such as the script in `sh wrapper`, or the compiler in `ccache bin/g++`."""
    return not word.startswith("-") and Path(word).is_file()


@functools.cache
def _find(chosen: str | None, search_path: str | None) -> tuple[tuple[str, ...], str]:
    """The command, and its version. Its paths are absolute, since builds run in another folder."""
    if sys.platform == "win32":
        raise BackendError(
            "the cpu and emulate backends need POSIX threads, signals and mmap, which Windows "
            "lacks. Run them under WSL, or use backend='cuda' with a GPU."
        )
    chosen = (chosen or "").strip()
    try:
        words = [chosen] if shutil.which(chosen, path=search_path) else shlex.split(chosen)
    except ValueError as error:
        raise _unusable(f"CXX is {chosen!r}, which is not a command ({error})") from None
    for first, *rest in [words] if words else [["c++"], ["g++"], ["clang++"]]:
        if program := shutil.which(first, path=search_path):
            rest = [str(Path(w).absolute()) if _is_path(w) else w for w in rest]
            found = (str(Path(program).absolute()), *rest)
            status, version = _run([*found, "--version"])
            if status:
                named = f"CXX is {chosen!r}, which" if words else program
                raise _unusable(f"{named} fails when asked for its --version", version)
            return found, f"{version} {platform.machine()} {platform.libc_ver()}"
    if words and Path(words[0]).is_file():
        raise _unusable(f"CXX is {chosen!r}, which is not executable")
    raise _unusable(f"CXX is {chosen!r}, which was not found" if words else "none was found")


def _build(command: Sequence[str], source: str) -> tuple[bytes | None, str]:
    """The library, if one was made, and the log."""
    libraries = ["-lm", "-lc", "-lgcc"] if "-nodefaultlibs" in command else []
    with _scratch() as scratch:
        Path(scratch, "soldx.cpp").write_text(source, encoding="utf-8")
        status, log = _run([*command, "soldx.cpp", "-o", "library.so", *libraries], scratch)
        made = Path(scratch, "library.so")
        return made.read_bytes() if status == 0 and made.exists() else None, log


def _compile(command: Sequence[str], source: str, name: str) -> cache.Binary:
    code, log = _build(command, source)
    if code:
        return cache.Binary(code)
    if not _build(command, _TRIAL)[0]:
        raise _unusable(f"{command[0]} cannot build a library", log)
    raise CompileError(
        f"the host compiler could not build {name}. The cpu backend has only the part of "
        f"CUDA that docs/backends.md lists, and no inline PTX.\n{log}"
    )


def load_library(source: str, name: str, flags: Sequence[str]) -> ctypes.CDLL:
    compiler, version = _find(os.environ.get("CXX") or None, os.environ.get("PATH"))
    command = [*compiler, *_FLAGS, *flags]
    binary = cache.fetch(
        name, source, [version, *command[1:]], lambda: _compile(command, source, name)
    )
    if binary.path:
        try:
            return ctypes.CDLL(str(binary.path))
        except OSError:
            pass  # the cache was just cleared, or does not allow execution
    with _scratch() as scratch:
        (path := Path(scratch, "library.so")).write_bytes(binary.code)
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise CompileError(f"{name} was built but cannot be loaded: {error}") from None


def unload(handle: int) -> None:
    """Undoes one `load_library`, given the library's `_handle`."""
    _ctypes.dlclose(handle)
