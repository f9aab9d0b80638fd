"""Finished binaries, by everything that went into them. Any number of processes may share it.

An entry is a folder that appears by one rename, so a reader sees all of it or none. It is checked
against its digest when read, and rebuilt if damaged.
"""

import hashlib
import json
import os
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ._codegen.headers import IS_CHECKOUT, TEMPLATES


@dataclass(frozen=True)
class Binary:
    code: bytes
    log: str = ""  # the compiler's
    symbol: str = ""  # the kernel's name in `code`
    path: Path | None = None  # where `code` lies, if it could be stored


_unwritable: set[Path] = set()
_in_memory: dict[Path, Binary] = {}  # entries that could not be stored
_warning_lock = threading.Lock()


def folder() -> Path:
    if chosen := os.environ.get("SOLDX_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    if IS_CHECKOUT:
        return TEMPLATES.parent / "generated_cache"
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "soldx")  # noqa: PTH111


def fetch(name: str, source: str, toolchain: Sequence[str], build: Callable[[], Binary]) -> Binary:
    """The binary for `source`, from `build` if it is not stored yet.

    `toolchain` is all else that decides the result: compiler version, target and flags.
    """
    key = hashlib.sha256(json.dumps([name, source, *toolchain]).encode()).hexdigest()
    entry = folder() / f"{name[:40]}-{key[:32]}"
    if found := _in_memory.get(entry) or _read(entry):
        return found
    binary = build()
    try:
        _publish(entry, source, binary)
    except OSError as error:
        _warn_once(entry.parent, error)
        _in_memory[entry] = binary
        return binary
    return _read(entry) or binary


def _digest(binary: Binary) -> str:
    return hashlib.sha256(binary.code + f"{binary.symbol}\n{binary.log}".encode()).hexdigest()


def _read(entry: Path) -> Binary | None:
    try:
        facts = json.loads((entry / "facts.json").read_bytes())
        binary = Binary((entry / "binary").read_bytes(), facts["log"], facts["symbol"])
        return (
            replace(binary, path=entry / "binary") if _digest(binary) == facts["digest"] else None
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _publish(entry: Path, source: str, binary: Binary) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds code that will run
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=entry.parent))
    try:
        (new := scratch / "new").mkdir()
        (new / "source.cu").write_text(source, encoding="utf-8")
        (new / "binary").write_bytes(binary.code)
        facts = {"digest": _digest(binary), "symbol": binary.symbol, "log": binary.log}
        (new / "facts.json").write_text(json.dumps(facts))
        try:
            if entry.exists() and _read(entry) is None:
                entry.rename(scratch / "damaged")
            new.rename(entry)
        except FileNotFoundError:
            pass  # another process is replacing the damaged entry
        except OSError:
            if _read(entry) is None:  # else another process was first
                raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _warn_once(cache: Path, error: OSError) -> None:
    with _warning_lock:
        if cache in _unwritable:
            return
        _unwritable.add(cache)
    warnings.warn(
        f"soldx cannot write to its cache, {cache} ({error.strerror or error}), so each process "
        "will compile its kernels again. Set SOLDX_CACHE_DIR to a writable folder.",
        stacklevel=2,
    )
