"""Conjugation, row interchanges and plane rotations."""

from dataclasses import replace

import numpy as np

from .record import (
    ANY,
    ONE_LENGTH,
    Length,
    Operand,
    Routine,
    RunTimeValue,
    ValueRule,
    acted_on,
)

LACGV = Routine(
    name="lacgv",
    summary="Conjugates a complex vector. In `execute`, its increment may be negative but not 0.",
    sizes="Size(n), the length of x",
    header="elementary/lacgv.cuh",
    entry="lacgv",
    operands=(
        Operand("x", "io", lambda p: (p.m,), "n; replaced by its conjugate", has_increment=True),
    ),
    flops=lambda p: p.m,
    rules=(ONE_LENGTH,),
    types=("complex",),
    method="one_pass",
)

LASWP = Routine(
    name="laswp",
    summary="Row interchanges: for j = k1, ..., k2 in turn, exchanges row j with row "
    "ipiv(k1 + (j - k1) |incx|). Rows and places count from 1. A negative incx takes j from k2 "
    "down to k1, which undoes the interchanges, and 0 does nothing. A pivot that names no row "
    "fills A with NaN.",
    sizes="Size(rows, columns)",
    header="elementary/laswp.cuh",
    entry="laswp",
    operands=(
        Operand("a", "io", lambda p: (p.m, p.n), "rows x columns; permuted", may_be_vector=True),
        Operand(
            "ipiv",
            "in",
            lambda p: (p.m,),
            "k1 + (k2 - k1) |incx| pivots, or more in a batched call. `shared_memory_size` has "
            "room for one for each row",
            element="int",
            length=Length(
                lambda v: v["k1"] + (v["k2"] - v["k1"]) * abs(v["incx"]),
                "k1 + (k2 - k1) * (incx < 0 ? -incx : incx)",
            ),
            role="pivots",
        ),
    ),
    flops=lambda p: 2 * p.m * p.n,
    values=(
        RunTimeValue("k1", "the first row to exchange; by default 1", default=lambda p: 1),
        RunTimeValue("k2", "the last row to exchange; by default A's last", default=lambda p: p.m),
        RunTimeValue("incx", "the step between pivots; by default 1", default=lambda p: 1),
    ),
    value_rules=(
        ValueRule(
            lambda p, v: 1 <= v["k1"] <= v["k2"] <= p.m,
            "rows count from 1, so give 1 <= k1 <= k2 <= the rows of a",
        ),
    ),
    method="whole_columns",
)


def _of_angles(name: str, what: str, function: np.ufunc) -> Operand:
    operand = Operand(name, "in", lambda p: (p.order - 1,), f"q - 1 {what}", element="real")
    return replace(operand, sample=lambda p, noise: function(3 * noise["s"]))


LASR = Routine(
    name="lasr",
    summary="Applies q - 1 plane rotations: A <- P A (left, q = m) or A P^T (right, q = n). "
    "Rotation i is [c s; -s c] in the plane (i, i + 1) for Pivot 'variable', (1, i + 1) for 'top' "
    "and (i, q) for 'bottom'. Direct 'forward' is P = P(q-1) ... P(1), and 'backward' the reverse.",
    sizes="Size(m, n), the shape of A",
    header="elementary/lasr.cuh",
    entry="lasr",
    operands=(
        _of_angles("c", "cosines", np.cos),
        _of_angles("s", "sines", np.sin),
        acted_on("a"),
    ),
    flops=lambda p: 6 * p.m * p.n,
    options={"side": ANY, "pivot": ANY, "direct": ANY},
    method="whole_columns",
)

ROUTINES = (LACGV, LASWP, LASR)
