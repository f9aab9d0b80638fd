"""The singular value decomposition, and the reduction to bidiagonal form."""

from dataclasses import replace

from .record import (
    ANY,
    BIDIAGONAL_DEFAULTS,
    ONE_LENGTH,
    VECTOR_COUNTS,
    Operand,
    Problem,
    Routine,
    Rule,
    acted_on,
    info,
    square,
    taus,
    use_under,
)
from .workspace import Region


def _short(p: Problem) -> int:
    return min(p.m, p.n)


def _is_wide(p: Problem) -> bool:
    return p.m < p.n


def _reduction_flops(p: Problem) -> float:
    return 4 * _short(p) ** 2 * (max(p.m, p.n) - _short(p) / 3)


def _matrix(doc: str) -> Operand:
    return Operand("a", "io", lambda p: (p.m, p.n), f"m x n; {doc}", mirrored=_is_wide)


GEBRD = Routine(
    name="gebrd",
    summary="Reduces A to a real bidiagonal B = Q' A P, which is upper if m >= n and else lower. "
    "Q and P are products of reflectors, stored as in LAPACK; r is min(m, n).",
    sizes="Size(m, n)",
    header="svd/reduce.cuh",
    entry="gebrd",
    operands=(
        _matrix("replaced by B, with the reflectors of Q below it and those of P to its right"),
        Operand("d", "out", lambda p: (_short(p),), "r, the diagonal of B", element="real"),
        Operand("e", "out", lambda p: (_short(p) - 1,), "r - 1, beside it", element="real"),
        taus("tauq", "out", lambda p: (_short(p),), "r factors of the reflectors of Q"),
        taus("taup", "out", lambda p: (_short(p),), "r factors of the reflectors of P"),
    ),
    flops=_reduction_flops,
    method="bidiagonalisation",
)

LABRD = Routine(
    name="labrd",
    summary="The first k steps of gebrd, without updating the rest of A. With the reflectors of Q "
    "as the columns of V and those of P as the columns of U, that update is A - V Y' - X U'.",
    sizes="Size(m, n, k)",
    header="svd/reduce.cuh",
    entry="labrd",
    operands=(
        _matrix(
            "its first k rows and columns are replaced by the reflectors. As in LAPACK, their "
            "leading 1s stand in the place of the bidiagonal"
        ),
        Operand("d", "out", lambda p: (p.k,), "k, the diagonal", element="real"),
        Operand("e", "out", lambda p: (p.k,), "k, beside it; 0 past the matrix", element="real"),
        taus("tauq", "out", lambda p: (p.k,), "k factors of the reflectors of Q"),
        taus("taup", "out", lambda p: (p.k,), "k factors of the reflectors of P"),
        Operand("x", "out", lambda p: (p.m, p.k), "m x k, which is 0 on and above its diagonal"),
        Operand("y", "out", lambda p: (p.n, p.k), "n x k, likewise"),
    ),
    flops=lambda p: 4 * p.m * p.n * p.k,
    rules=(Rule(lambda p: p.k <= _short(p), "reduces k rows and columns, so needs k <= m, n"),),
    uses_k=True,
)


def _formed(p: Problem) -> tuple[int, int]:
    """The order of the factor, and how many of its columns or rows are wanted."""
    return (p.n, p.m) if p.is_row_wise else (p.m, p.n)


UNGBR = Routine(
    name="ungbr",
    summary="Forms the first n columns of Q (column-wise) or the first m rows of P' (row-wise), "
    "from the reflectors of gebrd.",
    sizes="Size(m, n, k): the shape of A, and the number of columns (for Q) or rows (for P') of "
    "the matrix that gebrd reduced",
    header="svd/unitary.cuh",
    entry="ungbr",
    operands=(
        replace(
            _matrix("holds the reflectors where gebrd left them, and is replaced by Q or P'"),
            mirrored=lambda p: p.is_row_wise,
        ),
        taus(
            "tau",
            "in",
            lambda p: (min(_formed(p)[0], p.k),),
            "min(m, k) entries of tauq, or min(n, k) of taup",
        ),
    ),
    flops=lambda p: 2 * p.m * p.n * min(_short(p), p.k),
    options={"storev": ANY},
    rules=(
        Rule(
            lambda p: min(_formed(p)[0], p.k) <= _formed(p)[1] <= _formed(p)[0],
            "needs min(m, k) <= n <= m (column-wise) or min(n, k) <= m <= n (row-wise)",
        ),
    ),
    uses_k=True,
    method="bidiagonal_factors",
)


