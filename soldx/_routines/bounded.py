"""Least squares within bounds."""

import numpy as np

from .record import Operand, Routine, RunTimeValue, info
from .workspace import Region

STEPS_PER_VARIABLE = 10  # by default

BVLS = Routine(
    name="bvls",
    summary="Minimises the 2-norm of A x - b for lower <= x <= upper, by the active-set method of "
    "Lawson and Hanson with two bounds. A may have any shape and rank. Each step frees the "
    "variable of steepest descent, and updates a QR factorisation in O(m n). A column that depends "
    "on the free ones to within rounding is passed over. For a tall A, it is quicker to reduce the "
    "problem with geqrf first.",
    sizes="Size(m, n)",
    header="bounded/bvls.cuh",
    entry="bvls",
    operands=(
        Operand(
            "a",
            "io",
            lambda p: (p.m, p.n),
            "m x n; destroyed",
            destroyed=True,
            sample=lambda p, noise: noise["a"] / max(p.m, p.n) + 2 * np.eye(p.m, p.n),
        ),
        Operand("b", "io", lambda p: (p.m,), "m; destroyed", destroyed=True),
        Operand("lower", "in", lambda p: (p.n,), "n, which may be -Inf", sample=lambda *_: 0),
        Operand("upper", "in", lambda p: (p.n,), "n, which may be Inf", sample=lambda *_: 0.25),
        Operand("x", "out", lambda p: (p.n,), "n; a variable at a bound equals it exactly"),
        Operand("jpvt", "out", lambda p: (p.n,), "n, scratch", element="int", destroyed=True),
        info(
            "1 if maxiter steps were too few, or 2 for NaN or Inf in A or b, for bounds that no "
            "number lies within, or for overflow"
        ),
    ),
    # About one step for each variable, most of which is serial.
    flops=lambda p: min(p.m, p.n) * (4 * p.m * p.n + 400 * p.n + 3000),
    method="bounded",
    types=("real",),
    values=(
        RunTimeValue(
            "maxiter",
            f"the most steps; by default {STEPS_PER_VARIABLE} n",
            default=lambda p: STEPS_PER_VARIABLE * p.n,
        ),
    ),
    workspace=lambda p: [Region("norms", "data", p.n), Region("best", "data", p.n | 1)],
)

ROUTINES = (BVLS,)
