"""Symmetric indefinite matrices."""

from dataclasses import replace

from .record import ANY, RIGHT_HAND_SIDES, SQUARE, Operand, Problem, Routine, Rule, info, square
from .workspace import Region


def _partial_flops(problem: Problem) -> float:
    return (problem.m**3 - max(0, problem.m - problem.k) ** 3) / 3


_MATRIX = Operand(
    "a",
    "io",
    square,
    "n x n, symmetric, in FillMode's triangle; replaced by D and the multipliers, as in LAPACK",
    triangular=True,
)
_PIVOTS = Operand(
    "ipiv",
    "out",
    lambda p: (p.m,),
    "n, counting from 1. If ipiv(i) > 0, D has a 1 x 1 block there, and i was exchanged with "
    "ipiv(i). Two equal negative entries mark a 2 x 2 block, whose second (lower) or first (upper) "
    "index was exchanged with -ipiv(i)",
    element="int",
    role="pivots",
)
_INFO = info("the first i that was met for which D(i, i) is a 1 x 1 block that is zero or NaN")

SYTRF = Routine(
    name="sytrf",
    summary="Bunch-Kaufman factorisation: A = L D L^T or U D U^T, where D has 1 x 1 and 2 x 2 "
    "blocks. Complex data is symmetric, not Hermitian. The lower form starts at the first column "
    "and the upper form at the last. A singular D is reported, and the factorisation is completed.",
    sizes="Size(n)",
    header="indefinite/indefinite.cuh",
    entry="sytrf",
    operands=(_MATRIX, _PIVOTS, _INFO),
    flops=lambda p: p.m**3 / 3,
    options={"fill_mode": ANY},
    rules=(SQUARE,),
    method="indefinite",
    search_slowdown=3,
    workspace=lambda p: [Region("panel", "data", p.m, 2)],
)

LASYF = replace(
    SYTRF,
    name="lasyf",
    summary="The steps of sytrf for the first (lower) or last (upper) kb columns. The rest of the "
    "triangle is updated, ready for the next call. Complex data is symmetric, not Hermitian.",
    sizes="Size(n, n, nb)",
    entry="lasyf",
    operands=(
        Operand(
            "kb",
            "out",
            lambda p: (),
            "the number of columns factored: nb or nb - 1, or n if nb >= n",
            element="int",
        ),
        _MATRIX,
        replace(
            _PIVOTS,
            doc="n, as from sytrf. Only the entries of the kb columns are set; in a batched call "
            "the others are 0",
            zero_filled=True,
        ),
        _INFO,
    ),
    flops=_partial_flops,
    rules=(
        SQUARE,
        Rule(
            lambda p: p.k >= min(2, p.m),
            "needs room for a 2 x 2 block, so nb must be at least 2. Write Size(n, n, nb)",
        ),
    ),
    uses_k=True,
)

SYSV = replace(
    SYTRF,
    name="sysv",
    summary="Solves A X = B for a symmetric A, by sytrf and sytrs. If `info` is not 0, B is left "
    "as it was.",
    sizes="Size(n, n, k)",
    entry="sysv",
    operands=(_MATRIX, replace(_PIVOTS, doc="n, as from sytrf"), RIGHT_HAND_SIDES, _INFO),
    flops=lambda p: p.m**3 / 3 + 2 * p.m**2 * p.k,
    uses_k=True,
)

SYTRS = replace(
    SYSV,
    name="sytrs",
    summary="Solves A X = B with the factors and pivots from sytrf. A singular D gives Inf or NaN.",
    entry="sytrs",
    operands=(
        replace(_MATRIX, use="in", doc="n x n, from sytrf, in FillMode's triangle"),
        replace(
            _PIVOTS,
            use="in",
            doc="n, from sytrf; an entry that names no row, or half a pair, fills B with NaN",
        ),
        RIGHT_HAND_SIDES,
    ),
    flops=lambda p: 2 * p.m**2 * p.k,
    method=None,
    search_slowdown=1,
    workspace=None,
)

ROUTINES = (SYTRF, SYTRS, SYSV, LASYF)
