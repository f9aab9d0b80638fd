"""Compiles many kernels at once."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


def _step_back() -> None:
    if sys.platform == "linux":  # where this affects one thread, and not the process
        with contextlib.suppress(OSError):
            os.nice(5)


def usable_cores() -> int:
    """Those that this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


class _Builders(ThreadPoolExecutor):
    def submit(self, build: Callable[..., Any], /, *args: Any, **keywords: Any) -> Future[Any]:
        """Once the main thread has ended, Python's pools take no work, so the caller does it."""
        try:
            return super().submit(build, *args, **keywords)
        except RuntimeError:
            future: Future[Any] = Future()
        try:
            future.set_result(build(*args, **keywords))
        except Exception as error:
            future.set_exception(error)
        return future


@contextlib.contextmanager
def builders(count: int | None = None, is_urgent: bool = False) -> Iterator[ThreadPoolExecutor]:
    """By default one for each core. Work that has not begun is dropped on leaving. They yield to
    other work unless it `is_urgent`, as when a call waits for its kernels.

    Threads are enough, since compilers run without the GIL. Processes would import the caller's
    main module again, and so rerun a script that has no `__main__` guard.
    """
    pool = _Builders(count or usable_cores(), "soldx-builder", None if is_urgent else _step_back)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # so that results are saved at once
