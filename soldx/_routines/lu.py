"""General matrices: LU."""

from dataclasses import replace

from .record import (
    ANY,
    RIGHT_HAND_SIDES,
    SQUARE,
    UNTRANSPOSED,
    ClusterSupport,
    Operand,
    Problem,
    Routine,
    info,
    square,
)


def _diagonal(problem: Problem) -> tuple[int]:
    return (min(problem.m, problem.n),)


def _factor_flops(problem: Problem) -> float:
    short, long = sorted((problem.m, problem.n))
    return short**2 * (long - short / 3)


def _solve_flops(problem: Problem) -> float:
    return 2 * problem.m**2 * problem.k


_MATRIX = Operand(
    "a", "io", lambda p: (p.m, p.n), "m x n; replaced by L, without its unit diagonal, and U"
)
_SYSTEM = Operand("a", "io", square, "n x n; replaced by the factors of A, as from getrf")
_FACTORS = Operand(
    "a",
    "in",
    square,
    "n x n, the factors from getrf",
    mirrored=lambda p: p.is_transposed,
    role="divisor",
)
_PIVOTS = Operand(
    "ipiv",
    "out",
    _diagonal,
    "min(m, n); at step i, row i was exchanged with row ipiv(i), counting from 1",
    element="int",
    role="pivots",
)
_INFO = info("the first i for which U(i, i) is exactly zero")

GETRF = Routine(
    name="getrf_partial_pivot",
    any_size="sizes/any_size.cuh",
    summary="LU factorisation with row interchanges: P A = L U. Each pivot is the first entry of "
    "largest |re| + |im| in its column, and a NaN counts as the largest. A zero pivot is reported, "
    "and the factorisation is still completed. Under Cluster, `ipiv` must lie in global memory.",
    sizes="Size(m, n)",
    header="lu/lu.cuh",
    entry="getrf_partial_pivot",
    operands=(_MATRIX, _PIVOTS, _INFO),
    flops=_factor_flops,
    options=UNTRANSPOSED,
    method="lu",
    timed_within="gesv_partial_pivot",
    driver="lu",
    cluster=ClusterSupport("load_global_to_cluster_tiles", "store_cluster_tiles_to_global"),
)

GETRF_NO_PIVOT = replace(
    GETRF,
    name="getrf_no_pivot",
    summary="LU factorisation without interchanges: A = L U. It is stable only for matrices that "
    "need none, such as diagonally dominant ones. After a zero pivot in column i, the columns of L "
    "and rows of U before i are right, and the rest is unspecified.",
    entry="getrf_no_pivot",
    timed_within=None,
    driver=None,
    operands=(replace(_MATRIX, role="divisor"), _INFO),
    cluster=None,
)

MODIFIED_LU = replace(
    GETRF_NO_PIVOT,
    name="modified_lu",
    summary="Q - diag(S) = L U without interchanges, which turns orthonormal columns into "
    "Householder vectors. S(i) is minus the sign of the real part of the i-th pivot before it is "
    "shifted, as in LAPACK's laorhr_col_getrfnp, so no pivot is less than 1 in magnitude.",
    entry="modified_lu",
    options={},
    operands=(
        Operand(
            "q",
            "io",
            lambda p: (p.m, p.n),
            "m x n, orthonormal; replaced by L, without its unit diagonal, and U",
            role="divisor",
        ),
        Operand("s", "out", _diagonal, "min(m, n) signs, each 1 or -1"),
    ),
)

GESV = replace(
    GETRF,
    name="gesv_partial_pivot",
    summary="Solves op(A) X = B by getrf_partial_pivot and getrs_partial_pivot. It is A that is "
    "factored, under any TransposeMode. If `info` is not 0, B is left as it was. Under Cluster, "
    "`ipiv` and B must lie in global memory.",
    sizes="Size(n, n, k)",
    entry="gesv_partial_pivot",
    timed_within=None,
    operands=(
        _SYSTEM,
        replace(_PIVOTS, doc="n interchanges, as from getrf"),
        RIGHT_HAND_SIDES,
        _INFO,
    ),
    flops=lambda p: _factor_flops(p) + _solve_flops(p),
    options={"transpose": ANY},
    rules=(SQUARE,),
    uses_k=True,
)

GESV_NO_PIVOT = replace(
    GESV,
    name="gesv_no_pivot",
    summary="Solves op(A) X = B by getrf_no_pivot and getrs_no_pivot. It is A that is factored, "
    "under any TransposeMode. If `info` is not 0, B is left as it was.",
    entry="gesv_no_pivot",
    driver=None,
    operands=(replace(_SYSTEM, role="divisor"), RIGHT_HAND_SIDES, _INFO),
    cluster=None,
)

GETRS = replace(
    GESV_NO_PIVOT,
    name="getrs_partial_pivot",
    summary="Solves op(A) X = B with the factors and interchanges from getrf_partial_pivot. "
    "A zero on U's diagonal gives Inf or NaN.",
    entry="getrs_partial_pivot",
    operands=(
        _FACTORS,
        replace(
            _PIVOTS,
            use="in",
            doc="n interchanges, from getrf; an entry outside 1 to n fills B with NaN",
        ),
        RIGHT_HAND_SIDES,
    ),
    flops=_solve_flops,
    method="lu_solve",
    driver="lu",
)

GETRS_NO_PIVOT = replace(
    GETRS,
    name="getrs_no_pivot",
    summary="Solves op(A) X = B with the factors from getrf_no_pivot. "
    "A zero on U's diagonal gives Inf or NaN.",
    entry="getrs_no_pivot",
    driver=None,
    operands=(_FACTORS, RIGHT_HAND_SIDES),
)

ROUTINES = (GETRF_NO_PIVOT, GETRF, GETRS_NO_PIVOT, GETRS, GESV_NO_PIVOT, GESV, MODIFIED_LU)
