"""htev for long matrices: bisection, or divide and conquer whose merges are products."""

from collections.abc import Iterator

from .._plan.estimate import PROCESSORS
from .._plan.launches import Launch, Target
from .._spec import Spec
from .bands import Band, bisect, divide_and_conquer
from .driver import Operands, Way
from .kernels import Kernel
from .matrices import scratch

_THREADS = 256


def variants(spec: Spec, count: int, target: Target) -> list[Way]:
    ways = {"no_vectors": [Way("bisection")], "all_vectors": [Way("merges")]}
    return ways.get(spec.job, [])


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    return (schedule == "general" and spec.m > 64) or (spec.m > 256 and count < PROCESSORS)


def launches(spec: Spec, operands: Operands, way: Way, target: Target) -> Iterator[Launch]:
    (d, e), written = (operands.read[name] for name in "de"), operands.written
    entries, scales = (
        scratch("band", d.dtype, d.count, d.rows, 2),
        scratch("scales", d.dtype, d.count, 1),
    )
    band, info = Band(entries, scales, is_bidiagonal=False), written["info"]
    yield Kernel("tridiagonal_parts", "take_tridiagonal", _THREADS, (_THREADS,)).launch(
        d.count, entries, scales, d, e, written["e"], info
    )
    if spec.has_vectors:
        vectors = {"eigenvectors": written["v"]}
        yield from divide_and_conquer(band, written["d"], vectors, info, target)
    else:
        yield bisect(band, written["d"])