def _stored(p: Problem) -> int:
    return min(p.order, p.k)


UNMBR = Routine(
    name="unmbr",
    summary="Applies F = Q (column-wise) or P (row-wise) from gebrd: C <- op(F) C (left, of order "
    "q = m) or C op(F) (right, q = n). Note that ungbr forms P', not P.",
    sizes="Size(m, n, k): the shape of C, and the number of columns (for Q) or rows (for P) of the "
    "matrix that gebrd reduced",
    header="svd/unitary.cuh",
    entry="unmbr",
    operands=(
        Operand(
            "a",
            "in",
            lambda p: (_stored(p), p.order) if p.is_row_wise else (p.order, _stored(p)),
            "q x min(q, k) (column-wise) or min(q, k) x q (row-wise), from gebrd",
            mirrored=lambda p: p.is_row_wise,
        ),
        taus("tau", "in", lambda p: (_stored(p),), "min(q, k) entries of tauq or taup"),
        acted_on("c"),
    ),
    flops=lambda p: 2 * p.m * p.n * _stored(p) * (2 - _stored(p) / p.order),
    options={"storev": ANY, "side": ANY, "transpose": ANY},
    uses_k=True,
    method="bidiagonal_factors",
)


def rotated_rows(p: Problem) -> tuple[int, ...]:
    """How many vectors the rotations of the bidiagonal iteration act on, for each operand."""
    sides = (p.m * (p.jobu != "no_vectors"), p.n * (p.jobvt != "no_vectors"), p.nv, p.nu, p.nc)
    return tuple(rows for rows in sides if rows)


def _iteration_flops(p: Problem) -> float:
    """Weighted by what they cost the general form, in which a team waits for every rotation."""
    return _short(p) ** 2 * (800 + 100 * sum(rotated_rows(p)))


_DIAGONAL = Operand(
    "d",
    "io",
    lambda p: (p.m,),
    "n, the diagonal of B; replaced by the singular values, in descending order",
    element="real",
)
_BESIDE = Operand(
    "e", "io", lambda p: (p.m - 1,), "n - 1, beside the diagonal; replaced by 0", element="real"
)
_BIDIAGONAL_INFO = info(
    "the number of entries of e that did not converge, when d and e hold an equivalent matrix. It "
    "is n, and d is NaN, if B holds Inf or NaN"
)

BDSQR = Routine(
    name="bdsqr",
    summary="The SVD B = Q S P' of a real bidiagonal matrix, by the QR iteration. Small singular "
    "values have high relative accuracy.",
    sizes="Size(n), and Vectors(nv, nu, nc) for the matrices to update",
    header="svd/bidiagonal.cuh",
    entry="bdsqr",
    operands=(
        _DIAGONAL,
        _BESIDE,
        Operand(
            "v",
            lambda p: "io" if p.nv else None,
            lambda p: (p.m, p.nv),
            "n x nv; replaced by P' V",
            has_free_signs=True,
        ),
        Operand(
            "u",
            lambda p: "io" if p.nu else None,
            lambda p: (p.nu, p.m),
            "nu x n; replaced by U Q",
            has_free_signs=True,
        ),
        Operand(
            "c",
            lambda p: "io" if p.nc else None,
            lambda p: (p.m, p.nc),
            "n x nc; replaced by Q' C",
            has_free_signs=True,
        ),
        _BIDIAGONAL_INFO,
    ),
    flops=_iteration_flops,
    options={"fill_mode": ANY, **VECTOR_COUNTS},
    defaults=BIDIAGONAL_DEFAULTS,
    rules=(ONE_LENGTH,),
    method="bidiagonal_qr",
)

