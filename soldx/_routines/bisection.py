"""Selected eigenvalues and singular values, by bisection and inverse iteration."""

from dataclasses import replace
from typing import Any

import numpy as np

from .record import (
    ANY,
    BIDIAGONAL_DEFAULTS,
    ONE_LENGTH,
    Noise,
    Operand,
    Problem,
    Routine,
    RunTimeValue,
    ValueRule,
    info,
    square,
    use_under,
)
from .workspace import Region

_BISECTION_FLOPS = 600  # for each row and value: a division and two products, for each bit
_MOST_VECTORS_AT_ONCE = 16


def _length(problem: Problem) -> tuple[int]:
    return (problem.m,)


def _count(name: str, doc: str) -> Operand:
    return Operand(name, "out", lambda p: (), doc, element="int")


def _list(name: str, doc: str) -> Operand:
    return Operand(name, "out", _length, doc, element="int", zero_filled=True)


def _range_values(interval: str, counted_from: str) -> tuple[RunTimeValue, ...]:
    """Their samples select most of a spectrum."""
    doc = f"under Range('value'), selects those in {interval}"
    vl = RunTimeValue("vl", doc, "real", needed=lambda p: p.range == "value", sample=lambda p: 0)
    doc = f"under Range('index'), selects numbers il to iu, where 1 is the {counted_from}"
    il = RunTimeValue("il", doc, needed=lambda p: p.range == "index", sample=lambda p: 1)
    vu = replace(vl, name="vu", sample=lambda p: 4)
    return vl, vu, il, replace(il, name="iu", sample=lambda p: p.m)


def _toeplitz(problem: Problem, noise: Noise) -> tuple[Any, Any, Any]:
    """d, e and the eigenvalues of matrices whose diagonals are constant."""
    d, e = (0.75 + noise[name][:, :1] / 4 for name in ("d", "w"))
    return d, e, d + 2 * e * np.cos(np.pi * np.arange(problem.m, 0, -1) / (problem.m + 1))


