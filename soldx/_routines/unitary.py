"""Forming and applying the Q of a QR, LQ or QL factorisation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from .record import ANY, REFLECTORS_FIT, Operand, Problem, Routine, Rule, acted_on, taus


class _Factorisation(NamedTuple):
    suffix: str
    unblocked_suffix: str
    product: str
    end: str  # of the matrix, at which the reflectors lie
    row_wise: bool = False

    @property
    def source(self) -> str:
        return f"ge{self.suffix}f"

    @property
    def lines(self) -> str:
        return "rows" if self.row_wise else "columns"


_FACTORISATIONS = (
    _Factorisation("qr", "2r", "H(1) ... H(k)", "first"),
    _Factorisation("lq", "l2", "H(k)' ... H(1)'", "first", row_wise=True),
    _Factorisation("ql", "2l", "H(k) ... H(1)", "last"),
)
_TAU = taus("tau", "in", lambda p: (p.k,), "k factors of the reflectors")
_TALL = Rule(lambda p: p.m >= p.n >= p.k, "forms n columns from k reflectors, so needs m >= n >= k")
_WIDE = Rule(lambda p: p.n >= p.m >= p.k, "forms m rows from k reflectors, so needs n >= m >= k")


def _forming_flops(p: Problem) -> float:
    return 4 * p.m * p.n * p.k - 2 * (p.m + p.n) * p.k**2 + 4 * p.k**3 / 3


def _forming(of: _Factorisation) -> Routine:
    return Routine(
        name=f"ung{of.suffix}",
        summary=f"Forms the {of.end} {'m' if of.row_wise else 'n'} {of.lines} of Q = {of.product}, "
        f"from the reflectors of {of.source}.",
        sizes="Size(m, n, k), the shape of A and the number of reflectors",
        header="householder/unitary.cuh",
        entry=f"ung{of.suffix}",
        operands=(
            Operand(
                "a",
                "io",
                lambda p: (p.m, p.n),
                f"m x n, with the reflectors in its {of.end} k {of.lines}; replaced by Q",
                mirrored=lambda p: of.row_wise,
            ),
            _TAU,
        ),
        flops=_forming_flops,
        rules=(_WIDE if of.row_wise else _TALL,),
        uses_k=True,
        method="reflection",
        driver="unitary" if of.end == "first" else None,
    )


def _applying(of: _Factorisation) -> Routine:
    return Routine(
        name=f"unm{of.suffix}",
        summary=f"Applies Q = {of.product} from {of.source}: C <- op(Q) C (left, of order q = m) "
        "or C op(Q) (right, q = n).",
        sizes="Size(m, n, k), the shape of C and the number of reflectors",
        header="householder/unitary.cuh",
        entry=f"unm{of.suffix}",
        operands=(
            Operand(
                "a",
                "in",
                lambda p: (p.k, p.order) if of.row_wise else (p.order, p.k),
                f"{'k x q' if of.row_wise else 'q x k'}, the {of.end} k {of.lines} of the result "
                f"of {of.source}",
                mirrored=lambda p: of.row_wise,
            ),
            _TAU,
            acted_on("c"),
        ),
        flops=lambda p: 2 * p.m * p.n * p.k * (2 - p.k / p.order),
        options={"side": ANY, "transpose": ANY},
        rules=(REFLECTORS_FIT,),
        uses_k=True,
        method="reflection",
        driver="unitary" if of.end == "first" else None,
    )


def _under_every_name(routine: Routine, of: _Factorisation) -> Iterator[Routine]:
    """LAPACK's blocked and unblocked names have one contract, so the plan chooses the method."""
    action = routine.name[2]
    for suffix in of.suffix, of.unblocked_suffix:
        yield replace(routine, name=f"un{action}{suffix}")
        yield replace(routine, name=f"or{action}{suffix}", types=("real",))


ROUTINES = tuple(
    routine
    for make in (_forming, _applying)
    for factorisation in _FACTORISATIONS
    for routine in _under_every_name(make(factorisation), factorisation)
)
