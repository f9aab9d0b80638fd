"""Where a kernel runs: on a GPU, or as the same text on the CPU."""

import os
from typing import Protocol

from .._errors import suggestion
from . import cuda

NAMES = ("cuda", "cpu", "emulate")

Extent = tuple[int, int, int]


class Program(Protocol):
    """A kernel that is ready to run."""

    def launch(
        self, grid: Extent, block: Extent, shared_bytes: int, arguments: int, stream: int = 0
    ) -> None:
        """`arguments` is the address of a table of `Arguments`, and `stream` a GPU's handle."""


def requested(backend: str | None) -> str | None:
    """The backend that an argument or else SOLDX_BACKEND names, if either does."""
    given = backend if backend is not None else os.environ.get("SOLDX_BACKEND") or None
    if given is None or given in NAMES:
        return given
    if (name := str(given).strip().lower()) in NAMES:
        return name
    origin = "backend" if backend is not None else "SOLDX_BACKEND"
    raise ValueError(f"{origin} is {given!r}, which is not known. {suggestion(given, NAMES)}")


def default_backend() -> str:
    """Where host arrays run: SOLDX_BACKEND if set, else 'cuda' if there is a GPU, else 'cpu'."""
    return requested(None) or ("cuda" if cuda.is_available() else "cpu")


def resolve(backend: str | None, on_device: bool) -> str:
    """The backend for a call, given what `requested` returned and where the arrays are."""
    if not on_device:
        return backend or default_backend()
    if backend not in (None, "cuda"):
        raise ValueError(
            f"the {backend} backend needs host arrays, but these are on a GPU. "
            "Copy them with .get(), or use backend='cuda'."
        )
    return "cuda"
