"""`soldx cache`."""

import time
from argparse import Namespace

from .._backends import cache_folder
from .output import amount


def _counted(entries: list[cache_folder.Entry]) -> str:
    return f"{len(entries)} kernel(s), {amount(sum(entry.bytes for entry in entries))}"


def size() -> str:
    folder, limit = cache_folder.folder(), amount(cache_folder.limit())
    return f"{_counted(cache_folder.entries(folder))} of at most {limit}, in {folder}"


def cache(options: Namespace) -> None:
    """Measure, list or clear the cache of compiled kernels."""
    folder = cache_folder.folder()
    if options.action == "size":
        print(size())
    elif options.action == "list":
        for entry in reversed(cache_folder.entries(folder)):
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used))
            print(f"{used}  {amount(entry.bytes):>10}  {entry.path}")
    else:
        before = set(cache_folder.entries(folder))
        print(f"Removed {_counted(cache_folder.clear(folder))}, from {folder}")
        if left := [entry for entry in cache_folder.entries(folder) if entry in before]:
            raise OSError(f"{_counted(left)} could not be removed. Is {folder} writable?")
