"""The cache's folder: where it is, who may write to it, and what is removed from it."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .._system import files
from .._system.templates import IS_CHECKOUT, TEMPLATES

SOURCE, BINARY, FACTS = FILES = "source.cu", "binary", "facts.json"
PARTIAL = ".partial-"  # begins the name of a folder in which an entry is being made
NEW, DAMAGED = "new", "damaged"  # in that folder
ABANDONED_SECONDS = 3600  # writing an entry takes milliseconds
DEFAULT_LIMIT = 2 << 30
_HEADROOM = 1 / 16  # of the limit: what a process may add before it measures the folder again

_ENTRY_NAME = re.compile(r"\w{1,40}-[0-9a-f]{32}")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", re.IGNORECASE)

_room: dict[tuple[Path, int], float] = {}  # bytes left to add unmeasured, by folder and limit


class Entry(NamedTuple):
    used: float  # when it was last read or written
    path: Path
    bytes: int


def is_default() -> bool:
    return not os.environ.get("SOLDX_CACHE_DIR")


def folder() -> Path:
    if chosen := files.named_by("SOLDX_CACHE_DIR"):
        return chosen
    if IS_CHECKOUT:
        local = TEMPLATES.parent / "generated_cache"
        if _is_mine((local if local.exists() else TEMPLATES).stat()):
            return local
    return files.user_cache()


def _is_mine(status: os.stat_result) -> bool:
    return not hasattr(os, "geteuid") or status.st_uid == os.geteuid()


def is_private(status: os.stat_result) -> bool:
    """Whether nobody else can have put anything in a folder. Windows has no such modes."""
    return not hasattr(os, "geteuid") or (_is_mine(status) and not status.st_mode & 0o077)


def make_private(cache: Path) -> None:
    """Closes the folder to other users, or raises OSError. It holds code that will run."""
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = cache.stat()
    if not _is_mine(status):
        raise PermissionError("it belongs to another user")
    if not is_private(status):
        cache.chmod(stat.S_IMODE(status.st_mode) & 0o700)
        if not is_private(cache.stat()):
            raise PermissionError("its file system cannot close it to other users")


def limit() -> int:
    """The bytes that the cache keeps under."""
    if not (text := os.environ.get("SOLDX_CACHE_SIZE", "").strip()):
        return DEFAULT_LIMIT
    if not (found := _SIZE.fullmatch(text)):
        raise ValueError(f"SOLDX_CACHE_SIZE must be a size such as 500M or 4G, but it is {text!r}")
    return int(float(found[1]) * (1 << 10 * " kmgt".index((found[2] or " ").lower())))


def _children(parent: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(parent) as children:
            return list(children)
    except OSError:
        return []


def _folders(parent: Path) -> Iterator[os.DirEntry[str]]:
    return (child for child in _children(parent) if child.is_dir(follow_symlinks=False))


def entries(cache: Path) -> list[Entry]:
    """Least recently used first. A link, or a folder that holds anything else, is no entry."""
    found = []
    for child in _folders(cache):
        if _ENTRY_NAME.fullmatch(child.name):
            held = _children(path := Path(child.path))
            if all(file.name in FILES for file in held):
                with contextlib.suppress(OSError):  # another process removed it
                    size = sum(file.stat(follow_symlinks=False).st_size for file in held)
                    found.append(Entry(child.stat().st_mtime, path, size))
    return sorted(found)


def _remove(entry: Path) -> bool:
    """Never recursive. A reader that meets half an entry takes it for a damaged one."""
    try:
        for name in FILES:
            (entry / name).unlink(missing_ok=True)
        entry.rmdir()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def _remove_abandoned(cache: Path) -> None:
    """What processes left when they were killed."""
    for child in _folders(cache):
        with contextlib.suppress(OSError):
            if (
                child.name.startswith(PARTIAL)
                and time.time() - child.stat().st_mtime > ABANDONED_SECONDS
            ):
                for inner in _folders(scratch := Path(child.path)):
                    if inner.name in (NEW, DAMAGED):
                        _remove(Path(inner.path))
                scratch.rmdir()


def clear(cache: Path) -> list[Entry]:
    """Removes the entries and nothing else, and returns those that went."""
    _remove_abandoned(cache)
    return [entry for entry in entries(cache) if _remove(entry.path)]


def account_for(cache: Path, added: int, most: int) -> None:
    """Call it after storing `added` bytes. The least recently used entries make room."""
    room = _room.get((cache, most), 0) - added
    if room < 0:
        _remove_abandoned(cache)
        found, room = entries(cache), most * _HEADROOM
        total = sum(entry.bytes for entry in found)
        for entry in found:
            if total + room > most and _remove(entry.path):
                total -= entry.bytes
    _room[cache, most] = room
