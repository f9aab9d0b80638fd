"""Dask arrays: one lazy call for each chunk of the batch."""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask.array as da
import numpy as np
from dask.array.core import common_blockdim
from dask.array.utils import meta_from_array
from dask.layers import ArraySliceDep

from .._call import plain, structure
from .._call.arrays import describe
from .._errors import listed

_PROBING = {"backend": "cpu", "check": False}


@dataclass(frozen=True)
class _OnChunks:
    """Stands between the function and Dask, which would take some constants for its own keys."""

    function: Callable[..., Any]
    constants: Mapping[int, Any]  # the arguments that are no arrays, by position
    keywords: Mapping[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker loads it once, so that a fused function is not traced anew for each chunk."""
        return _loaded, (cloudpickle.dumps((self.function, self.constants, self.keywords)),)

    def run(self, arrays: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        arguments = list(arrays)
        for position, value in self.constants.items():
            arguments.insert(position, value)
        return self.function(*arguments, **keywords)

    def __call__(self, where: tuple[slice, ...], *chunks: Any) -> list[Any]:
        try:
            return structure.leaves(self.run(_in_one_place(chunks), self.keywords))
        except np.linalg.LinAlgError as error:
            if where:
                ranges = ", ".join(f"{axis.start}:{axis.stop}" for axis in where)
                error.add_note(f"Problems are counted within the chunk [{ranges}] of the batch.")
            raise


@functools.lru_cache(maxsize=32)
def _loaded(state: bytes) -> _OnChunks:
    return _OnChunks(*cloudpickle.loads(state))


def _in_one_place(chunks: Sequence[Any]) -> list[Any]:
    """A host array that goes with chunks on a GPU joins them there."""
    arrays = [np.asarray(chunk) if isinstance(chunk, np.generic) else chunk for chunk in chunks]
    model = next((a for a in arrays if not isinstance(a, np.ndarray) and describe(a)), None)
    return arrays if model is None else [np.asarray(array, like=model) for array in arrays]


def as_lazy(value: Any) -> Any:
    """None for what is no array."""
    if isinstance(value, list | tuple):
        value = da.asarray(value)
    if isinstance(value, da.Array):
        plain.check_unmasked("a Dask array", value._meta)
        return value
    return da.from_array(value, chunks=-1, asarray=False) if describe(value) else None


def _check_batch(name: str, batches: Sequence[tuple[Any, ...]]) -> None:
    for extents in itertools.zip_longest(*map(reversed, batches), fillvalue=1):
        if len({extent for extent in extents if extent > 1 or extent == 0}) > 1:  # NaN is unknown
            raise ValueError(f"{name}: the batch axes do not broadcast: {listed(batches, 'and')}.")


def _probe(task: _OnChunks, arrays: Sequence[Any], counts: Sequence[int]) -> Any:
    """The result for an empty batch. Wrong shapes and dtypes are refused here, at once."""
    zeros = [
        np.broadcast_to(np.zeros((), array.dtype), (0,) * count + array.shape[count:])
        for array, count in zip(arrays, counts, strict=True)
    ]
    return task.run(zeros, {key: _PROBING.get(key, value) for key, value in task.keywords.items()})


def _aligned(arrays: Sequence[Any], counts: Sequence[int]) -> tuple[tuple[Any, ...], list[Any]]:
    """The batch's chunks, and the arrays cut into them, with each problem in one piece.

    Dask's own `unify_chunks` is missing under `array.query-planning`.
    """
    own = [array.chunks[:count] for array, count in zip(arrays, counts, strict=True)]
    common = [
        common_blockdim([chunks for chunks in axis if sum(chunks) != 1] or [(1,)])
        for axis in itertools.zip_longest(*map(reversed, own), fillvalue=(1,))
    ][::-1]
    aligned = []
    for array, count in zip(arrays, counts, strict=True):
        wanted = [*common[len(common) - count :], *((extent,) for extent in array.shape[count:])]
        changes = {
            axis: (1,) if extent == 1 else chunks
            for axis, (extent, chunks) in enumerate(zip(array.shape, wanted, strict=True))
            if not np.isnan(extent) and array.chunks[axis] not in (chunks, (1,))
        }
        aligned.append(array.rechunk(changes) if changes else array)
    return tuple(common), aligned


def call(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    name: str,
    batch_axes: Callable[[Sequence[tuple[int, ...]]], Sequence[int]],
) -> Any:
    lazy = list(map(as_lazy, arguments))
    every_count = batch_axes([() if array is None else array.shape for array in lazy])
    arrays = [array for array in lazy if array is not None]
    counts = [count for count, array in zip(every_count, lazy, strict=True) if array is not None]
    if any(np.isnan(a.shape[count:]).any() for a, count in zip(arrays, counts, strict=True)):
        raise ValueError(f"{name}: a problem's shape is unknown. Use .compute_chunk_sizes().")
    _check_batch(name, [a.shape[:count] for a, count in zip(arrays, counts, strict=True)])
    constants = {i: arguments[i] for i, array in enumerate(lazy) if array is None}
    task = _OnChunks(function, constants, dict(keywords))
    model = _probe(task, arrays, counts)

    # Batch axes share their labels, from the right. Every other axis has its own, and one chunk.
    batch, labels = tuple(range(max(counts))), itertools.count(max(counts))
    indices = [
        (*batch[len(batch) - count :], *(next(labels) for _ in range(count, array.ndim)))
        for array, count in zip(arrays, counts, strict=True)
    ]
    batch_chunks, aligned = _aligned(arrays, counts)
    tuples = da.blockwise(
        task,
        batch,
        ArraySliceDep(batch_chunks),
        batch,
        *itertools.chain(*zip(aligned, indices, strict=True)),
        token=name,
        concatenate=True,
        align_arrays=False,
        adjust_chunks=dict(enumerate(batch_chunks)),
        meta=np.empty((0,) * len(batch), object),
    )
    like = next((a._meta for a in arrays if not isinstance(a._meta, np.ndarray)), np.empty(0))

    def field(position: int, empty: Any) -> Any:
        own = dict(enumerate(empty.shape[len(batch) :], len(batch)))
        meta = meta_from_array(like, empty.ndim, empty.dtype)
        pick = operator.itemgetter(position)
        return da.blockwise(
            pick, (*batch, *own), tuples, batch, token=f"{name}-result", new_axes=own, meta=meta
        )

    return structure.rebuilt(model, itertools.starmap(field, enumerate(structure.leaves(model))))
