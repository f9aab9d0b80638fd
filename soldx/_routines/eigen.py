"""Hermitian eigenproblems, and the reduction to tridiagonal form."""

from dataclasses import replace

from .record import (
    ANY,
    SQUARE,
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

_HERMITIAN = "n x n, Hermitian, in FillMode's triangle"
_D = Operand("d", "out", lambda p: (p.m,), "n, the diagonal of T", element="real")
_E = Operand("e", "out", lambda p: (p.m - 1,), "n - 1, the off-diagonal of T", element="real")
_TAU = taus("tau", "out", lambda p: (p.m - 1,), "n - 1 factors of the reflectors")
_Q = "Q = H(1) ... H(n - 1) (lower) or H(n - 1) ... H(1) (upper)"


def _triangle(doc: str) -> Operand:
    return Operand("a", "io", square, f"{_HERMITIAN}; {doc}", triangular=True)


HETRD = Routine(
    name="hetrd",
    summary=f"Reduces A to a real tridiagonal T = Q' A Q, where {_Q}.",
    sizes="Size(n)",
    header="eigen/reduction.cuh",
    entry="hetrd",
    operands=(_triangle("replaced by T, with the reflectors beyond it"), _D, _E, _TAU),
    flops=lambda p: 4 * p.m**3 / 3,
    options={"fill_mode": ANY},
    rules=(SQUARE,),
    method="kept_reflectors",
)

LATRD = replace(
    HETRD,
    name="latrd",
    summary="Reduces the first (lower) or last (upper) k columns of A to tridiagonal form. With "
    "their reflectors as V, A - V W' - W V' brings the rest of A up to date.",
    sizes="Size(n, n, k)",
    entry="latrd",
    operands=(
        _triangle("k columns are replaced by T's diagonal and the reflectors, with their 1s"),
        replace(_E, doc="n - 1; those of the k columns are set", zero_filled=True),
        replace(_TAU, doc="n - 1; those of the k columns are set", zero_filled=True),
        Operand("w", "out", lambda p: (p.m, p.k), "n x k; each column is 0 outside its reflector"),
    ),
    flops=lambda p: 2 * p.m**2 * p.k,
    rules=(SQUARE, Rule(lambda p: p.k <= p.m, "reduces k of n columns, so needs k <= n")),
    uses_k=True,
    method=None,
)

UNGTR = Routine(
    name="ungtr",
    summary=f"Forms {_Q} from the reflectors of hetrd.",
    sizes="Size(n)",
    header="eigen/unitary.cuh",
    entry="ungtr",
    operands=(
        Operand("a", "io", square, "n x n, as hetrd left it; replaced by Q"),
        replace(_TAU, use="in"),
    ),
    flops=lambda p: 4 * p.m**3 / 3,
    options={"fill_mode": ANY},
    rules=(SQUARE,),
    method="tridiagonal_q",
)

UNMTR = Routine(
    name="unmtr",
    summary="Applies the Q of hetrd: C <- op(Q) C (left, of order q = m) or C op(Q) (right, "
    "q = n).",
    sizes="Size(m, n), the shape of C",
    header="eigen/unitary.cuh",
    entry="unmtr",
    operands=(
        Operand(
            "a", "in", lambda p: (p.order, p.order), "q x q, as hetrd left it", triangular=True
        ),
        taus("tau", "in", lambda p: (p.order - 1,), "q - 1 factors of the reflectors"),
        acted_on("c"),
    ),
    flops=lambda p: 2 * p.m * p.n * p.order,
    options={"fill_mode": ANY, "side": ANY, "transpose": ANY},
    method="tridiagonal_q",
)


def _iteration_flops(p: Problem) -> float:
    """The recurrence is serial, so it takes the time of a whole warp's lanes."""
    return 32 * 20 * p.m**2 + 6 * p.m**3 * p.has_vectors


def _vectors(name: str) -> Operand:
    return Operand(
        name,
        lambda p: use_under(p.job),
        square,
        "n x n; the eigenvectors as columns (all_vectors), or multiplied by them from the right "
        "(multiply_vectors)",
        has_free_signs=True,
    )


_BAND = (
    replace(_D, use="io", doc="n, the diagonal; replaced by the eigenvalues, ascending"),
    replace(_E, use="io", doc="n - 1, the off-diagonal; replaced by zeros"),
)
_UNCONVERGED = info(
    "the number of off-diagonal entries that did not converge in 30 n sweeps. It is never 0 for "
    "input with NaN or Inf"
)

STERF = Routine(
    name="sterf",
    summary="Eigenvalues of a real symmetric tridiagonal matrix, by root-free QL/QR iteration.",
    sizes="Size(n)",
    header="eigen/tridiagonal.cuh",
    entry="sterf",
    operands=(*_BAND, _UNCONVERGED),
    flops=_iteration_flops,
    rules=(SQUARE,),
    types=("real",),
    method="ql",
    parallelism=lambda p: p.m if p.has_vectors else 32,
)

STEQR = replace(
    STERF,
    name="steqr",
    summary="Eigenvalues and eigenvectors of a real symmetric tridiagonal matrix, by implicit "
    "QL/QR iteration. It follows the grading of each block, as LAPACK does. Only C may be complex.",
    entry="steqr",
    operands=(*_BAND, _vectors("c"), _UNCONVERGED),
    options={"jobu": ("no_vectors", "all_vectors", "multiply_vectors")},
    types=("real", "complex"),
)

HTEV = replace(
    STEQR,
    name="htev",
    summary="Eigenvalues and eigenvectors of a real symmetric tridiagonal matrix, by the fastest "
    "method for the size. Errors are small beside the largest eigenvalue. Only V may be complex.",
    entry="htev",
    operands=(*_BAND, _vectors("v"), _UNCONVERGED),
    method="tridiagonal_eigen",
    driver="tridiagonal_eigen",
)

_PROBLEM = replace(
    _triangle("that triangle is destroyed, or the eigenvectors replace A as its columns"),
    triangular=lambda p: not p.has_vectors,
    destroyed=lambda p: not p.has_vectors,
    has_free_signs=True,
)
_W = replace(_D, name="w", doc="n eigenvalues, ascending")
_IN_PLACE_JOBS = ("no_vectors", "overwrite_vectors")

HEEV = Routine(
    name="heev",
    any_size="sizes/heev.cuh",
    summary="Eigenvalues and eigenvectors of a Hermitian matrix. Errors are small beside the "
    "largest eigenvalue.",
    sizes="Size(n)",
    header="eigen/heev.cuh",
    entry="heev",
    operands=(_PROBLEM, _W, _UNCONVERGED),
    flops=lambda p: 4 * p.m**3 / 3 * (1 + p.has_vectors) + _iteration_flops(p),
    options={"fill_mode": ANY, "jobu": _IN_PLACE_JOBS},
    rules=(SQUARE,),
    method="hermitian_eigen",
    driver="hermitian_eigen",
    workspace=lambda p: [Region("tau", "data", p.m - 1), Region("e", "real", p.m - 1)],
)

_FACTOR = Operand(
    "b",
    "in",
    square,
    "n x n, the factor from potrf in FillMode's triangle",
    triangular=True,
    role="divisor",
)

HEGST = Routine(
    name="hegst",
    summary="Reduces a generalised eigenproblem to a standard one. EigType 1 gives "
    "inv(L) A inv(L)' or inv(U)' A inv(U); types 2 and 3 give L' A L or U A U'.",
    sizes="Size(n)",
    header="eigen/generalised.cuh",
    entry="hegst",
    operands=(_triangle("replaced by the standard form"), _FACTOR),
    flops=lambda p: p.m**3,
    options={"fill_mode": ANY, "eig_type": ANY},
    rules=(SQUARE,),
    method="congruence",
    workspace=lambda p: [],
)

HEGV = replace(
    HEEV,
    name="hegv",
    any_size=None,
    summary="Solves A x = w B x (EigType 1), A B x = w x (2) or B A x = w x (3), for a positive "
    "definite B. The eigenvectors have V' B V = I, or V' inv(B) V = I for type 3.",
    header="eigen/generalised.cuh",
    entry="hegv",
    operands=(
        _PROBLEM,
        replace(_FACTOR, use="io", doc=f"{_HERMITIAN}; replaced by its Cholesky factor"),
        _W,
        info("as for heev up to n, or n + i if the leading minor i of B is not positive definite"),
    ),
    flops=lambda p: HEEV.flops(p) + p.m**3 * (4 / 3 + p.has_vectors),
    options={**HEEV.options, "eig_type": ANY},
    method="generalised_eigen",
    driver="generalised_eigen",
)

_REAL_NAMES = {"sytrd": HETRD, "orgtr": UNGTR, "ormtr": UNMTR}

ROUTINES = (
    *(HETRD, LATRD, UNGTR, UNMTR, STERF, STEQR, HTEV, HEEV, HEGST, HEGV),
    *(replace(routine, name=name, types=("real",)) for name, routine in _REAL_NAMES.items()),
)
