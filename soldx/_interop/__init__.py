"""Lets a function of NumPy and CuPy arrays take those of PyTorch, JAX, Dask and other libraries.

A front end asks `is_foreign` about each argument that it cannot describe, and if one is, hands
the whole call to `call`. That calls it back with views of the same memory, on the right device
and stream, and returns results of the arguments' kind. No library is imported until it is met.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

from . import kinds, lending
from .kinds import is_foreign
from .lending import lasting_views, view_like

__all__ = ["BatchAxes", "call", "is_foreign", "lasting_views", "view_like"]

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
    returns an array, None, or a tuple of those, which may be named. Of the keywords, `out` holds
    arrays to write to, and `stream` is the stream to run on: both may be None or absent.

    name: the function's, for messages.
    batch_axes: needed for Dask arrays, which are refused without it. Then the function must
        pickle, and it is first run on zeros with an empty batch, to learn its results' shapes.
        For that run any keyword `backend` is 'cpu', and any `check` is False.
    overwritten: the positions of the arguments that the function writes to.
    by_address: the function takes only the arrays' addresses, and may write to any of them.
    identity: the same for calls of the same function. With it, and if the function notes its
        launches on `_call.tape`, a warm call on PyTorch's tensors repeats the launch directly.
    """
    kind = kinds.common_kind(name, arguments)

    def lent() -> Any:
        return lending.call(kind, function, arguments, keywords, name, overwritten, by_address)

    has_own_place = (
        overwritten or keywords.get("out") is not None or keywords.get("stream") is not None
    )
    if kind == kinds.TORCH and identity is not None and not has_own_place:
        from . import replay

        return replay.call((identity, *keywords), [*arguments, *keywords.values()], lent)
    if kind != kinds.DASK:
        return lent()
    if batch_axes is None:
        raise TypeError(f"{name} takes no Dask array. Call it on each chunk, with map_blocks.")
    if has_own_place:
        raise ValueError(
            f"{name}: Dask arrays are lazy and immutable, so overwrite=, out= and stream= "
            "do not apply."
        )
    from . import chunked

    return chunked.call(function, arguments, keywords, name, batch_axes)
