"""heev for large matrices: one reduction, then bisection, or divide and conquer and products."""

from collections.abc import Iterator

from .._architectures import WARP
from .._plan.launches import Launch, Target
from .._plan.model import ceil_div, round_up
from .._spec import Spec
from .bands import band_of, bisect, divide_and_conquer
from .crews import TILE, Crew, crews
from .driver import Operands
from .kernels import Kernel
from .matrices import Matrices, scratch
from .products import apply_reflectors

# By an element's bytes: the order from which it beats rows in registers on an H100.
_LEAST_WITH_VECTORS = {4: 112, 8: 76, 16: 72}


def hermitian_eigen(
    a: Matrices, w: Matrices, vectors: Matrices | None, info: Matrices, crew: Crew, target: Target
) -> Iterator[Launch]:
    """Of a's lower triangle. `vectors` may be the same memory as a."""
    n, band = a.rows, band_of(a, is_bidiagonal=False)
    reflectors = scratch("reflectors", a.dtype, a.count, n, n if vectors else 0)
    tau = scratch("tau", a.dtype, a.count, n)

    tiles, warps = ceil_div(n, TILE), crew.blocks * crew.threads // WARP
    triangle = tiles * (tiles + 1) // 2
    sums, panel = (n, triangle * TILE, (warps + tiles) * TILE, warps), (tiles * TILE**2,)
    parts = [sums, panel, *[(TILE**2,)] * triangle]
    arguments = a, band.entries, band.scales, reflectors, tau, info
    kernel = Kernel("tridiagonalise", "tridiagonalise", crew.threads)
    yield from crew.launches(kernel, arguments, tiles * TILE, parts, target)
    if vectors is None:
        yield bisect(band, w)
    else:
        yield from divide_and_conquer(band, w, {"eigenvectors": vectors}, info, target)
        yield from apply_reflectors(reflectors, tau, vectors, target)


def variants(spec: Spec, count: int, target: Target) -> list[Crew]:
    size = spec.dtype.itemsize
    return crews(count, spec.m**2 // 2 * size, lambda _: round_up(spec.m, TILE) * size, target)


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    if schedule == "general":
        return spec.m > 64
    return spec.m >= (_LEAST_WITH_VECTORS[spec.dtype.itemsize] if spec.has_vectors else 257)


def launches(spec: Spec, operands: Operands, crew: Crew, target: Target) -> Iterator[Launch]:
    a, written = operands.read["a"], operands.written
    lower = a if spec.fill_mode == "lower" else a.adjoint()
    vectors = written["a"] if spec.has_vectors else None
    return hermitian_eigen(lower, written["w"], vectors, written["info"], crew, target)
