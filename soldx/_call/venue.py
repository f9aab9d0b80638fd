"""Settles where a call runs."""

from contextlib import AbstractContextManager
from typing import Any

from .. import _backends
from .._backends import cuda
from .arrays import HOST


def venue(
    backend: str | None, device: int, stream: Any
) -> tuple[str, AbstractContextManager[None] | None]:
    """The backend for arrays on `device`, and a context to run in unless the present one serves."""
    backend = _backends.resolve(_backends.requested(backend), device != HOST)
    if backend != "cuda":
        if stream is not None:
            raise ValueError(
                f"stream= applies to the cuda backend, but this call runs on {backend}"
            )
    elif stream is not None or device not in (HOST, cuda.current_device()):
        return backend, cuda.using(cuda.current_device() if device == HOST else device, stream)
    return backend, None
