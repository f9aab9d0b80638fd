"""heev for large matrices: one reduction, then bisection, or divide and conquer and products."""

from collections.abc import Iterator

from .._architectures import WARP
from .._plan.launches import Launch, Target
from .._plan.model import ceil_div
from .bands import band_of, bisect, divide_and_conquer
from .crews import TILE, Crew
from .matrices import Matrices, scratch
from .products import apply_reflectors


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
    yield from crew.launches("tridiagonalise", (), arguments, tiles * TILE, parts, target)
    if vectors is None:
        yield bisect(band, w)
    else:
        yield from divide_and_conquer(band, w, {"eigenvectors": vectors}, info, target)
        yield from apply_reflectors(reflectors, tau, vectors, target)
