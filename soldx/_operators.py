"""The operators. Each checks its own values; `_rules` checks how they combine."""

import math
import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from ._architectures import ARCHITECTURES, MAX_THREADS, WARP
from ._errors import DescriptorError, listed, suggestion
from ._function_names import FunctionName
from ._routines import ROUTINES

if TYPE_CHECKING:
    from ._descriptor import Descriptor

MAX_DIMENSION = 65536
MAX_BLOCK_DEPTH = 64  # CUDA's limit on blockDim.z


def _whole_number(value: Any) -> int:
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise ValueError(f"{value!r} is not an integer.")
    return operator.index(value)


def _between(least: int, most: int) -> BeforeValidator:
    def check(value: Any) -> int:
        if not least <= (number := _whole_number(value)) <= most:
            raise ValueError(f"{number} is out of range. Give a value from {least} to {most:,}.")
        return number

    return BeforeValidator(check)


def _spelt(value: Any, words: tuple[str, ...], aliases: Mapping[str, str]) -> str:
    word = value.strip().lower() if isinstance(value, str) else ""
    word = aliases.get(word, word)
    if word not in words:
        raise ValueError(f"{value!r} is not known. {suggestion(value, words)}")
    return word


def _one_of(words: Any, **aliases: str) -> BeforeValidator:
    """Accepts the words of a Literal type, in any letter case."""
    return BeforeValidator(lambda value: _spelt(value, get_args(words), aliases))


def _precision(value: Any) -> str:
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        value = np.dtype(value).name
    if isinstance(value, str) and value.lower() in ("complex64", "complex128", "c64", "c128"):
        real = "f32" if value.endswith("64") else "f64"
        raise ValueError(f"a precision is real. Write Precision({real!r}) + Type('complex').")
    aliases = {"float": "f32", "float32": "f32", "double": "f64", "float64": "f64"}
    return _spelt(value, get_args(_Precisions), aliases)


def _architecture(value: Any) -> int:
    number = _whole_number(value)
    for code in number, 10 * number:
        if code in ARCHITECTURES:
            return code
    raise ValueError(f"{number} is not a supported architecture. Choose {listed(ARCHITECTURES)}.")


# An argument is typed as one of these or as `str`: editors offer the words, and a type checker
# still accepts another letter case or a variable.
_Precisions = Literal["f32", "f64"]
_Types = Literal["real", "complex"]
_Arrangements = Literal["col_major", "row_major"]
_Transposes = Literal["non_transposed", "transposed", "conj_transposed"]
_Fills = Literal["lower", "upper"]
_Sides = Literal["left", "right"]
_Diags = Literal["non_unit", "unit"]
_Directs = Literal["forward", "backward"]
_Storevs = Literal["column_wise", "row_wise"]
_Pivots = Literal["variable", "top", "bottom"]
_Ranges = Literal["all", "value", "index"]
_Orders = Literal["entire", "blocks"]
_Jobs = Literal[
    "no_vectors", "all_vectors", "some_vectors", "multiply_vectors", "overwrite_vectors"
]

_Dimension = Annotated[int, _between(1, MAX_DIMENSION)]
_Count = Annotated[int, _between(0, MAX_DIMENSION)]
_Leading = Annotated[int, _between(0, 2**31 - 1)]
_Threads = Annotated[int, _between(1, MAX_THREADS)]
_Arrangement = Annotated[_Arrangements, _one_of(_Arrangements)]
_Transpose = Annotated[
    _Transposes,
    _one_of(
        _Transposes, non_trans="non_transposed", trans="transposed", conj_trans="conj_transposed"
    ),
]
_Job = Annotated[_Jobs, _one_of(_Jobs)]


