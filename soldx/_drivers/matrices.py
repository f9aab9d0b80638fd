"""Views of batches of matrices, as the kernels in templates/large take them."""

from typing import Any, NamedTuple

import numpy as np

from .._plan.launches import Address, Buffer, Scratch
from .._plan.model import round_up

DType = np.dtype[Any]

_SECTOR_BYTES = 32
_CPP = {
    "float32": "float",
    "float64": "double",
    "complex64": "Complex<float>",
    "complex128": "Complex<double>",
    "int32": "int",
}


def cpp_type(dtype: DType) -> str:
    return _CPP[dtype.name]


def real_of(dtype: DType) -> DType:
    return np.zeros(0, dtype).real.dtype


class Matrices(NamedTuple):
    """Matrices of large/matrices.cuh. A vector is one column. Strides count elements."""

    buffer: Buffer
    offset: int  # bytes
    dtype: DType
    count: int  # type: ignore[assignment]
    rows: int
    cols: int
    ld: int
    stride: int
    by_rows: bool = False
    conjugated: bool = False

    def block(self, i: int, j: int, rows: int, cols: int) -> "Matrices":
        moved = (i * self.ld + j if self.by_rows else i + j * self.ld) * self.dtype.itemsize
        return self._replace(offset=self.offset + moved, rows=rows, cols=cols)

    def starting(self, i: int, j: int) -> "Matrices":
        return self.block(i, j, self.rows - i, self.cols - j)

    def problems(self, first: int, count: int) -> "Matrices":
        moved = first * self.stride * self.dtype.itemsize
        return self._replace(offset=self.offset + moved, count=count)

    def transposed(self) -> "Matrices":
        return self._replace(rows=self.cols, cols=self.rows, by_rows=not self.by_rows)

    def adjoint(self) -> "Matrices":
        return self.transposed()._replace(conjugated=self.dtype.kind == "c" and not self.conjugated)

    @property
    def cpp(self) -> str:
        flags = (str(flag).lower() for flag in (self.by_rows, self.conjugated))
        return f"Matrices<{cpp_type(self.dtype)}, {', '.join(flags)}>"

    @property
    def argument(self) -> Address:
        words = self.rows, self.cols, self.ld, self.stride
        return Address(self.buffer, self.offset, words)


def scratch(name: str, dtype: DType, count: int, rows: int, cols: int = 1) -> Matrices:
    """By columns, each of which starts a sector of memory."""
    ld = round_up(rows, _SECTOR_BYTES // dtype.itemsize)
    buffer = Scratch(name, count * ld * cols * dtype.itemsize)
    return Matrices(buffer, 0, dtype, count, rows, cols, ld, ld * cols)


def operated(a: Matrices, transpose: str) -> Matrices:
    """op(a), for a TransposeMode."""
    return {"non_transposed": a, "transposed": a.transposed()}.get(transpose) or a.adjoint()
