"""Triangular matrices."""

from .record import ANY, Operand, Routine

TRSM = Routine(
    name="trsm",
    any_size="sizes/any_size.cuh",
    summary="Solves op(A) X = B (left) or X op(A) = B (right) for a triangular A. "
    "A zero on the diagonal gives Inf or NaN.",
    sizes="Size(m, n), the shape of B",
    header="triangular/trsm.cuh",
    entry="trsm",
    operands=(
        Operand(
            "a",
            "in",
            lambda p: (p.order, p.order),
            "m x m (left) or n x n (right), in FillMode's triangle",
            triangular=True,
            mirrored=lambda p: p.is_right != p.is_transposed,
            role="divisor",
        ),
        Operand(
            "b",
            "io",
            lambda p: (p.m, p.n),
            "m x n; replaced by X",
            may_be_vector=True,
            mirrored=lambda p: p.is_right,
        ),
    ),
    flops=lambda p: p.m * p.n * p.order,
    options={"side": ANY, "fill_mode": ANY, "diag": ANY, "transpose": ANY},
    method="substitution",
    driver="triangular",
)

ROUTINES = (TRSM,)
