"""Launches that add up the problems' gradients of an array that they share.

The bits depend on the shapes alone, and the kernels' text on the precision alone.
"""

import functools
import itertools
import math
from typing import Any

from .._arrays.forms import Shape
from .._codegen.headers import Headers
from .._codegen.render import fill_in
from .._plan.launches import Address, KernelText, Launch, Place, Scratch, grid_for
from .._plan.model import ceil_div
from .._plan.scratch import scratch_place
from .ir.graph import DType
from .ir.operations import real_dtype
from .ir.ufuncs import TYPES

_THREADS = 128
_RUN = 64  # terms that one thread adds
_PARTIAL_ELEMENTS = 1 << 21  # of partial products, which are enough to fill a GPU
_TILE, _EXACT_SUM_BYTES = 4, 24  # as in batch_sums.cuh

_PARAMETERS = {
    "sum_part": "const T* terms, T* sums, Offset length, Offset parts, Offset inner, Offset adds",
    "multiply_part": "const T* a, const T* b, T* sums, Offset rows, Offset parts, Offset m, "
    "Offset n",
    "add_rows": "const T* terms, const Offset* rows, ExactSum* sums, T* table, Offset width, "
    "Offset bits, Offset phase",
}


@functools.cache
def _kernel(function: str, dtype: DType) -> KernelText:
    headers, name = Headers("fuse/batch_sums.cuh"), f"gradient_{function}"
    given = {"function": function, "parameters": _PARAMETERS[function].split(", ")}
    text = fill_in(
        "batch_sums.cu.jinja", kernel=name, detail=headers.namespace, real=TYPES[dtype], **given
    )
    return KernelText(f"{headers.text}\n{text}", name, is_independent=True)


def _launch(function: str, table: Place, count: int, *arguments: Any) -> list[Launch]:
    kernel, grid = _kernel(function, real_dtype(table.form.dtype)), ceil_div(count, _THREADS)
    label = "sums a gradient over the batch"
    return (
        [Launch(kernel, grid_for(grid), _THREADS, 0, (*arguments, count), label)] if count else []
    )


def _address(place: Place) -> Address:
    return Address(place.buffer, place.offset)


def _reals(place: Place) -> int:
    return math.prod(place.form.shape) * (1 + (place.form.dtype.kind == "c"))


def cleared(total: Place) -> list[Launch]:
    """Here and below, every array is packed in C order."""
    return _launch("sum_part", total, _reals(total), *[_address(total)] * 2, 0, 1, 1, 0)


def added(terms: Place, total: Place, adds: bool) -> list[Launch]:
    """Sums `terms` over the axes along which `total` broadcasts, onto what it holds if `adds`."""
    shape: Shape = terms.form.shape
    kept = (1,) * (len(shape) - len(total.form.shape)) + total.form.shape
    axes = [(n != own, n) for n, own in zip(shape, kept, strict=True) if n > 1]
    steps, outer, inner = [], 1, _reals(terms)
    for is_summed, group in itertools.groupby(axes, lambda axis: axis[0]):
        inner //= (length := math.prod(n for _, n in group))
        while is_summed and length > 1:
            steps.append((outer, length, length := ceil_div(length, _RUN), inner))
        outer *= length
    steps = steps or [(1, 1, 1, _reals(terms))]
    launches, source, size = [], _address(terms), real_dtype(total.form.dtype).itemsize
    for at, (outer, *sizes) in enumerate(steps, 1):
        count, is_last = outer * math.prod(sizes[1:]), at == len(steps)
        target = _address(total) if is_last else Address(Scratch(f"sums {at}", count * size))
        launches += _launch("sum_part", total, count, source, target, *sizes, int(adds and is_last))
        source = target
    return launches


def fixed_bytes(total: Place) -> int:
    """The most scratch that the functions below take, however short the batch."""
    return max(_reals(total), _PARTIAL_ELEMENTS) * _EXACT_SUM_BYTES


def products_added(a: Place, b: Place, total: Place, adds: bool) -> list[Launch]:
    """As `added`, for the terms `a.mT @ b`, which are real."""
    rows, (m, n) = math.prod(a.form.shape[:-1]), total.form.shape
    parts = max(1, min(ceil_div(rows, _RUN), _PARTIAL_ELEMENTS // (m * n)))
    partial = scratch_place("partial products", (parts, m, n), total.form.dtype, total.form.device)
    count = parts * ceil_div(m, _TILE) * ceil_div(n, _TILE)
    arrays = map(_address, (a, b, partial))
    launches = _launch("multiply_part", total, count, *arrays, rows, parts, m, n)
    return launches + added(partial, total, adds)


def rows_added(terms: Place, rows: Place, table: Place) -> list[Launch]:
    """For each element of `rows` that is not negative, adds its terms to that row of the table."""
    count = math.prod(rows.form.shape)
    sums = Scratch("exact sums", _reals(table) * _EXACT_SUM_BYTES)
    arrays = _address(terms), _address(rows), Address(sums), _address(table)
    sizes = _reals(terms) // count, 62 - count.bit_length()
    return [
        launch
        for phase, each in enumerate((table, terms, terms, table))
        for launch in _launch("add_rows", table, _reals(each), *arrays, *sizes, phase)
    ]
