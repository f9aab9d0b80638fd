"""Finished binaries, by everything that went into them. Any number of processes may share it.

An entry is a folder that appears by one rename, so a reader sees all of it or none. It is checked
against its digest when read, and rebuilt if damaged.
"""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._system import forks
from . import cache_folder
from .cache_folder import BINARY, DAMAGED, FACTS, NEW, PARTIAL, SOURCE


@dataclass(frozen=True)
class Binary:
    code: bytes
    log: str = ""  # the compiler's
    symbol: str = ""  # the kernel's name in `code`
    path: Path | None = None  # where `code` lies, if it could be stored


_unusable: dict[Path, OSError] = {}  # folders that were warned of
_in_memory: dict[Path, Binary] = {}  # entries that could not be stored
# Threads that want the same entry take turns, so that only the first compiles it.
_turns: dict[str, forks.Lock] = {}


def fetch(name: str, source: str, toolchain: Sequence[str], build: Callable[[], Binary]) -> Binary:
    """The binary for `source`, from `build` if it is not stored yet.

    `toolchain` is all else that decides the result: compiler version, target and flags.
    """
    key = hashlib.sha256(json.dumps([name, source, *toolchain]).encode()).hexdigest()
    entry = cache_folder.folder() / f"{name[:40]}-{key[:32]}"
    with _turns.setdefault(str(entry), forks.Lock()):
        return _in_memory.get(entry) or _stored_or_built(entry, source, build)


def requested() -> set[Path]:
    """The entries that this process has asked for."""
    return set(map(Path, list(_turns)))


def is_stored(entry: Path) -> bool:
    return entry not in _in_memory and entry.is_dir()


def _stored_or_built(entry: Path, source: str, build: Callable[[], Binary]) -> Binary:
    cache, private = entry.parent, cache_folder.is_default()
    if private:
        try:
            cache_folder.make_private(cache)
        except OSError as error:
            return _kept_in_memory(entry, build(), error)
    if found := _read(entry, private):
        with contextlib.suppress(OSError):
            os.utime(entry)  # the least recently used are removed first
        return found
    limit = cache_folder.limit()
    binary = build()
    try:
        added = _publish(entry, source, binary, private)
    except OSError as error:
        return _kept_in_memory(entry, binary, error)
    cache_folder.account_for(cache, added, limit)
    return _read(entry, private) or binary


def _digest(binary: Binary) -> str:
    return hashlib.sha256(binary.code + f"{binary.symbol}\n{binary.log}".encode()).hexdigest()


def _read(entry: Path, private: bool) -> Binary | None:
    """With `private`, an entry that another user could have written counts as damaged."""
    try:
        if private and not cache_folder.is_private(entry.lstat()):
            return None
        facts = json.loads((entry / FACTS).read_bytes())
        binary = Binary((entry / BINARY).read_bytes(), facts["log"], facts["symbol"])
        return replace(binary, path=entry / BINARY) if _digest(binary) == facts["digest"] else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _publish(entry: Path, source: str, binary: Binary, private: bool) -> int:
    """Returns the entry's size."""
    facts = {"digest": _digest(binary), "symbol": binary.symbol, "log": binary.log}
    contents = {SOURCE: source.encode(), BINARY: binary.code, FACTS: json.dumps(facts).encode()}
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds code that will run
    scratch = Path(tempfile.mkdtemp(prefix=PARTIAL, dir=entry.parent))
    try:
        (new := scratch / NEW).mkdir(0o700 if private else 0o777)
        for name, content in contents.items():
            (new / name).write_bytes(content)
        try:
            if os.path.lexists(entry) and _read(entry, private) is None:
                entry.rename(scratch / DAMAGED)
            new.rename(entry)
        except FileNotFoundError:
            pass  # another process is replacing the damaged entry
        except OSError as error:
            another_was_first = error.errno in (errno.ENOTEMPTY, errno.EEXIST)
            if not another_was_first and _read(entry, private) is None:
                raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return sum(map(len, contents.values()))


def _kept_in_memory(entry: Path, binary: Binary, error: OSError) -> Binary:
    _in_memory[entry] = binary
    if _unusable.setdefault(entry.parent, error) is error:
        warnings.warn(
            f"soldx cannot write to its cache, {entry.parent} ({error.strerror or error}), so each "
            "process will compile its kernels again. Set SOLDX_CACHE_DIR to a writable folder.",
            stacklevel=2,
        )
    return binary
