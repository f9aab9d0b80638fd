"""The options, which only some routines take. Each is an operator, and a row of `Options`."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, get_args

from .operator import MAX_DIMENSION, Operator, between, one_of

__all__ = [
    "Bandwidth", "Diag", "Direct", "EigType", "FillMode", "Job", "Order", "Pivot", "Range", "Side",
    "Storev", "TransposeMode", "Vectors",
]  # fmt: skip

# An argument is typed as one of these or as `str`: editors offer the words, and a type checker
# still accepts another letter case or a variable. The first word is the default.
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

_Count = Annotated[int, between(0, MAX_DIMENSION)]
_Transpose = Annotated[
    _Transposes,
    one_of(
        _Transposes, non_trans="non_transposed", trans="transposed", conj_trans="conj_transposed"
    ),
]
_Job = Annotated[_Jobs, one_of(_Jobs)]


class Option(Operator):
    def __init__(self, **fields: Any) -> None:  # or type checkers infer one without arguments
        super().__init__(**fields)

    def _settings(self) -> dict[str, Any]:
        """The fields of `Options` that it sets, with their values."""
        names = (name for name, row in OPTIONS.items() if isinstance(self, row.operator))
        return dict(zip(names, (value for _, value in self), strict=True))


class FillMode(Option):
    """The triangle that holds the matrix: 'lower' (the default) or 'upper' (a bidiagonal's).

    >>> potrf = Size(2) + Function("potrf") + FillMode("upper")
    >>> potrf(np.float32([[4, 2], [0, 10]])).a.tolist()
    [[2.0, 1.0], [0.0, 3.0]]
    """

    value: Annotated[_Fills, one_of(_Fills)]

    def __init__(self, value: _Fills | str) -> None:
        super().__init__(value=value)


class Side(Option):
    """The side from which a matrix acts: 'left' (the default) or 'right'.

    >>> trsm = Size(5, 3) + Function("trsm") + Side("right")  # X A = B, so A is 3 x 3
    >>> trsm.a_size
    9
    """

    value: Annotated[_Sides, one_of(_Sides)]

    def __init__(self, value: _Sides | str) -> None:
        super().__init__(value=value)


class Diag(Option):
    """'non_unit' (the default), or 'unit' for a diagonal of ones that is not read.

    >>> trsm = Size(2, 1) + Function("trsm") + Diag("unit")
    >>> trsm(np.float32([[7, 0], [2, 7]]), np.float32([1, 5])).b.tolist()
    [1.0, 3.0]
    """

    value: Annotated[_Diags, one_of(_Diags)]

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

    value: _Transpose
    b: _Transpose

    def __init__(self, a: _Transposes | str, b: _Transposes | str = "non_transposed") -> None:
        super().__init__(value=a, b=b)

    @property
    def a(self) -> str:
        """The same as `value`."""
        return self.value


class Direct(Option):
    """The order of reflectors or rotations in a product: 'forward' (the default) or 'backward'.

    >>> (Size(8, k=3) + Function("larft") + Direct("backward")).direct  # H(3) H(2) H(1)
    'backward'
    """

    value: Annotated[_Directs, one_of(_Directs)]

    def __init__(self, value: _Directs | str) -> None:
        super().__init__(value=value)


class Storev(Option):
    """How reflectors are stored: 'column_wise' (the default) or 'row_wise'.

    >>> (Size(8, k=3) + Function("larft") + Storev("row_wise")).lda  # V is 3 x 8
    3
    """

    value: Annotated[_Storevs, one_of(_Storevs)]

    def __init__(self, value: _Storevs | str) -> None:
        super().__init__(value=value)


class Pivot(Option):
    """The planes of rotations: 'variable' (the default), 'top' or 'bottom'.

    >>> (Size(6, 4) + Function("lasr") + Pivot("top")).pivot  # rows 1 and 2, 1 and 3, ...
    'top'
    """

    value: Annotated[_Pivots, one_of(_Pivots)]

    def __init__(self, value: _Pivots | str) -> None:
        super().__init__(value=value)


class Job(Option):
    """Which eigenvectors or singular vectors to compute. One value sets both sides.

    >>> svd = Size(6, 4) + Function("gesvd") + Job("some_vectors", "no_vectors")
    >>> svd.b_size, svd.c_size  # U is 6 x 4, and there is no VT
    (24, 0)
    """

    jobu: _Job
    jobvt: _Job

    def __init__(self, jobu: _Jobs | str, jobvt: _Jobs | str | None = None) -> None:
        super().__init__(jobu=jobu, jobvt=jobu if jobvt is None else jobvt)


class EigType(Option):
    """The generalised eigenproblem. 1: A x = w B x; 2: A B x = w x; 3: B A x = w x.

    >>> (Size(4) + Function("hegv") + EigType(2)).eig_type
    2
    """

    value: Annotated[Literal[1, 2, 3], between(1, 3)]

    def __init__(self, value: Literal[1, 2, 3] | int) -> None:
        super().__init__(value=value)


class Range(Option):
    """Which values to find: 'all' (the default), those in a 'value' range, or an 'index' range.

    >>> stebz = Size(3) + Function("stebz") + Range("index")
    >>> int(stebz(np.float32([5, 1, 3]), np.float32([1, 1]), il=1, iu=2).nev)  # the two smallest
    2
    """

    value: Annotated[_Ranges, one_of(_Ranges)]

    def __init__(self, value: _Ranges | str) -> None:
        super().__init__(value=value)


class Order(Option):
    """Whether eigenvalues ascend over the 'entire' matrix (the default) or within its 'blocks'.

    >>> (Size(9) + Function("stebz") + Order("blocks")).order
    'blocks'
    """

    value: Annotated[_Orders, one_of(_Orders)]

    def __init__(self, value: _Orders | str) -> None:
        super().__init__(value=value)


class Vectors(Option):
    """The columns of v, rows of u and columns of c to update. A count of 0 leaves a matrix out.

    >>> bdsqr = Size(4) + Function("bdsqr") + Vectors(nu=10)
    >>> bdsqr.a_size, bdsqr.b_size  # there is no v, and u is 10 x 4
    (0, 40)
    """

    nv: _Count
    nu: _Count
    nc: _Count

    def __init__(self, nv: int = 0, nu: int = 0, nc: int = 0) -> None:
        super().__init__(nv=nv, nu=nu, nc=nc)


class Bandwidth(Option):
    """How many diagonals of a band lie below the main one, and above it. By default none do.

    >>> gbsv = Size(100) + Function("gbsv") + Bandwidth(2, 1)
    >>> gbsv.kl, gbsv.ku, gbsv.lda  # the factors need kl more diagonals
    (2, 1, 6)
    """

    kl: _Count
    ku: _Count

    def __init__(self, kl: int, ku: int | None = None) -> None:
        super().__init__(kl=kl, ku=kl if ku is None else ku)


@dataclass(frozen=True)
class Row:
    operator: type[Option]
    position: int = 0  # among the operator's arguments
    traits: tuple[str, ...] = ()  # its names on a descriptor and in C++, if not its field's
    header: str = "types"  # under templates/public, with its enum
    in_every_struct: bool = False  # even of routines that do not take it

    @property
    def words(self) -> tuple[Any, ...]:
        """Its values; none for a count."""
        return get_args(list(self.operator.model_fields.values())[self.position].annotation)

    @property
    def enumeration(self) -> str:
        """In C++, it has the first name of the operator's first argument."""
        return next((r.traits or [f])[0] for f, r in OPTIONS.items() if r.operator is self.operator)


def _from(operator: type[Option], position: int = 0, **more: Any) -> Any:
    row = Row(operator, position, **more)
    return field(default=row.words[0] if row.words else 0, metadata={"row": row})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The fields of a problem that options set. Saved tuning results hold these names."""

    fill_mode: str = _from(FillMode, in_every_struct=True)
    side: str = _from(Side, in_every_struct=True)
    diag: str = _from(Diag, in_every_struct=True)
    transpose: str = _from(TransposeMode, in_every_struct=True)
    direct: str = _from(Direct, header="auxiliary")
    storev: str = _from(Storev, header="auxiliary")
    pivot: str = _from(Pivot, header="auxiliary")
    transpose_b: str = _from(TransposeMode, 1)
    jobu: str = _from(Job, traits=("job", "jobu"))
    jobvt: str = _from(Job, 1)
    range: str = _from(Range, header="selection")
    ordering: str = _from(Order, traits=("order",), header="selection")
    eig_type: int = _from(EigType)
    nv: int = _from(Vectors)
    nu: int = _from(Vectors, 1)
    nc: int = _from(Vectors, 2)
    kl: int = _from(Bandwidth)
    ku: int = _from(Bandwidth, 1)


OPTIONS: dict[str, Row] = {each.name: each.metadata["row"] for each in fields(Options)}
