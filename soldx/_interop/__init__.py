"""Lets a function of NumPy and CuPy arrays take those of PyTorch, JAX, Dask and other libraries.

A front end asks `is_foreign` about each argument that it cannot describe, and if one is, hands
the whole call to `call`. That calls it back with views of the same memory, on the right device
and stream, and returns results of the arguments' kind. No library is imported until it is met.
"""

import importlib
import sys
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

from .._call import plain
from . import kinds, lending
from .kinds import is_foreign
from .lending import lasting_views, view_like

__all__ = ["BatchAxes", "call", "is_foreign", "lasting_views", "quickly", "view_like"]

# From the shape of each argument, how many of its leading axes are the batch. A number's is ().
BatchAxes = Callable[[Sequence[tuple[int, ...]]], Sequence[int]]


def call(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    *,
    name: str,
    batch_axes: BatchAxes | None = None,
    overwritten: Collection[int] = (),
    by_address: bool = False,
    identity: Hashable = None,
) -> Any:
    """`function(*arguments, **keywords)`, where some argument is foreign.

    An argument is an array of any kind, a list of them, `Pointers`, or plain data. The function
    returns arrays or None, in any nesting of tuples, lists and dicts. Of the keywords, `out` holds
    arrays to write to, and `stream` is the stream to run on: both may be None or absent.

    name: the function's, for messages.
    batch_axes: needed for Dask arrays, which are refused without it. Then the function must
        pickle, and it is first run on zeros with an empty batch, to learn its results' shapes.
        For that run any keyword `backend` is 'cpu', and any `check` is False.
    overwritten: the positions of the arguments that the function writes to.
    by_address: the function takes only the arrays' addresses. `overwritten` are those that it
        could write to. Of those, a read-only one on a GPU is passed as a copy, and one on the
        host as a read-only view, which the function must protect.
    identity: the same for calls of the same function. With it, and if the function notes its
        launches on `_call.tape`, a warm call on PyTorch's tensors repeats the launch directly.
    """
    out, stream = keywords.get("out"), keywords.get("stream")

    def general() -> Any:
        for value in arguments:
            plain.check(f"{name}: an argument", value)
        if (kind := kinds.common_kind(name, arguments)) != kinds.DASK:
            return lending.call(kind, function, arguments, keywords, name, overwritten, by_address)
        if batch_axes is None:
            raise TypeError(f"{name} takes no Dask array. Call it on each chunk, with map_blocks.")
        if overwritten or out is not None or stream is not None:
            raise ValueError(
                f"{name}: Dask arrays are lazy and immutable, so overwrite=, out= and stream= "
                "do not apply."
            )
        from . import chunked

        return chunked.call(function, arguments, keywords, name, batch_axes)

    if identity is None or stream is not None:
        return general()
    if out is None:
        values = [*arguments, *keywords.values()]
        return quickly((identity, *keywords), values, general, overwritten)
    targets = out if isinstance(out, tuple) else (out,)
    values = [*arguments, *targets, *{**keywords, "out": len(targets)}.values()]
    written = [*overwritten, *range(len(arguments), len(arguments) + len(targets))]
    return quickly((identity, *keywords, type(out)), values, general, written)


def quickly(
    identity: Hashable,
    values: Sequence[Any],
    general: Callable[[], Any],
    written: Collection[int] = (),
) -> Any:
    """`replay.call`, if PyTorch is in use."""
    if not _may_replay():
        return general()
    return sys.modules["soldx._interop.replay"].call(identity, values, general, written)


@kinds.constant_when_compiled
def _may_replay() -> bool:
    """Loads the module once, since an import statement would take a tenth of a warm call."""
    if "torch" not in sys.modules:
        return False
    if "soldx._interop.replay" not in sys.modules:
        importlib.import_module("soldx._interop.replay")
    return True
