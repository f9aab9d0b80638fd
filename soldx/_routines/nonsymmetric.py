"""Non-symmetric eigenproblems, Schur forms and Sylvester's equation."""

from dataclasses import replace

import numpy as np

from .eigen import UNGTR
from .record import (
    ANY,
    SQUARE,
    Operand,
    Problem,
    Routine,
    RunTimeValue,
    ValueRule,
    info,
    square,
    taus,
    use_under,
)
from .workspace import Region

_Q = "Q = H(1) ... H(n - 1)"
_FORM = (
    "T is upper triangular, but for real data it has a 2 x 2 block [a b; c a], with b c < 0, for "
    "each pair of complex eigenvalues."
)
_NONE_OR_ALL = ("no_vectors", "all_vectors")
_TAU = taus("tau", "out", lambda p: (p.m - 1,), "n - 1 factors of the reflectors")
_W = Operand(
    "w",
    "out",
    lambda p: (p.m,),
    "n eigenvalues, in no particular order, or NaN if `info` is not 0. For real data a conjugate "
    "pair is adjacent, with the positive imaginary part first",
    element="complex",
    has_free_order=True,
)
_UNCONVERGED = info(
    "the row at which the iteration gave up, counting from 1. It is n for input with NaN or Inf"
)
_LARGEST_TEAM = 512


def _iteration_flops(p: Problem) -> float:
    """Each of about n^2 steps begins with a reflector, for which a whole team waits."""
    return _LARGEST_TEAM * 120 * p.m**2 + (10 + 15 * p.has_vectors) * p.m**3


def _vectors(name: str, job: str, doc: str) -> Operand:
    return Operand(name, lambda p: use_under(getattr(p, job)), square, doc, has_free_order=True)


def _mending_workspace(p: Problem) -> list[Region]:
    """For the vectors of a badly scaled matrix."""
    widths = {"original": p.m, "imaginary": 0 if p.is_complex else p.m} if p.has_vectors else {}
    return [Region(name, "data", p.m, width, is_seldom_used=True) for name, width in widths.items()]


GEHRD = Routine(
    name="gehrd",
    summary=f"Reduces A to upper Hessenberg form H = Q' A Q, where {_Q}. It works on the whole "
    "matrix, as LAPACK's does with ilo = 1 and ihi = n.",
    sizes="Size(n)",
    header="schur/schur.cuh",
    entry="gehrd",
    operands=(
        Operand("a", "io", square, "n x n; replaced by H, with the reflectors below it"),
        _TAU,
    ),
    flops=lambda p: _LARGEST_TEAM * 12 * p.m**2 + 10 * p.m**3 / 3,
    rules=(SQUARE,),
    method="hessenberg",
)

# gehrd stores its reflectors as hetrd does those of a lower triangle.
UNGHR = replace(
    UNGTR,
    name="unghr",
    summary=f"Forms {_Q} from the reflectors of gehrd.",
    operands=(
        Operand("a", "io", square, "n x n, as gehrd left it; replaced by Q"),
        replace(_TAU, use="in"),
    ),
    options={},
)

HSEQR = Routine(
    name="hseqr",
    summary="The Schur form T = Z' H Z of an upper Hessenberg matrix, and its eigenvalues, by "
    f"Francis's double-shift QR iteration. {_FORM}",
    sizes="Size(n)",
    header="schur/schur.cuh",
    entry="hseqr",
    operands=(
        Operand(
            "h",
            "io",
            square,
            "n x n; replaced by T. What lies below the subdiagonal is not read, and is zeroed",
            has_free_order=True,
        ),
        _W,
        _vectors("z", "job", "n x n; Z (all_vectors), or multiplied by Z (multiply_vectors)"),
        _UNCONVERGED,
    ),
    flops=_iteration_flops,
    options={"jobu": (*_NONE_OR_ALL, "multiply_vectors")},
    rules=(SQUARE,),
    method="schur",
)

GEES = replace(
    HSEQR,
    name="gees",
    summary=f"The Schur form T = VS' A VS, with a unitary VS, and the eigenvalues. {_FORM} "
    "The eigenvalues are not sorted.",
    entry="gees",
    operands=(
        Operand("a", "io", square, "n x n; replaced by T", has_free_order=True),
        _W,
        _vectors("vs", "job", "n x n, the Schur vectors"),
        _UNCONVERGED,
    ),
    options={"jobu": _NONE_OR_ALL},
)

GEEV = replace(
    GEES,
    name="geev",
    summary="The eigenvalues of A, and perhaps its left and right eigenvectors, as Job(left, "
    "right) says. A is balanced first, and a vector that this leaves with a large residual is "
    "found again by inverse iteration. Each vector has length 1, and its largest entry is real "
    "and positive. For real data, the vectors of a conjugate pair j and j + 1 are column j plus "
    "and minus i times column j + 1.",
    entry="geev",
    operands=(
        Operand("a", "io", square, "n x n; destroyed", destroyed=True),
        _W,
        _vectors("vl", "jobu", "n x n; the columns u for which u' A = w u'"),
        _vectors("vr", "jobvt", "n x n; the columns v for which A v = w v"),
        _UNCONVERGED,
    ),
    options={"jobu": _NONE_OR_ALL, "jobvt": _NONE_OR_ALL},
    workspace=_mending_workspace,
)


def _schur_form(name: str, extent: str) -> Operand:
    return Operand(
        name,
        "in",
        lambda p: (getattr(p, extent),) * 2,
        f"{extent} x {extent}, a Schur form as from gees. Nothing is read below the diagonal, or "
        "for real data below the subdiagonal",
        sample=lambda p, noise: np.triu(noise[name]) + (p.m + p.n) * np.eye(getattr(p, extent)),
    )


TRSYL = Routine(
    name="trsyl",
    summary="Solves Sylvester's equation op(A) X + isgn X op(B) = scale C, where A and B are in "
    "Schur form.",
    sizes="Size(m, n), the shape of C",
    header="schur/sylvester.cuh",
    entry="trsyl",
    operands=(
        _schur_form("a", "m"),
        _schur_form("b", "n"),
        Operand("c", "io", lambda p: (p.m, p.n), "m x n; replaced by X"),
        Operand(
            "scale",
            "out",
            lambda p: (),
            "1, or the power of two below 1 that keeps X from overflowing",
            element="real",
        ),
        info(
            "1 if an eigenvalue of op(A) is one of -isgn op(B) to within rounding, if X grows "
            "past the range of the type, or if the input holds NaN or Inf"
        ),
    ),
    flops=lambda p: (_LARGEST_TEAM * 4 * (p.m + p.n) + p.m * p.n) * (p.m + p.n),
    options={"transpose": ANY, "transpose_b": ANY},
    method="sylvester",
    values=(RunTimeValue("isgn", "1 (the default) or -1", default=lambda p: 1),),
    values_after=0,
    value_rules=(ValueRule(lambda p, values: abs(values["isgn"]) == 1, "give isgn = 1 or -1"),),
)

ROUTINES = (GEHRD, UNGHR, replace(UNGHR, name="orghr", types=("real",)), HSEQR, GEES, GEEV, TRSYL)