def _iteration_workspace(order: int, vectors: int) -> list[Region]:
    """For inverse_iteration.cuh: about as many reals as the vectors have, up to a limit."""
    return [Region("reals", "real", 4 * order * min(max(1, vectors // 4), _MOST_VECTORS_AT_ONCE))]


_DIAGONAL = Operand("d", "in", _length, "n, the diagonal", element="real")
_BESIDE = Operand("e", "in", lambda p: (p.m - 1,), "n - 1, the off-diagonal", element="real")
_FAILURES = replace(
    _list("ifail", "n; the numbers of the vectors that did not converge, and then zeros"),
    zero_filled=False,
)
_RANGE_RULES = (
    ValueRule(lambda p, v: p.range != "value" or v["vl"] < v["vu"], "it needs vl < vu"),
    ValueRule(
        lambda p, v: p.range != "index" or 1 <= v["il"] <= v["iu"] <= p.m,
        "it needs 1 <= il <= iu <= n",
    ),
)

STEBZ = Routine(
    name="stebz",
    summary="Selected eigenvalues of a symmetric tridiagonal matrix, by bisection. The matrix "
    "splits into blocks where an entry of e is negligible beside its neighbours in d. With abstol "
    "0, small values have high relative accuracy wherever the entries determine them so; in "
    "double precision, down to 1e-308 times their block's norm. The Sturm counts that settle the "
    "last bits are made in double precision. Of equal values, those of earlier blocks have the "
    "lower numbers.",
    sizes="Size(n)",
    header="bisection/stebz.cuh",
    entry="stebz",
    operands=(
        _DIAGONAL,
        _BESIDE,
        _count("nev", "how many eigenvalues were found"),
        _count("nsplit", "how many blocks there are"),
        Operand(
            "w",
            "out",
            _length,
            "n; the first nev are the eigenvalues, ascending overall or block by block",
            element="real",
            zero_filled=True,
        ),
        _list("iblock", "n; w(j) belongs to block iblock(j)"),
        _list("isplit", "n; block b ends with row isplit(b)"),
        info("1 if d or e is not finite, and then nev and nsplit are 0"),
    ),
    flops=lambda p: _BISECTION_FLOPS * p.m**2,
    method="sturm",
    parallelism=lambda p: p.m,
    options={"range": ANY, "ordering": ANY},
    rules=(ONE_LENGTH,),
    types=("real",),
    values=(
        *_range_values("(vl, vu]", "smallest"),
        RunTimeValue(
            "abstol",
            "the absolute error allowed. 0, the default, bisects to the last bit, and a negative "
            "value means eps times the matrix's 1-norm. LAPACK takes 0 to mean the latter too",
            "real",
            default=lambda p: 0,
        ),
    ),
    values_after=0,
    value_rules=_RANGE_RULES,
    workspace=lambda p: [
        Region(name, "real", p.m) for name in ("values", "owners") if p.ordering == "entire"
    ],
)

STEIN = Routine(
    name="stein",
    summary="Eigenvectors of a symmetric tridiagonal matrix by inverse iteration, for eigenvalues "
    "from stebz in either Order. Each is orthogonalised against all earlier ones of its block, and "
    "not only against those of near eigenvalues as in LAPACK. Its largest entry is positive. "
    "With complex data only Z is complex, and its imaginary parts are zero.",
    sizes="Size(n)",
    header="bisection/stein.cuh",
    entry="stein",
    operands=(
        replace(_DIAGONAL, sample=lambda p, noise: _toeplitz(p, noise)[0]),
        replace(_BESIDE, sample=lambda p, noise: _toeplitz(p, noise)[1]),
        replace(
            _count("nev", "how many vectors to compute, from 0 to n"),
            use="in",
            sample=lambda p, _: p.m,
        ),
        Operand(
            "w",
            "in",
            _length,
            "n; the first nev are the eigenvalues, in any order",
            element="real",
            sample=lambda p, noise: _toeplitz(p, noise)[2],
        ),
        Operand("iblock", "in", _length, "n, as from stebz", "int", sample=lambda p, _: 1),
        Operand("isplit", "in", _length, "n, as from stebz", "int", sample=lambda p, _: p.m),
        Operand(
            "z",
            "out",
            square,
            "n x n; the first nev columns are the eigenvectors",
            zero_filled=True,
            has_free_signs=True,
        ),
        _FAILURES,
        info(
            "how many vectors did not converge. So fails one whose iblock names no block, and all "
            "do if d or e is not finite, which never gives 0"
        ),
    ),
    flops=lambda p: 4 * p.m**3 + 200 * p.m**2,
    rules=(ONE_LENGTH,),
    workspace=lambda p: _iteration_workspace(p.m, p.m),
)

BDSVDX = Routine(
    name="bdsvdx",
    summary="Selected singular values and vectors of a bidiagonal matrix, B = U S V', by bisection "
    "and inverse iteration on its tridiagonal form of order 2n. Small values have high relative "
    "accuracy, as in stebz. The vectors are orthonormal for repeated and zero values too.",
    sizes="Size(n)",
    header="bisection/bdsvdx.cuh",
    entry="bdsvdx",
    operands=(
        _DIAGONAL,
        _BESIDE,
        _count("nsv", "how many singular values were found"),
        Operand(
            "s", "out", _length, "n; the first nsv are the values, descending", zero_filled=True
        ),
        Operand(
            "z",
            lambda p: use_under(p.job),
            lambda p: (2 * p.m, p.m),
            "2n x n; the first nsv columns are those of U above those of V",
            zero_filled=True,
            has_free_signs=True,
        ),
        replace(_FAILURES, use=lambda p: use_under(p.job)),
        info(
            "how many vectors did not converge; 2n + 1 if d or e is not finite, and then nsv is 0"
        ),
    ),
    flops=lambda p: 2 * _BISECTION_FLOPS * p.m**2 + 2 * STEIN.flops(p) * p.has_vectors,
    parallelism=lambda p: p.m,
    options={"fill_mode": ANY, "jobu": ("no_vectors", "all_vectors"), "range": ANY},
    defaults=BIDIAGONAL_DEFAULTS,
    rules=(ONE_LENGTH,),
    types=("real",),
    values=_range_values("[vl, vu)", "largest"),
    values_after=2,
    value_rules=(
        *_RANGE_RULES,
        ValueRule(lambda p, v: p.range != "value" or v["vl"] >= 0, "it needs vl >= 0"),
    ),
    workspace=lambda p: (
        _iteration_workspace(2 * p.m, p.m) if p.has_vectors else [Region("reals", "real", p.m)]
    ),
)

ROUTINES = (STEBZ, STEIN, BDSVDX)