class Operator(BaseModel):
    """One fact about a problem or about how it runs. Join operators with `+`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            first = error.errors()[0]
            reason = first.get("ctx", {}).get("error", first["msg"])
            field = f" {first['loc'][0]}:" if first["loc"] and len(fields) > 1 else ""
            raise DescriptorError(f"{type(self).__name__}:{field} {reason}") from None

    def __add__(self, other: "Operator | Descriptor") -> "Descriptor":
        from ._descriptor import Descriptor

        return Descriptor(self).__add__(other)

    def _defaults(self) -> tuple[object, ...]:
        """What each argument would be if it were left out; None for one that is required."""
        return ()

    def _written(self) -> list[object]:
        """The arguments, less those at the end that could be left out."""
        values, defaults = [value for _, value in self], self._defaults()
        while defaults and values[-1] == defaults[len(values) - 1]:
            values.pop()
        return values

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._written()))})"

    __str__ = __repr__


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

    def _defaults(self) -> tuple[object, ...]:
        return None, self.m, 1


class Function(Operator):
    """The routine, by its LAPACK name.

    >>> (Size(1) + Function("potrf"))(np.float32([[9]])).a
    array([[3.]], dtype=float32)
    """

    value: Annotated[str, BeforeValidator(lambda name: _spelt(name, tuple(ROUTINES), {}))]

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


class Option(Operator):
    """An operator that only some routines take. `sets` names the fields of a problem it fills."""

    sets: ClassVar[tuple[str, ...]]

    def __init__(self, **fields: Any) -> None:  # or type checkers infer one without arguments
        super().__init__(**fields)


class Type(Operator):
    """'real' (the default) or 'complex'.

    >>> (Precision("f64") + Type("complex")).dtype
    dtype('complex128')
    """

    value: Annotated[_Types, _one_of(_Types)]

    def __init__(self, value: _Types | str) -> None:
        super().__init__(value=value)


class FillMode(Option):
    """The triangle that holds the matrix: 'lower' (the default) or 'upper' (a bidiagonal's).

    >>> potrf = Size(2) + Function("potrf") + FillMode("upper")
    >>> potrf(np.float32([[4, 2], [0, 10]])).a.tolist()
    [[2.0, 1.0], [0.0, 3.0]]
    """

    sets = ("fill_mode",)
    value: Annotated[_Fills, _one_of(_Fills)]

    def __init__(self, value: _Fills | str) -> None:
        super().__init__(value=value)


class Side(Option):
    """The side from which a matrix acts: 'left' (the default) or 'right'.

    >>> trsm = Size(5, 3) + Function("trsm") + Side("right")  # X A = B, so A is 3 x 3
    >>> trsm.a_size
    9
    """

    sets = ("side",)
    value: Annotated[_Sides, _one_of(_Sides)]

    def __init__(self, value: _Sides | str) -> None:
        super().__init__(value=value)


class Diag(Option):
    """'non_unit' (the default), or 'unit' for a diagonal of ones that is not read.

    >>> trsm = Size(2, 1) + Function("trsm") + Diag("unit")
    >>> trsm(np.float32([[7, 0], [2, 7]]), np.float32([1, 5])).b.tolist()
    [1.0, 3.0]
    """

    sets = ("diag",)
    value: Annotated[_Diags, _one_of(_Diags)]

    def __init__(self, value: _Diags | str) -> None:
        super().__init__(value=value)


class TransposeMode(Option):
    """'non_transposed' (the default), 'transposed' or 'conj_transposed'.

    `b` is for the second factor of gemm.

    >>> gemm = Size(2, 5, 3) + Function("gemm") + TransposeMode("non_transposed", "transposed")
    >>> a, b = np.ones((2, 3), "f4"), np.ones((5, 3), "f4")
    >>> gemm(a, b, np.empty((2, 5), "f4")).c[0].tolist()  # a @ b.T
    [3.0, 3.0, 3.0, 3.0, 3.0]
    """

    sets = ("transpose", "transpose_b")
    value: _Transpose
    b: _Transpose

    def __init__(self, a: _Transposes | str, b: _Transposes | str = "non_transposed") -> None:
        super().__init__(value=a, b=b)

    @property
    def a(self) -> str:
        """The same as `value`."""
        return self.value

    def _defaults(self) -> tuple[object, ...]:
        return None, "non_transposed"


class Direct(Option):
    """The order of reflectors or rotations in a product: 'forward' (the default) or 'backward'.

    >>> (Size(8, k=3) + Function("larft") + Direct("backward")).direct  # H(3) H(2) H(1)
    'backward'
    """

    sets = ("direct",)
    value: Annotated[_Directs, _one_of(_Directs)]

    def __init__(self, value: _Directs | str) -> None:
        super().__init__(value=value)


class Storev(Option):
    """How reflectors are stored: 'column_wise' (the default) or 'row_wise'.

    >>> (Size(8, k=3) + Function("larft") + Storev("row_wise")).lda  # V is 3 x 8
    3
    """

    sets = ("storev",)
    value: Annotated[_Storevs, _one_of(_Storevs)]

    def __init__(self, value: _Storevs | str) -> None:
        super().__init__(value=value)


class Pivot(Option):
    """The planes of rotations: 'variable' (the default), 'top' or 'bottom'.

    >>> (Size(6, 4) + Function("lasr") + Pivot("top")).pivot  # rows 1 and 2, 1 and 3, ...
    'top'
    """

    sets = ("pivot",)
    value: Annotated[_Pivots, _one_of(_Pivots)]

    def __init__(self, value: _Pivots | str) -> None:
        super().__init__(value=value)


class Job(Option):
    """Which eigenvectors or singular vectors to compute. One value sets both sides.

    >>> svd = Size(6, 4) + Function("gesvd") + Job("some_vectors", "no_vectors")
    >>> svd.b_size, svd.c_size  # U is 6 x 4, and there is no VT
    (24, 0)
    """

    sets = ("jobu", "jobvt")
    jobu: _Job
    jobvt: _Job

    def __init__(self, jobu: _Jobs | str, jobvt: _Jobs | str | None = None) -> None:
        super().__init__(jobu=jobu, jobvt=jobu if jobvt is None else jobvt)

    def _defaults(self) -> tuple[object, ...]:
        return None, self.jobu


class EigType(Option):
    """The generalised eigenproblem. 1: A x = w B x; 2: A B x = w x; 3: B A x = w x.

    >>> (Size(4) + Function("hegv") + EigType(2)).eig_type
    2
    """

    sets = ("eig_type",)
    value: Annotated[int, _between(1, 3)]

    def __init__(self, value: Literal[1, 2, 3] | int) -> None:
        super().__init__(value=value)


class Range(Option):
    """Which values to find: 'all' (the default), those in a 'value' range, or an 'index' range.

    >>> stebz = Size(3) + Function("stebz") + Range("index")
    >>> int(stebz(np.float32([5, 1, 3]), np.float32([1, 1]), il=1, iu=2).nev)  # the two smallest
    2
    """

    sets = ("range",)
    value: Annotated[_Ranges, _one_of(_Ranges)]

    def __init__(self, value: _Ranges | str) -> None:
        super().__init__(value=value)


class Order(Option):
    """Whether eigenvalues ascend over the 'entire' matrix (the default) or within its 'blocks'.

    >>> (Size(9) + Function("stebz") + Order("blocks")).order
    'blocks'
    """

    sets = ("ordering",)
    value: Annotated[_Orders, _one_of(_Orders)]

    def __init__(self, value: _Orders | str) -> None:
        super().__init__(value=value)


class Vectors(Option):
    """The columns of v, rows of u and columns of c to update. A count of 0 leaves a matrix out.

    >>> bdsqr = Size(4) + Function("bdsqr") + Vectors(nu=10)
    >>> bdsqr.a_size, bdsqr.b_size  # there is no v, and u is 10 x 4
    (0, 40)
    """

    sets = ("nv", "nu", "nc")
    nv: _Count
    nu: _Count
    nc: _Count

    def __init__(self, nv: int = 0, nu: int = 0, nc: int = 0) -> None:
        super().__init__(nv=nv, nu=nu, nc=nc)

    def _defaults(self) -> tuple[object, ...]:
        return None, 0, 0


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

    def _defaults(self) -> tuple[object, ...]:
        return None, self.a, self.a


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

    def _defaults(self) -> tuple[object, ...]:
        return None, self.lda, self.lda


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
    z: Annotated[int, _between(1, MAX_BLOCK_DEPTH)]

    def __init__(self, x: int, y: int = 1, z: int = 1) -> None:
        super().__init__(x=x, y=y, z=z)

    def _defaults(self) -> tuple[object, ...]:
        return None, 1, 1

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        if not WARP <= (threads := math.prod((self.x, self.y, self.z))) <= MAX_THREADS:
            raise ValueError(
                f"{self!r} is {threads} threads. Give {WARP} to {MAX_THREADS} in all, "
                "or use Thread() for one thread per problem."
            )
        return self


class BatchesPerBlock(Operator):
    """How many problems one call of `execute` solves under Block. The default is 1.

    >>> (Size(4) + Function("potrf") + Block(BatchesPerBlock(16))).shared_memory_size
    1024
    """

    value: Annotated[int, _between(1, 2**31 - 1)]

    def __init__(self, value: int) -> None:
        super().__init__(value=value)


class BlocksPerCluster(Operator):
    """The blocks in a cluster, from 1 to 16. The default is 2.

    >>> potrf = Size(288) + Precision("f64") + Function("potrf") + Cluster()
    >>> (potrf + BlocksPerCluster(1)).is_supported(), (potrf + BlocksPerCluster(4)).is_supported()
    (False, True)
    """

    value: Annotated[int, _between(1, 16)]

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

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.operators))})"

    __str__ = __repr__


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


# For each field of a problem, the name of the option that sets it.
OPERATOR_OF = {field: kind.__name__ for kind in Option.__subclasses__() for field in kind.sets}
