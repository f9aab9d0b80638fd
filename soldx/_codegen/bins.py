"""Launches that sort a batch into bins by each problem's own size, and clear the results' padding.

Each bin is then run by a kernel of one fixed size, which finds its problems in a list. So the host
never reads a size, and a problem's bits do not depend on its neighbours.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._arrays.forms import Shape
from .._arrays.layout import lay
from .._plan.launches import Address, KernelText, Launch, Place, Scratch, grid_for
from .._plan.model import ceil_div, round_up
from .headers import Headers
from .render import fill_in

BAD_SIZE = "the size is negative or past the padding"

_THREADS = 256
_MOST_BINS, _MOST_RESULTS = 64, 5  # as in sizes/bins.cuh
_MEMBER_BYTES, _LENGTH_BYTES, _WORD_BYTES, _CHUNK_WORDS = 16, 8, 4, 4
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}


def top_of(size: int) -> int:
    """The largest in the bin of this size: 4, 8, 12, 16, 24, ... 64, and then four an octave."""
    step = 4 if size <= 16 else max(8, 1 << (size - 1).bit_length() - 3)
    return round_up(max(size, 1), step)


def tops_to(bound: int) -> list[int]:
    tops = [top_of(0)]
    while tops[-1] < bound:
        tops.append(top_of(tops[-1] + 1))
    return tops


def strided(element: str, place: Place, axes: int, batch: Shape) -> tuple[str, Address]:
    """The type and the value of a kernel's parameter, for an array that may lie in any way."""
    layout, (within, between) = lay(place.form, axes, batch, may_be_compact=False)
    kind = f"StridedArray<{element}, 1, 1, true, false, Reach::{layout.reach}, {layout.rank}>"
    return kind, Address(place.buffer, place.offset, (*(*within, 0, 0)[:2], *between))


@functools.lru_cache(64)
def _kernel(name: str, *sizes: str) -> KernelText:
    headers = Headers("sizes/bins.cuh")
    text = fill_in("bins.cu.jinja", kernel=name, detail=headers.namespace, sizes=sizes)
    return KernelText(f"{headers.text}\n{text}", name, is_independent=not sizes)


def _words(place: Place) -> int:
    return math.prod(place.form.shape) * place.form.dtype.itemsize // _WORD_BYTES


def _cleared(start: Address, words: int) -> Launch:
    grid = grid_for(ceil_div(words, _THREADS * _CHUNK_WORDS))
    return Launch(_kernel("soldx_clear"), grid, _THREADS, 0, (start, words))


def of_sizes(place: Place, batch: Shape) -> tuple[str, Address]:
    """As `strided`, for an integer of any type for each problem."""
    sign = "unsigned" if place.form.dtype.kind == "u" else "signed"
    return strided(f"const {sign} {_INTEGERS[place.form.dtype.itemsize]}", place, 0, batch)


class Sorting(NamedTuple):
    launches: list[Launch]
    lists: list[tuple[Address, Address]]  # for each bin, its members and their number


def sorting(
    sizes: Sequence[Place],
    bounds: tuple[int, int],
    tops: Sequence[int],
    results: Sequence[Place],
    batch: Shape,
) -> Sorting:
    """`sizes` are the rows and the columns. A problem's bin is the first that holds the larger.

    The results are packed. They are left as zeros, or with all bits set where a size is bad.
    """
    if len(tops) > _MOST_BINS:
        raise ValueError(f"sizes= serves up to {tops[_MOST_BINS - 1]} rows and columns.")
    count = math.prod(batch)
    members = Scratch("members", len(tops) * count * _MEMBER_BYTES)
    lengths = Scratch("lengths", len(tops) * _LENGTH_BYTES)
    launches = [_cleared(Address(r.buffer, r.offset), _words(r)) for r in results if _words(r)]
    launches.append(_cleared(Address(lengths), lengths.bytes // _WORD_BYTES))

    kinds, given = zip(*(of_sizes(place, batch) for place in sizes), strict=True)
    bins = np.zeros(4 + _MOST_BINS, np.int32)
    bins[: 3 + len(tops)] = *bounds, len(tops), *tops
    words = [Address(r.buffer, r.offset, (_words(r) // count,)) for r in results]
    words += [Address(lengths, 0, (0,))] * (_MOST_RESULTS - len(words))
    arguments = *given, bins, *words, Address(members), Address(lengths), count
    grid = grid_for(ceil_div(count, _THREADS))
    launches.append(Launch(_kernel("soldx_sort_sizes", *kinds), grid, _THREADS, 0, arguments))
    lists = [
        (Address(members, at * count * _MEMBER_BYTES), Address(lengths, at * _LENGTH_BYTES))
        for at in range(len(tops))
    ]
    return Sorting(launches, lists)
