"""The values and vectors of a tridiagonal or bidiagonal matrix that a reduction has left."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from .._architectures import WARP
from .._plan.launches import Launch, Target
from .._plan.model import ceil_div, round_up
from .kernels import Kernel
from .matrices import Matrices, real_of, scratch
from .products import tiling_for

LEAF = 16  # the largest order that is solved by iteration
_SLOT_THREADS, _BISECTION_THREADS = 64, 128
_MERGE_STATE_COLUMNS = 13


class Band(NamedTuple):
    """As `normalise_band` leaves it. Its values are to be multiplied by each of the scales."""

    entries: Matrices
    scales: Matrices
    is_bidiagonal: bool


def band_of(a: Matrices, is_bidiagonal: bool, scales: int = 2) -> Band:
    real = real_of(a.dtype)
    entries = scratch("band", real, a.count, a.cols, 2)
    return Band(entries, scratch("scales", real, a.count, scales), is_bidiagonal)


def bisect(band: Band, values: Matrices) -> Launch:
    threads, order = _BISECTION_THREADS, values.rows * (1 + band.is_bidiagonal)
    return Kernel("bisect", "bisect_band", threads, (threads, band.is_bidiagonal)).launch(
        values.count * ceil_div(values.rows, threads),
        *(values, band.entries, band.scales),
        shared_bytes=2 * round_up(order, 16) * values.dtype.itemsize,
    )


def divide_and_conquer(
    band: Band,
    values: Matrices,
    vectors: Mapping[str, Matrices | None],
    info: Matrices,
    target: Target,
    finishing: Callable[[str], Iterable[Launch]] = lambda kind: (),
) -> Iterator[Launch]:
    """`vectors` has each kind of `Merged` that the band has, and where it goes if it is wanted.

    The last kind gives the weights. Iterations that fail are added to `info`. What is
    `finishing` a kind comes before the next is made, so that its scratch is free by then.
    """
    n, count, real, squared = values.rows, values.count, values.dtype, band.is_bidiagonal
    shape, weights = "bidiagonal" if squared else "tridiagonal", [*vectors][-1]
    pairs = 1 << max(0, (ceil_div(n, LEAF) - 1).bit_length() - 1)
    leaf = ceil_div(n, 2 * pairs)
    parts = {kind: scratch(f"{kind} of leaves", real, count, n, leaf) for kind in vectors}
    yield Kernel(f"{shape}_parts", f"solve_{shape}_leaves", WARP).launch(
        count * 2 * pairs,
        *(band.entries, *parts.values(), info, pairs),
        shared_bytes=leaf * (len(parts) * leaf + 2) * real.itemsize,
    )

    def by_slots(header: str, function: str, *constants: object) -> Kernel:
        return Kernel(header, function, _SLOT_THREADS, (_SLOT_THREADS, *constants))

    state = scratch("merge state", real, count, n, _MERGE_STATE_COLUMNS)
    tiling = tiling_for(real, target)
    while pairs:
        size, is_last = ceil_div(n, pairs), pairs == 1
        blocks = count * pairs * ceil_div(size, _SLOT_THREADS)
        yield by_slots(f"{shape}_parts", f"deflate_{shape}").launch(
            count * pairs,
            *(band.entries, parts[weights], state, pairs),
            shared_bytes=3 * size * real.itemsize,
        )
        yield by_slots("merge", "find_roots", squared).launch(blocks, state, pairs)
        sorted_values = (
            (values, band.scales) if is_last else (band.entries, band.scales._replace(rows=0))
        )
        yield by_slots("merge", "settle_roots", squared).launch(
            blocks, state, *sorted_values, pairs, int(squared and is_last)
        )
        for kind, wanted in vectors.items():
            if wanted is None and (is_last or kind != weights):
                continue
            merges = scratch(f"{kind} of {pairs} merges", real, count, size, n).transposed()
            merged = scratch(f"{kind} of {pairs} pairs", real, count, n, size)
            merged = wanted if wanted and is_last else merged
            yield by_slots("merge", "form_merge_vectors", f"Merged::{kind}").launch(
                blocks, state, merges, pairs, shared_bytes=_SLOT_THREADS * (4 * real.itemsize + 16)
            )
            yield tiling.kernel("merge", "multiply_merges").launch(
                count * 2 * pairs * tiling.tiles(ceil_div(size, 2), size),
                *(merged, parts[kind], merges, state, pairs),
                shared_bytes=tiling.shared_bytes(parts[kind], merges),
            )
            parts[kind] = merged
            yield from finishing(kind) if is_last else ()
        pairs //= 2
