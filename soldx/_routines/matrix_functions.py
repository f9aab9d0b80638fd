"""Functions of a matrix."""

import numpy as np

from .record import SQUARE, Operand, Routine, info, square
from .workspace import Region

# For a matrix whose norm is near 1: three for the polynomial, and the squarings.
EXPONENTIAL_PRODUCTS = {"f32": 6, "f64": 9}


def exponential_regions(n: int, ld: int, spare: int = 0) -> tuple[Region, ...]:
    factors = (Region(name, "data", n, n, ld) for name in "xy")
    return *factors, Region("ones", "real", n + spare)


EXPM = Routine(
    name="expm",
    summary="The exponential of A, by Taylor's polynomial of degree 8 with scaling and squaring. "
    "Each problem is scaled by the norm of its own A^2. E may not overlap A.",
    sizes="Size(n)",
    header="exponential/expm.cuh",
    entry="expm",
    operands=(
        Operand("a", "in", square, "n x n"),
        Operand("e", "out", square, "n x n, the exponential"),
        info("1 if A or E holds NaN or Inf"),
    ),
    flops=lambda p: 2 * EXPONENTIAL_PRODUCTS["f64"] * p.m**3,
    rules=(SQUARE,),
    method="exponential",
    workspace=lambda p: exponential_regions(p.m, p.m),
)

TRSQRT = Routine(
    name="trsqrt",
    summary="Replaces a Schur form by its principal square root, which is one too.",
    sizes="Size(n)",
    header="schur/root.cuh",
    entry="trsqrt",
    operands=(
        Operand(
            "t",
            "io",
            square,
            "n x n, as from gees. Nothing is touched below the diagonal, or for real data below "
            "the subdiagonal",
            sample=lambda p, noise: np.triu(noise["t"]) + 2 * p.m * np.eye(p.m),
        ),
        Operand(
            "noise",
            "in",
            lambda p: (),
            "the largest coupling between two zero eigenvalues that counts as none",
            element="real",
            sample=lambda *_: 0,
        ),
        info(
            "1 if zero is a defective eigenvalue, if real data has a negative one, or if the input "
            "or the root holds NaN or Inf"
        ),
    ),
    flops=lambda p: 4096 * p.m**2 + p.m**3 / 3,
    rules=(SQUARE,),
    method="schur_root",
)

ROUTINES = (EXPM, TRSQRT)
