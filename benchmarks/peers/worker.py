"""A child process that owns the GPU, so that a crash or a hang costs one measurement only."""

import importlib
import multiprocessing
import os
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from .problems import Case, Peer

_BATCHED = ("soldx", "soldx_rows", "soldx_headline")
_MODULES = {"host": f"{__package__}.host", "soldx_embedded": f"{__package__}.embedded"}
COLUMNS = ("thread", "block", "tuned", *_BATCHED, *_MODULES)


def peers(case: Case, column: str) -> list[Peer]:
    if column in ("thread", "block", "tuned"):
        from . import dx

        return dx.peers(case, column)
    if column in _BATCHED:
        from . import batched

        return batched.peers(case, column)
    module = importlib.import_module(_MODULES.get(column, column))
    return list(module.peers(case))


def measure(case: Case, column: str, name: str) -> dict[str, Any]:
    from . import timing

    return timing.measure(case, next(p for p in peers(case, column) if p.name == name))


def environment() -> dict[str, Any]:
    from . import timing

    return timing.environment()


def become_builder() -> None:
    """Keep builds off the GPU and out of the driver's cache, and behind the timing process."""
    os.environ.update(CUDA_VISIBLE_DEVICES="", CUDA_CACHE_DISABLE="1")
    os.nice(10)


def _serve(pipe: Connection) -> None:
    import cupy as cp

    while True:
        function, args = pipe.recv()
        try:
            pipe.send((function(*args), ""))
        except Exception as error:
            cp.cuda.runtime.deviceSynchronize()  # raises, and ends us, if the context is lost
            pipe.send((None, f"{type(error).__name__}: {error}"))


class Worker:
    def __init__(self) -> None:
        self._child: tuple[BaseProcess, Connection] | None = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def _stop(self) -> None:
        if self._child:
            self._child[0].kill()
            self._child[0].join()
            self._child = None

    def call(self, timeout: float, function: Callable[..., Any], *args: object) -> Any:
        if not self._child:
            ours, theirs = multiprocessing.Pipe()
            process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs,))
            process.start()
            theirs.close()
            self._child = process, ours
        pipe = self._child[1]
        try:
            pipe.send((function, args))
            if not pipe.poll(timeout):
                raise TimeoutError(f"no result after {timeout:g} s")
            result, error = pipe.recv()
        except (EOFError, OSError) as lost:
            self._stop()
            raise RuntimeError(str(lost) or "the GPU process crashed") from None
        if error:
            raise RuntimeError(error)
        return result
