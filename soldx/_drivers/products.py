"""Products of large matrices, and block reflectors, which are applied by products."""

from collections.abc import Iterator
from typing import NamedTuple

from .._architectures import WARP
from .._plan.launches import Launch, Number, Target
from .._plan.model import ceil_div
from .kernels import Kernel
from .matrices import DType, Matrices, real_of, scratch

_MOST_PLAIN_TERMS, _RUN = 128, 64
# Like terms, as in the reflectors of a matrix of rank 1, give every entry of V^H V the same error,
# and those add up over a block.
_GRAM_RUN = 32


class Tiling(NamedTuple):
    """Tiling of large/product.cuh, and how many of its blocks a multiprocessor is to hold."""

    rows: int
    cols: int
    warp_rows: int
    warp_cols: int
    depth: int
    stages: int
    tensor: bool
    run: int
    resident_blocks: int

    def kernel(self, header: str, function: str, *constants: object) -> Kernel:
        threads = self.rows // self.warp_rows * (self.cols // self.warp_cols) * WARP
        own = f"Tiling<{', '.join(str(x).lower() for x in self[:-1])}>"
        return Kernel(header, function, threads, (own, *constants), self.resident_blocks)

    def tiles(self, rows: int, cols: int) -> int:
        return ceil_div(rows, self.rows) * ceil_div(cols, self.cols)

    def shared_bytes(self, a: Matrices, b: Matrices) -> int:
        size = a.dtype.itemsize

        def of_slice(length: int, by_rows: bool) -> int:
            return length * (self.depth + 4) if by_rows else self.depth * (length + 32 // size)

        one = of_slice(self.rows, a.by_rows) + of_slice(self.cols, not b.by_rows)
        return self.stages * one * size


def tiling_for(dtype: DType, target: Target, run: int = 0) -> Tiling:
    """If `run` is not 0, rounding errors grow only within runs of that many terms."""
    tensor, is_complex = target.architecture.fast_fp64, dtype.kind == "c"
    if tensor and real_of(dtype).itemsize == 4:  # which are summed in double precision
        run = 0
    if is_complex:
        stages = 2 if dtype.itemsize == 16 else 3
        return Tiling(64, 64, 32, 16, 8, stages, tensor, run // 8, 1 if run else 2)
    return Tiling(64, 64, 32, 16 if run else 32, 16, 3, tensor, run // 16, 2 if run else 3)


def _quartered(tiling: Tiling) -> Tiling:
    """For a product whose tiles would leave much of the GPU idle. It gives the same bits."""
    return tiling._replace(
        rows=tiling.rows // 2,
        cols=tiling.cols // 2,
        warp_rows=16,
        warp_cols=16,
        depth=2 * tiling.depth,
        stages=3,
        run=tiling.run // 2,
        resident_blocks=2,
    )


def multiply(
    c: Matrices,
    a: Matrices,
    b: Matrices,
    target: Target,
    alpha: complex | Number = 1,
    beta: complex | Number = 0,
    part: str = "whole",
    is_hermitian: bool = False,
) -> Launch:
    """c <- alpha a b + beta c, in c's 'whole' or its 'lower' part. If beta is 0, c is not read.

    If it `is_hermitian`, its diagonal is taken to be real, and stays so.
    """
    tiling = tiling_for(c.dtype, target, _RUN if a.cols > _MOST_PLAIN_TERMS else 0)
    scales = (
        x._replace(dtype=c.dtype) if isinstance(x, Number) else c.dtype.type(x)
        for x in (alpha, beta)
    )
    waves = c.count * tiling.tiles(c.rows, c.cols) / target.processors
    if waves <= (2.5 if c.dtype.kind == "c" else 1):  # complex tiles have more work for each load
        tiling = _quartered(tiling)
    elif c.rows <= tiling.rows // 2 < c.cols:
        tiling = tiling._replace(rows=tiling.rows // 2, warp_rows=tiling.warp_rows // 2)
    constants = f"Part::{part}", is_hermitian and c.dtype.kind == "c"
    return tiling.kernel("product", "multiply_matrices", *constants).launch(
        c.count * tiling.tiles(c.rows, c.cols),
        c,
        a,
        b,
        *scales,
        shared_bytes=tiling.shared_bytes(a, b),
    )


def block_widths(order: int, dtype: DType, target: Target) -> list[int]:
    """The likely fastest first. Wide blocks make fewer passes, and narrow ones less arithmetic."""
    most = target.architecture.shared_bytes // dtype.itemsize
    widths = (128, 64, 32) if order > 768 else (64, 128, 32)
    return [width for width in widths if width * (width + 1) <= most]


def apply_block(
    v: Matrices, y: Matrices, c: Matrices, projections: Matrices, target: Target
) -> Iterator[Launch]:
    """c <- (I - y v^H) c, with room for v^H c in `projections`."""
    w = projections.block(0, 0, v.cols, c.cols)
    yield multiply(w, v.adjoint(), c, target)
    yield multiply(c, y, w, target, -1, 1)


def apply_reflectors(
    v: Matrices,
    tau: Matrices,
    c: Matrices,
    target: Target,
    adjoint: bool = False,
    width: int | None = None,
    is_identity: bool = False,
) -> Iterator[Launch]:
    """c <- Q c or Q^H c, for the Q that geqrf would leave in v and tau. Q is formed with less work
    if c `is_identity`. What lies on and above v's diagonal is destroyed."""
    width = min(v.cols, width or block_widths(v.rows, v.dtype, target)[0])
    tiling = tiling_for(v.dtype, target, _GRAM_RUN)
    factors = scratch("triangular factors", v.dtype, v.count, width, v.cols)
    scaled = scratch("scaled reflectors", v.dtype, v.count, v.rows, v.cols)
    operands = (v.adjoint(), v), (v, factors.adjoint() if adjoint else factors)
    yield tiling.kernel("reflectors", "gather_reflectors", adjoint).launch(
        v.count * ceil_div(v.cols, width),
        v,
        tau,
        factors,
        scaled,
        shared_bytes=max(
            width * (width | 1) * v.dtype.itemsize, *(tiling.shared_bytes(*x) for x in operands)
        ),
    )
    projections = scratch("projections", v.dtype, v.count, width, c.cols)
    firsts = range(0, v.cols, width)
    for first in firsts if adjoint else reversed(firsts):
        block = first, first, v.rows - first, min(width, v.cols - first)
        changed = c.starting(first, first if is_identity else 0)
        yield from apply_block(v.block(*block), scaled.block(*block), changed, projections, target)
