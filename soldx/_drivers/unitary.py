"""Forms or applies the Q of a large QR or LQ factorisation, by blocks of reflectors."""

from collections.abc import Iterator
from typing import NamedTuple

from .._plan.launches import Launch, Target
from .._spec import Spec
from .copies import copy, extend_by_identity
from .driver import Operands
from .matrices import scratch
from .products import apply_reflectors, block_widths


class Blocks(NamedTuple):
    width: int

    @property
    def label(self) -> str:
        return f"width={self.width}"


def _order(spec: Spec) -> int:
    a = spec.arguments[0]
    return a.cols if a.mirrored else a.rows


def variants(spec: Spec, count: int, target: Target) -> list[Blocks]:
    return list(map(Blocks, block_widths(_order(spec), spec.dtype, target))) if spec.k else []


def is_faster(spec: Spec, count: int, schedule: str, by_rows: bool) -> bool:
    return min(spec.m, spec.n, spec.k) >= 32 and spec.m * spec.n * spec.dtype.itemsize > 192 << 10


def launches(spec: Spec, operands: Operands, blocks: Blocks, target: Target) -> Iterator[Launch]:
    a, is_row_wise = operands.read["a"], spec.arguments[0].mirrored
    given = (a.adjoint() if is_row_wise else a).block(0, 0, _order(spec), spec.k)
    v = scratch("reflectors", a.dtype, a.count, given.rows, given.cols)
    yield copy(v, given)
    if is_formed := "c" not in operands.written:
        c, adjoint = operands.written["a"], False
        c = c.adjoint() if is_row_wise else c
        yield extend_by_identity(c, 0)
    else:
        yield from operands.in_place("c")
        c, is_right = operands.written["c"], spec.side == "right"
        adjoint = is_row_wise ^ is_right ^ (spec.transpose != "non_transposed")
        c = c.adjoint() if is_right else c
        c = c.adjoint().transposed() if spec.transpose == "transposed" else c
    tau = operands.read["tau"]
    yield from apply_reflectors(v, tau, c, target, adjoint, blocks.width, is_formed)
