"""Tridiagonal systems."""

from .record import RIGHT_HAND_SIDES, SQUARE, Operand, Routine, info

GTSV_NO_PIVOT = Routine(
    name="gtsv_no_pivot",
    summary="Solves A X = B for a tridiagonal A, by Thomas's algorithm within runs of rows and "
    "parallel cyclic reduction across them. Nothing is pivoted, so A should be diagonally dominant "
    "or positive definite. Unlike LAPACK's gtsv, it leaves the diagonals as they were. "
    "B takes the second Arrangement and LeadingDimension, and the first is ignored.",
    sizes="Size(n, n, k)",
    header="tridiagonal/gtsv.cuh",
    entry="gtsv",
    operands=(
        Operand("dl", "in", lambda p: (p.m - 1,), "n - 1, the diagonal below the main one"),
        Operand("d", "in", lambda p: (p.m,), "n, the main diagonal", role="divisor"),
        Operand("du", "in", lambda p: (p.m - 1,), "n - 1, the diagonal above the main one"),
        RIGHT_HAND_SIDES,
        info(
            "a row whose pivot was exactly zero, and then B is unspecified. The plan decides the "
            "order of elimination, and so which pivots there are"
        ),
    ),
    flops=lambda p: p.m * (3 + 5 * p.k),
    rules=(SQUARE,),
    uses_k=True,
    first_slot="b",
    method="tridiagonal",
)

ROUTINES = (GTSV_NO_PIVOT,)