_BIDIAGONAL_JOBS = ("no_vectors", "all_vectors", "some_vectors", "multiply_vectors")

BDSVD = Routine(
    name="bdsvd",
    summary="The SVD B = Q S P' of a real upper bidiagonal matrix, by the QR iteration. Small "
    "singular values have high relative accuracy. some_vectors means all_vectors.",
    sizes="Size(n)",
    header="svd/bidiagonal.cuh",
    entry="bdsvd",
    operands=(
        _DIAGONAL,
        replace(_BESIDE, doc="n - 1, above the diagonal; replaced by 0"),
        Operand(
            "u",
            lambda p: use_under(p.jobu),
            square,
            "n x n: Q, or U Q under multiply_vectors",
            has_free_signs=True,
        ),
        Operand(
            "vt",
            lambda p: use_under(p.jobvt),
            square,
            "n x n: P', or P' VT under multiply_vectors",
            has_free_signs=True,
        ),
        info("the number of entries of e that did not converge; n, with NaN in d, for Inf or NaN"),
    ),
    flops=_iteration_flops,
    options={"jobu": _BIDIAGONAL_JOBS, "jobvt": _BIDIAGONAL_JOBS},
    rules=(ONE_LENGTH,),
    types=("real",),
    method="bidiagonal_qr",
)

_DENSE_JOBS = ("no_vectors", "all_vectors", "some_vectors", "overwrite_vectors")

GESVD = Routine(
    name="gesvd",
    any_size="sizes/gesvd.cuh",
    summary="The singular value decomposition A = U S VT of a matrix of any shape; r is min(m, n). "
    "The error in each singular value is a small multiple of eps times the largest.",
    sizes="Size(m, n)",
    header="svd/gesvd.cuh",
    entry="gesvd",
    operands=(
        replace(
            _matrix(
                "destroyed. Under overwrite_vectors its first r columns are replaced by those of "
                "U, or its first r rows by those of VT"
            ),
            destroyed=lambda p: "overwrite_vectors" not in (p.jobu, p.jobvt),
            has_free_signs=True,
        ),
        Operand(
            "s", "out", lambda p: (_short(p),), "r singular values, descending", element="real"
        ),
        Operand(
            "u",
            lambda p: use_under(p.jobu),
            lambda p: (p.m, p.m if p.jobu == "all_vectors" else _short(p)),
            "m x m (all_vectors) or m x r (some_vectors)",
            has_free_signs=True,
        ),
        Operand(
            "vt",
            lambda p: use_under(p.jobvt),
            lambda p: (p.n if p.jobvt == "all_vectors" else _short(p), p.n),
            "n x n (all_vectors) or r x n (some_vectors), the conjugate transpose of V",
            has_free_signs=True,
        ),
        info("positive if the iteration did not converge; r, with NaN in s, for Inf or NaN"),
    ),
    flops=lambda p: _reduction_flops(p) * (1 + p.has_vectors) + _iteration_flops(p),
    options={"jobu": _DENSE_JOBS, "jobvt": _DENSE_JOBS},
    option_rules=(
        Rule(
            lambda p: {p.jobu, p.jobvt} != {"overwrite_vectors"},
            "can overwrite A with only one side. Use some_vectors for the other",
        ),
    ),
    method="svd",
    driver="svd",
    workspace=lambda p: [
        Region("taus", "data", _short(p), 2),
        *(Region(name, "real", _short(p)) for name in ("d", "e")),
    ],
)

ROUTINES = (
    GEBRD,
    LABRD,
    UNGBR,
    replace(UNGBR, name="orgbr", types=("real",)),
    UNMBR,
    replace(UNMBR, name="ormbr", types=("real",)),
    BDSQR,
    BDSVD,
    GESVD,
)
