"""QR factorisations and least squares."""

from dataclasses import replace

from .record import Operand, Problem, Routine


def _factor_flops(problem: Problem) -> float:
    short, long = sorted((problem.m, problem.n))
    return 2 * short**2 * (long - short / 3)


def _matrix(result: str) -> Operand:
    return Operand("a", "io", lambda p: (p.m, p.n), f"m x n; replaced by {result}")


_TAU = Operand("tau", "out", lambda p: (min(p.m, p.n),), "min(m, n) factors of the reflectors")

GEQRF = Routine(
    name="geqrf",
    summary="QR factorisation: A = Q R, with Q = H(1) ... H(r) for r = min(m, n), and "
    "H(i) = I - tau(i) v v'. Each v has a 1 in place i, which is not stored, and zeros before it.",
    sizes="Size(m, n)",
    header="qr/qr.cuh",
    entry="geqrf",
    operands=(_matrix("R on and above the diagonal, and the reflectors below it"), _TAU),
    flops=_factor_flops,
)

GELQF = replace(
    GEQRF,
    name="gelqf",
    summary="LQ factorisation: A = L Q, with Q = H(r)' ... H(1)' for r = min(m, n).",
    entry="gelqf",
    operands=(
        replace(
            _matrix("L on and below the diagonal, and the conjugated reflectors to its right"),
            mirrored=lambda p: True,
        ),
        _TAU,
    ),
    cluster=None,
)

GEQLF = replace(
    GEQRF,
    name="geqlf",
    summary="QL factorisation: A = Q L, with Q = H(r) ... H(1) for r = min(m, n). Reflector i "
    "lies in column n - r + i, and its unstored 1 in row m - r + i.",
    entry="geqlf",
    operands=(
        _matrix("L on and below the diagonal that ends in the last corner, and reflectors above"),
        _TAU,
    ),
    cluster=None,
)

ROUTINES = (GEQRF, GELQF, GEQLF)
