"""Inverses."""

from dataclasses import replace

from .record import ANY, SQUARE, Operand, Routine, info, square
from .workspace import Region


def _triangle(doc: str) -> Operand:
    return Operand("a", "io", square, f"n x n, {doc}", triangular=True, role="divisor")


_INFO = info("the first i for which A(i, i) is exactly zero, and then A is left as it was")

LAUUM = Routine(
    name="lauum",
    summary="Multiplies a triangle by its adjoint: L' L or U U'. A complex diagonal is taken as it "
    "is, where LAPACK assumes a real one.",
    sizes="Size(n)",
    header="inverse/inverse.cuh",
    entry="lauum",
    operands=(_triangle("L or U in FillMode's triangle; replaced by that of the product"),),
    flops=lambda p: p.m**3 / 3,
    options={"fill_mode": ANY},
    rules=(SQUARE,),
    method="inverse",
    driver="inverses",
)

TRTRI = replace(
    LAUUM,
    name="trtri",
    summary="The inverse of a triangular matrix. A unit diagonal is neither read nor written.",
    entry="trtri",
    operands=(_triangle("in FillMode's triangle; replaced by its inverse"), _INFO),
    options={"fill_mode": ANY, "diag": ANY},
)

POTRI = replace(
    LAUUM,
    name="potri",
    summary="The inverse of a Hermitian positive definite matrix, from the factor that potrf gave.",
    entry="potri",
    operands=(
        _triangle("the factor in FillMode's triangle; replaced by that triangle of the inverse"),
        _INFO,
    ),
    flops=lambda p: 2 * p.m**3 / 3,
)

GETRI = replace(
    LAUUM,
    name="getri",
    summary="The inverse of a general matrix, from the factors that getrf_partial_pivot gave. "
    "Both factors are inverted, and their inverses multiplied.",
    entry="getri",
    operands=(
        Operand("a", "io", square, "n x n, L and U; replaced by the inverse", role="divisor"),
        Operand(
            "ipiv",
            "in",
            lambda p: (p.m,),
            "n interchanges, from getrf",
            element="int",
            role="pivots",
        ),
        info(
            "n + i if ipiv(i) is the first outside 1 to n, or else the first i for which A(i, i) "
            "is exactly zero; and then A is left as it was"
        ),
    ),
    flops=lambda p: 4 * p.m**3 / 3,
    options={},
    workspace=lambda p: [],
)

MATINV = replace(
    LAUUM,
    name="matinv",
    summary="The inverse X of a general matrix, in place: what gesv_partial_pivot gives for the "
    "identity, so that A X - I is small. It is fast for matrices of up to order 192 in single "
    "precision, 144 in double or complex single and 96 in complex double, which fit in registers.",
    header="inverse/matinv.cuh",
    entry="matinv",
    operands=(
        Operand("a", "io", square, "n x n; replaced by its inverse"),
        info("the first column whose pivot is exactly zero, and then A is filled with NaN"),
    ),
    flops=lambda p: 2 * p.m**3,
    options={},
    method="matinv",
    driver=None,
    workspace=lambda p: [Region("row", "data", p.m), Region("pivots", "room", 4 * p.m)],
)

ROUTINES = (LAUUM, TRTRI, POTRI, GETRI, MATINV)
