"""Band matrices."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .record import (
    ANY,
    RIGHT_HAND_SIDES,
    SQUARE,
    UNTRANSPOSED,
    Noise,
    Operand,
    Problem,
    Routine,
    Rule,
    info,
)

_BAND = {"kl": ANY, "ku": ANY}


def _dominant(main: Callable[[Problem], int]) -> Callable[[Problem, Noise], Any]:
    """A sample whose main diagonal lies in that row."""

    def sample(problem: Problem, noise: Noise) -> Any:
        rows = np.arange(noise["ab"].shape[-2])[:, None]
        return np.where(rows == main(problem), 3, noise["ab"] / len(rows))

    return sample


def _sample_pivots(problem: Problem, noise: Noise) -> Any:
    """Only every other step exchanges rows, so that no row travels far."""
    rows = np.arange(1, problem.m + 1)
    return np.minimum(rows + rows % 2 * (noise["ipiv"] > 0) * min(problem.kl, 1), problem.m)


def _factor_flops(problem: Problem) -> float:
    return problem.m * (1 + 2 * problem.kl * (problem.kl + problem.ku + 1))


def _solve_flops(problem: Problem) -> float:
    return 2 * problem.m * problem.k * (2 * problem.kl + problem.ku + 1)


_MATRIX = Operand(
    "ab",
    "io",
    lambda p: (2 * p.kl + p.ku + 1, p.m),
    "(2 kl + ku + 1) x n, with A(i, j) in row kl + ku + i - j of column j, counting from 0. The "
    "first kl rows need not be set. Replaced by U, in the first kl + ku + 1 rows, and the "
    "multipliers",
    sample=_dominant(lambda p: p.kl + p.ku),
)
_PIVOTS = Operand(
    "ipiv",
    "out",
    lambda p: (p.m,),
    "n; at step i, row i was exchanged with row ipiv(i), counting from 1",
    element="int",
    role="pivots",
    sample=_sample_pivots,
)
_SINGULAR = info("the first i for which U(i, i) is exactly zero")

GBTRF = Routine(
    name="gbtrf",
    summary="LU factorisation of a square band matrix, with row interchanges, in time linear in n. "
    "Pivots are chosen as by getrf. A zero pivot is reported, and the factorisation is still "
    "completed. The corners of `ab`, which stand for no element, are neither read nor changed.",
    sizes="Size(n)",
    header="banded/general.cuh",
    entry="gbtrf",
    operands=(_MATRIX, _PIVOTS, _SINGULAR),
    flops=_factor_flops,
    options=_BAND | UNTRANSPOSED,
    rules=(SQUARE,),
    method="banded",
    search_slowdown=5,
)

GBSV = replace(
    GBTRF,
    name="gbsv",
    summary="Solves A X = B by gbtrf and gbtrs. If `info` is not 0, B is left as it was.",
    sizes="Size(n, n, k)",
    entry="gbsv",
    operands=(_MATRIX, _PIVOTS, RIGHT_HAND_SIDES, _SINGULAR),
    flops=lambda p: _factor_flops(p) + _solve_flops(p),
    uses_k=True,
)

GBTRS = replace(
    GBSV,
    name="gbtrs",
    summary="Solves op(A) X = B with the factors from gbtrf.",
    entry="gbtrs",
    operands=(
        replace(_MATRIX, use="in", doc="(2 kl + ku + 1) x n, the factors from gbtrf"),
        replace(_PIVOTS, use="in", doc="n, from gbtrf; an entry outside the band fills B with NaN"),
        RIGHT_HAND_SIDES,
    ),
    flops=_solve_flops,
    options=_BAND | {"transpose": ANY},
)

GBSV_NO_FACTORS = replace(
    GBSV,
    name="gbsv_no_factors",
    summary="Solves A X = B as gbsv does, but takes the band as SciPy stores it, leaves it as it "
    "was, and keeps no factors. That saves a pass through memory for up to 4 right-hand sides. If "
    "`info` is not 0, B is unspecified.",
    entry="gbsv_no_factors",
    operands=(
        Operand(
            "ab",
            "in",
            lambda p: (p.kl + p.ku + 1, p.m),
            "(kl + ku + 1) x n, with A(i, j) in row ku + i - j of column j, counting from 0",
            sample=_dominant(lambda p: p.ku),
        ),
        RIGHT_HAND_SIDES,
        Operand("afb", "out", _MATRIX.shape, "(2 kl + ku + 1) x n, scratch", destroyed=True),
        _SINGULAR,
    ),
)

_DEFINITE = Operand(
    "ab",
    "io",
    lambda p: (p.kl + 1, p.m),
    "(kl + 1) x n, FillMode's half of a Hermitian positive definite band. Column j has A(i, j) in "
    "row i - j (lower) or kl + i - j (upper), counting from 0. Replaced by L or U",
    sample=_dominant(lambda p: p.kl * p.is_upper),
)
_INDEFINITE = info("the order of the first leading minor that is not positive definite")

PBTRF = Routine(
    name="pbtrf",
    summary="Cholesky factorisation of a band matrix, in time linear in n: A = L L' or U' U. After "
    "a failure in column i, the columns of L (rows of U) before i are right, and the rest is "
    "unspecified. The corner of `ab`, which stands for no element, is neither read nor changed.",
    sizes="Size(n)",
    header="banded/definite.cuh",
    entry="pbtrf",
    operands=(_DEFINITE, _INDEFINITE),
    flops=lambda p: p.m * (p.kl + 1) ** 2,
    options=_BAND | {"fill_mode": ANY},
    rules=(SQUARE,),
    option_rules=(
        Rule(lambda p: p.kl == p.ku, "has as many diagonals above as below. Write Bandwidth(kl)"),
    ),
    method="banded",
    search_slowdown=5,
)

PBSV = replace(
    PBTRF,
    name="pbsv",
    summary="Solves A X = B by pbtrf and pbtrs. If `info` is not 0, B is left as it was.",
    sizes="Size(n, n, k)",
    entry="pbsv",
    operands=(_DEFINITE, RIGHT_HAND_SIDES, _INDEFINITE),
    flops=lambda p: p.m * (p.kl + 1) * (p.kl + 1 + 4 * p.k),
    uses_k=True,
)

PBTRS = replace(
    PBSV,
    name="pbtrs",
    summary="Solves A X = B with the factor from pbtrf.",
    entry="pbtrs",
    operands=(
        replace(_DEFINITE, use="in", doc="(kl + 1) x n, the factor from pbtrf"),
        RIGHT_HAND_SIDES,
    ),
    flops=lambda p: 4 * p.m * (p.kl + 1) * p.k,
)

PBSV_NO_FACTORS = replace(
    PBSV,
    name="pbsv_no_factors",
    summary="Solves A X = B as pbsv does, but leaves the band as it was, and keeps no factor. That "
    "saves a pass through memory for up to 4 right-hand sides. If `info` is not 0, B is "
    "unspecified.",
    entry="pbsv_no_factors",
    operands=(
        replace(_DEFINITE, use="in", doc="(kl + 1) x n, as for pbsv"),
        RIGHT_HAND_SIDES,
        Operand("afb", "out", _DEFINITE.shape, "(kl + 1) x n, scratch", destroyed=True),
        _INDEFINITE,
    ),
)

ROUTINES = (GBTRF, GBTRS, GBSV, GBSV_NO_FACTORS, PBTRF, PBTRS, PBSV, PBSV_NO_FACTORS)
