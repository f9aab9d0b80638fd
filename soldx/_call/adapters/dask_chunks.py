"""Dask arrays: one lazy call for each chunk of the batch."""

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import dask.array as da
import numpy as np
from dask.array.core import common_blockdim
from dask.array.utils import meta_from_array
from dask.layers import ArraySliceDep

from ..._arrays import plain, trees
from ..._arrays.forms import describe
from .. import bind as any_kind
from ..operation import NUMBER_TYPES, Operation, Options, Parameter, signature


@dataclass(frozen=True)
class _OnChunks:
    """Stands between the operation and Dask, which would take some numbers for its own keys."""

    operation: Operation
    numbers: Mapping[int, Any]  # by position
    backend: str | None

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker loads it once, so that a fused function is not traced anew for each chunk."""
        return _loaded, (cloudpickle.dumps((self.operation, self.numbers, self.backend)),)

    def __call__(self, where: tuple[slice, ...], *chunks: Any) -> list[Any]:
        values = _in_one_place(chunks)
        for position, number in self.numbers.items():
            values.insert(position, number)
        try:
            return trees.leaves(
                any_kind.bind(self.operation, values, Options(backend=self.backend))
            )
        except Exception as error:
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


def _as_lazy(parameter: Parameter, value: Any) -> Any:
    """None for a number."""
    if parameter.takes_numbers and type(value) in NUMBER_TYPES:
        return None
    plain.check(parameter.name, value)
    if describe(value):
        return da.from_array(value, chunks=-1, asarray=False)
    array = da.asarray(value)
    plain.check_unmasked(parameter.name, array._meta)
    return array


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


def bind(operation: Operation, values: Sequence[Any], options: Options) -> Any:
    name = operation.name
    if options.overwrite or options.out is not None or options.stream is not None:
        raise ValueError(
            f"{name}: Dask arrays are lazy and immutable, so overwrite=, out= and stream= "
            "do not apply."
        )
    lazy = list(itertools.starmap(_as_lazy, zip(operation.parameters, values, strict=True)))
    numbers = {at: values[at] for at, array in enumerate(lazy) if array is None}
    typed = [type(numbers[at]) if at in numbers else array for at, array in enumerate(lazy)]
    computation, every_count, _ = signature(operation, typed)
    if computation.check_numbers:
        computation.check_numbers(values)
    arrays = [array for at, array in enumerate(lazy) if at not in numbers]
    counts = [count for at, count in enumerate(every_count) if at not in numbers]

    # Batch axes share their labels, from the right. Every other axis has its own, and one chunk.
    batch, labels = tuple(range(max(counts))), itertools.count(max(counts))
    indices = [
        (*batch[len(batch) - count :], *(next(labels) for _ in range(count, array.ndim)))
        for array, count in zip(arrays, counts, strict=True)
    ]
    batch_chunks, aligned = _aligned(arrays, counts)
    tuples = da.blockwise(
        _OnChunks(operation, numbers, options.backend),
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
    results = []
    for position, output in enumerate(computation.results):
        own = dict(enumerate(output.shape, len(batch)))
        meta = meta_from_array(like, len(batch) + len(own), output.dtype)
        pick, token = operator.itemgetter(position), f"{name}-result"
        results.append(
            da.blockwise(pick, (*batch, *own), tuples, batch, token=token, new_axes=own, meta=meta)
        )
    return computation.packaged(results)
