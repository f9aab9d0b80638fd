"""Runs a batch of host arrays on copies, a piece at a time, so that it may pass device memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import tables, transfer
from .forms import Array, view_at

# Of a piece's inputs and results together. Copies of this size already run at the link's speed.
_PIECE_BYTES = 1 << 28

Box = tuple[slice, ...]  # a range of each batch axis


def _count(box: Box) -> int:
    return math.prod(axis.stop - axis.start for axis in box)


def _cut(box: Box, most: int) -> tuple[Box, Box]:
    """Cuts a box of more than `most` problems in two, across its first long axis."""
    index, axis = next((i, axis) for i, axis in enumerate(box) if axis.stop - axis.start > 1)
    middle = axis.start + max(1, most // _count(box[index + 1 :]))
    before, after = box[:index], box[index + 1 :]
    return (*before, slice(axis.start, middle), *after), (*before, slice(middle, axis.stop), *after)


def cover(batch: tuple[int, ...], most: int, run: Callable[[Box], None]) -> None:
    """Calls `run` on boxes of at most `most` problems that tile the batch.

    If it runs out of memory, that box and all later ones are halved, down to one problem.
    """
    waiting = [tuple(slice(0, extent) for extent in batch)] if math.prod(batch) else []
    while waiting:
        box = waiting.pop()
        if (count := _count(box)) > max(1, most):
            waiting += reversed(_cut(box, most))
            continue
        try:
            run(box)
        except MemoryError:
            if count == 1:
                raise
            most = count // 2
            waiting.append(box)


def _host_view(array: Array) -> Any:
    """For separate arrays, a list of views."""
    is_direct = array.form.reach == "direct"
    return view_at(array.address, array.form) if is_direct else tables.host_views(array)


def _part(view: Any, batch_axes: int, box: Box) -> Any:
    """Its problems in the box."""
    if isinstance(view, list):
        return view if len(view) == 1 else view[box[-1]]
    own = zip(box[len(box) - batch_axes :], view.shape, strict=False)
    return view[(*(slice(None) if extent == 1 else axis for axis, extent in own), ...)]


def run_on_copies(
    function: Callable[[list[Any]], Sequence[Any]],
    inputs: Sequence[Array],
    batch_axes: Sequence[int],
    targets: Sequence[Array],
    batch: tuple[int, ...],
    device: int,
) -> None:
    """Fills host `targets` with what `function` gives for packed copies of `inputs` on `device`.

    `batch_axes` counts each input's leading axes, which broadcast to `batch`. One with none is
    copied only once. A piece is written back only when all of its results are on the host.
    """
    counted = list(zip(inputs, batch_axes, strict=True))
    problem_bytes = sum(
        math.prod(array.form.shape[count:]) * array.form.dtype.itemsize
        for array, count in [*counted, *((target, len(batch)) for target in targets)]
        if count
    )
    sources, destinations = list(map(_host_view, inputs)), list(map(_host_view, targets))
    whole: dict[int, Any] = {}

    def copy_of(position: int, box: Box) -> Any:
        view, count = sources[position], batch_axes[position]
        if count:
            return transfer.packed_copy(np.asarray(_part(view, count, box)), device)
        if position not in whole:
            whole[position] = transfer.packed_copy(view, device)
        return whole[position]

    def run(box: Box) -> None:
        results = function([copy_of(position, box) for position in range(len(inputs))])
        for values, target in zip(list(map(transfer.fetched, results)), destinations, strict=True):
            part = _part(target, len(batch), box)
            pairs = zip(part, values, strict=True) if isinstance(part, list) else [(part, values)]
            for destination, source in pairs:
                np.copyto(destination, source)

    cover(batch, _PIECE_BYTES // max(1, problem_bytes), run)
