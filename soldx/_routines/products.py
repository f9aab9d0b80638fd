"""Matrix products."""

from .record import ANY, SQUARE, Element, Operand, Routine, RunTimeValue, square


def _factor(rows: int, cols: int, is_transposed: bool) -> tuple[int, int]:
    """The shape of X, given that of op(X)."""
    return (cols, rows) if is_transposed else (rows, cols)


def _scales(element: Element, factors: str) -> tuple[RunTimeValue, ...]:
    return (
        RunTimeValue("alpha", f"by default 1; if 0, {factors} not read", element, lambda p: 1),
        RunTimeValue("beta", "by default 0; if 0, C is not read", element, lambda p: 0),
    )


GEMM = Routine(
    name="gemm",
    summary="Replaces C by alpha op(A) op(B) + beta C. C may overlap neither A nor B.",
    sizes="Size(m, n, k): op(A) is m x k, and op(B) is k x n",
    header="products/products.cuh",
    entry="gemm",
    operands=(
        Operand(
            "a",
            "in",
            lambda p: _factor(p.m, p.k, p.is_transposed),
            "m x k, or k x m if it is transposed",
            mirrored=lambda p: p.is_transposed,
            scaled_by="alpha",
        ),
        Operand(
            "b",
            "in",
            lambda p: _factor(p.k, p.n, p.transpose_b != "non_transposed"),
            "k x n, or n x k if it is transposed",
            may_be_vector=True,
            mirrored=lambda p: p.transpose_b != "non_transposed",
            scaled_by="alpha",
        ),
        Operand("c", "io", lambda p: (p.m, p.n), "m x n", may_be_vector=True, scaled_by="beta"),
    ),
    flops=lambda p: 2 * p.m * p.n * p.k,
    options={"transpose": ANY, "transpose_b": ANY},
    uses_k=True,
    method="products",
    driver="gemm",
    values=_scales("data", "A and B are"),
    values_after=(0, 2),
)


def _rank_k_update(name: str, summary: str, scales: Element) -> Routine:
    return Routine(
        name=name,
        summary=f"{summary} C may not overlap A.",
        sizes="Size(n, n, k): op(A) is n x k",
        header="products/products.cuh",
        entry=name,
        operands=(
            Operand(
                "a",
                "in",
                lambda p: _factor(p.m, p.k, p.is_transposed),
                "n x k, or k x n if it is transposed",
                mirrored=lambda p: p.is_transposed,
                scaled_by="alpha",
            ),
            Operand(
                "c",
                "io",
                square,
                "n x n, in FillMode's triangle",
                triangular=True,
                mirrored=lambda p: p.is_upper,
                scaled_by="beta",
            ),
        ),
        flops=lambda p: p.m * (p.m + 1) * p.k,
        options={"fill_mode": ANY, "transpose": ANY},
        rules=(SQUARE,),
        uses_k=True,
        method="products",
        driver="rank_k_update",
        values=_scales(scales, "A is"),
        values_after=(0, 1),
    )


HERK = _rank_k_update(
    "herk",
    "Replaces the Hermitian C by alpha op(A) op(A)' + beta C, so `conj_transposed` gives A' A. "
    "The imaginary parts of C's diagonal are taken to be 0.",
    "real",
)
SYRK = _rank_k_update(
    "syrk",
    "Replaces the symmetric C by alpha op(A) op(A)^T + beta C, so `transposed` gives A^T A. "
    "For real data it is herk.",
    "data",
)

ROUTINES = (GEMM, HERK, SYRK)
