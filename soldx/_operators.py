"""The operators that suit every routine. Each checks its own values; `_rules` checks the sum."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import BeforeValidator, model_validator

from ._architectures import ARCHITECTURES, MAX_THREADS, WARP
from ._errors import DescriptorError, listed
from ._function_names import FunctionName
from ._options import *  # noqa: F403 (stored pickles look for every operator here)
from ._options.operator import MAX_DIMENSION, Operator, between, one_of, spelt, whole_number
from ._routines import ROUTINES

__all__ = [
    "SM", "Arrangement", "BatchesPerBlock", "Block", "BlockDim", "BlocksPerCluster", "Cluster",
    "Function", "LeadingDimension", "Operator", "Precision", "RuntimeSize", "Size", "Thread",
    "TileSize", "Type",
]  # fmt: skip

MAX_BLOCK_DEPTH = 64  # CUDA's limit on blockDim.z


def _precision(value: Any) -> str:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        value = np.dtype(value).name
    if isinstance(value, str) and value.lower() in ("complex64", "complex128", "c64", "c128"):
        real = "f32" if value.endswith("64") else "f64"
        raise ValueError(f"a precision is real. Write Precision({real!r}) + Type('complex').")
    aliases = {"float": "f32", "float32": "f32", "double": "f64", "float64": "f64"}
    return spelt(value, get_args(_Precisions), aliases)


def _architecture(value: Any) -> int:
    number = whole_number(value)
    for code in number, 10 * number:
        if code in ARCHITECTURES:
            return code
    raise ValueError(f"{number} is not a supported architecture. Choose {listed(ARCHITECTURES)}.")


_Precisions = Literal["f32", "f64"]
_Types = Literal["real", "complex"]
_Arrangements = Literal["col_major", "row_major"]
_Dimension = Annotated[int, between(1, MAX_DIMENSION)]
_Leading = Annotated[int, between(0, 2**31 - 1)]
_Threads = Annotated[int, between(1, MAX_THREADS)]
_Arrangement = Annotated[_Arrangements, one_of(_Arrangements)]


class Size(Operator):
    """The dimensions. `n` defaults to `m`; each routine's page says what they count.

    >>> solver = Size(8, 8, 2) + Function("posv")  # order 8, with two right-hand sides
    >>> solver.m_size, solver.k_size
    (8, 2)
    """

    m: _Dimension
    n: _Dimension
    k: _Dimension

    def __init__(self, m: int, n: int | None = None, k: int = 1) -> None:
        super().__init__(m=m, n=m if n is None else n, k=k)


class Function(Operator):
    """The routine, by its LAPACK name.

    >>> (Size(1) + Function("potrf"))(np.float32([[9]])).a
    array([[3.]], dtype=float32)
    """

    value: Annotated[str, BeforeValidator(lambda name: spelt(name, tuple(ROUTINES), {}))]

    def __init__(self, value: FunctionName | str) -> None:
        super().__init__(value=value)


class Precision(Operator):
    """'f32' (the default) or 'f64'; also 'float', 'double' or a real NumPy dtype.

    >>> (Size(4) + Precision("double")).dtype
    dtype('float64')
    """

    value: Annotated[_Precisions, BeforeValidator(_precision)]

    def __init__(self, value: _Precisions | str | np.dtype[Any] | type[np.floating[Any]]) -> None:
        super().__init__(value=value)


class Type(Operator):
    """'real' (the default) or 'complex'.

    >>> (Precision("f64") + Type("complex")).dtype
    dtype('complex128')
    """

    value: Annotated[_Types, one_of(_Types)]

    def __init__(self, value: _Types | str) -> None:
        super().__init__(value=value)


class Arrangement(Operator):
    """How each matrix handed to `execute` lies: 'col_major' (the default) or 'row_major'.

    A batched call reads that from its arrays instead.

    >>> posv = Size(8, 8, 2) + Function("posv") + Arrangement("col_major", "row_major")
    >>> posv.lda, posv.ldb
    (8, 2)
    """

    a: _Arrangement
    b: _Arrangement
    c: _Arrangement

    def __init__(
        self,
        a: _Arrangements | str,
        b: _Arrangements | str | None = None,
        c: _Arrangements | str | None = None,
    ) -> None:
        super().__init__(a=a, b=a if b is None else b, c=a if c is None else c)


class LeadingDimension(Operator):
    """The leading dimension of each matrix handed to `execute`. By default there is no padding.

    >>> (Size(32) + Function("potrf") + LeadingDimension(33)).a_size
    1056
    """

    lda: _Leading
    ldb: _Leading
    ldc: _Leading

    def __init__(self, lda: int, ldb: int | None = None, ldc: int | None = None) -> None:
        super().__init__(lda=lda, ldb=lda if ldb is None else ldb, ldc=lda if ldc is None else ldc)


class SM(Operator):
    """The architecture that traits and `source()` are for, as 900 or 90. The default is 900.

    >>> potrf = Size(160) + Precision("f64") + Function("potrf") + Block()
    >>> (potrf + SM(90)).is_supported(), (potrf + SM(80)).is_supported()
    (True, False)
    """

    value: Annotated[int, BeforeValidator(_architecture)]

    def __init__(self, value: int) -> None:
        super().__init__(value=value)


class BlockDim(Operator):
    """The shape of the block, under Block or Cluster: 32 to 1024 threads in all.

    >>> (Size(32) + Function("potrf") + Block(BlockDim(16, 8))).max_threads_per_block
    128
    """

    x: _Threads
    y: _Threads
    z: Annotated[int, between(1, MAX_BLOCK_DEPTH)]

    def __init__(self, x: int, y: int = 1, z: int = 1) -> None:
        super().__init__(x=x, y=y, z=z)

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        if not WARP <= (threads := math.prod((self.x, self.y, self.z))) <= MAX_THREADS:
            raise ValueError(
                f"{self.x} x {self.y} x {self.z} is {threads} threads. Give {WARP} to "
                f"{MAX_THREADS} in all, or use Thread() for one thread per problem."
            )
        return self


class BatchesPerBlock(Operator):
    """How many problems one call of `execute` solves under Block. The default is 1.

    >>> (Size(4) + Function("potrf") + Block(BatchesPerBlock(16))).shared_memory_size
    1024
    """

    value: Annotated[int, between(1, 2**31 - 1)]

    def __init__(self, value: int) -> None:
        super().__init__(value=value)


class BlocksPerCluster(Operator):
    """The blocks in a cluster, from 1 to 16. The default is 2.

    >>> potrf = Size(288) + Precision("f64") + Function("potrf") + Cluster()
    >>> (potrf + BlocksPerCluster(1)).is_supported(), (potrf + BlocksPerCluster(4)).is_supported()
    (False, True)
    """

    value: Annotated[int, between(1, 16)]

    def __init__(self, value: int) -> None:
        super().__init__(value=value)


class TileSize(Operator):
    """The edge of the tiles that are dealt to the blocks of a cluster.

    >>> (Size(288) + Function("potrf") + Cluster(TileSize(96))).tile_size
    96
    """

    value: _Dimension

    def __init__(self, value: int) -> None:
        super().__init__(value=value)


class RuntimeSize(Operator):
    """Makes Size's m and n bounds. `execute` first takes the order, or m and n, and a batched call
    takes them for each problem as `sizes=`.

    >>> chol = Size(3) + Function("potrf") + RuntimeSize()
    >>> chol(np.float32([4 * np.eye(3)] * 2), sizes=[1, 2]).a.sum(axis=(1, 2)).tolist()
    [2.0, 4.0]
    """

    def __init__(self) -> None:
        super().__init__()


class Execution(Operator):
    """Says who solves a problem. The operators that it holds count as added beside it."""

    allows: ClassVar[tuple[type[Operator], ...]] = ()
    operators: tuple[Operator, ...]

    def __init__(self, *operators: Operator) -> None:
        name = type(self).__name__
        kinds = [type(held) for held in operators]
        for held in operators:
            if type(held) not in self.allows:
                allowed = listed([kind.__name__ for kind in self.allows] or ["no operator"])
                raise DescriptorError(f"{name}() cannot hold {held!r}. It takes {allowed}.")
            if kinds.count(type(held)) > 1:
                raise DescriptorError(f"{name}() holds {type(held).__name__} twice. Keep one.")
        super().__init__(operators=tuple(sorted(operators, key=repr)))

    def _written(self) -> list[object]:
        return list(self.operators)


class Thread(Execution):
    """Each thread solves a whole problem alone.

    >>> "struct Posv" in (Size(3) + Function("posv") + Thread()).source("Posv")
    True
    """


class Block(Execution):
    """The threads of a block solve its problems together. It may hold BlockDim and BatchesPerBlock.

    >>> Size(32) + Block(BlockDim(128)) == Size(32) + Block() + BlockDim(128)
    True
    """

    allows = (BlockDim, BatchesPerBlock)


class Cluster(Execution):
    """The blocks of a cluster solve one problem in their distributed shared memory.

    It may hold BlockDim, BlocksPerCluster and TileSize.

    >>> (Size(256) + Function("potrf") + Cluster()).blocks_per_cluster
    2
    """

    allows = (BlockDim, BlocksPerCluster, TileSize)
