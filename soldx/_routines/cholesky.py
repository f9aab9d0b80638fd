"""Positive definite matrices."""

from dataclasses import replace

from .record import ANY, RIGHT_HAND_SIDES, SQUARE, ClusterSupport, Operand, Routine, info, square

_MATRIX = Operand(
    "a",
    "io",
    square,
    "n x n, Hermitian positive definite, in FillMode's triangle; replaced by L or U",
    triangular=True,
    mirrored=lambda p: p.is_upper,
    role="divisor",
)
_INFO = info("the order of the first leading minor that is not positive definite")

POTRF = Routine(
    name="potrf",
    any_size="sizes/any_size.cuh",
    summary="Cholesky factorisation: A = L L' or U' U. After a failure in column i, the columns "
    "of L (rows of U) before i are right, and the rest of the triangle is unspecified.",
    sizes="Size(n)",
    header="cholesky/cholesky.cuh",
    entry="potrf",
    operands=(_MATRIX, _INFO),
    flops=lambda p: p.m**3 / 3,
    options={"fill_mode": ANY},
    rules=(SQUARE,),
    method="cholesky",
    driver="cholesky",
    cluster=ClusterSupport("load_global_to_cluster_tiles", "store_cluster_tiles_to_global"),
)

POSV = replace(
    POTRF,
    name="posv",
    summary="Solves A X = B by potrf and potrs. If `info` is not 0, B is left as it was.",
    sizes="Size(n, n, k)",
    entry="posv",
    operands=(_MATRIX, RIGHT_HAND_SIDES, _INFO),
    flops=lambda p: p.m**3 / 3 + 2 * p.m**2 * p.k,
    uses_k=True,
)

POTRS = replace(
    POSV,
    name="potrs",
    summary="Solves A X = B with the factor from potrf.",
    entry="potrs",
    operands=(
        replace(_MATRIX, use="in", doc="n x n, the factor in FillMode's triangle"),
        RIGHT_HAND_SIDES,
    ),
    flops=lambda p: 2 * p.m**2 * p.k,
    method="substitution",
    cluster=None,
)

ROUTINES = (POTRF, POTRS, POSV)
