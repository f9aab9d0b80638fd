"""Tridiagonal eigenproblems by divide and conquer."""

from .record import ONE_LENGTH, Operand, Problem, Routine, info, square, use_under
from .workspace import Region

MOST_UNDIVIDED = 25  # the order, as in LAPACK
# These mirror divide/merge.cuh and divide/stedc.cuh.
_REALS_PER_COLUMN = 10
_PANEL_HEIGHT = 8
_EDGE_ROWS = 2


def _workspace(problem: Problem) -> list[Region]:
    rows = _PANEL_HEIGHT if problem.has_vectors and problem.m >= _PANEL_HEIGHT else _EDGE_ROWS
    panel = Region(
        "panel", "data" if problem.job == "multiply_vectors" else "real", rows, problem.m
    )
    return [Region("merge", "real", _REALS_PER_COLUMN * problem.m), panel]


STEDC = Routine(
    name="stedc",
    summary="All eigenvalues of a symmetric tridiagonal matrix, and perhaps its eigenvectors, by "
    f"Cuppen's divide and conquer under every Job. As in LAPACK, one of order {MOST_UNDIVIDED} or "
    "less may be left to steqr's iteration. Errors are small beside the norm of the matrix, but "
    "small eigenvalues and tiny entries of vectors are not relatively accurate: use stebz for the "
    "first, and steqr for the second. With complex data only C is complex.",
    sizes="Size(n)",
    header="divide/stedc.cuh",
    entry="stedc",
    operands=(
        Operand(
            "d",
            "io",
            lambda p: (p.m,),
            "n, the diagonal; replaced by the eigenvalues, ascending",
            element="real",
        ),
        Operand(
            "e",
            "io",
            lambda p: (p.m - 1,),
            "n - 1, the off-diagonal; destroyed",
            element="real",
            destroyed=True,
        ),
        Operand(
            "c",
            lambda p: use_under(p.job),
            square,
            "n x n; the eigenvectors, or under `multiply_vectors` C times the eigenvectors",
            has_free_signs=True,
        ),
        info("2n + 1 if d or e is not finite, which in LAPACK's code names rows 1 to n"),
    ),
    flops=lambda p: 150 * p.m**2 + 3 * p.m**3 * p.has_vectors,
    options={"jobu": ("no_vectors", "all_vectors", "multiply_vectors")},
    rules=(ONE_LENGTH,),
    method="undivided",
    parallelism=lambda p: p.m,
    workspace=_workspace,
)

ROUTINES = (STEDC,)
