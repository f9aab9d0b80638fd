"""Householder reflectors, singly and in blocks."""

from .record import (
    ANY,
    ONE_LENGTH,
    REFLECTORS_FIT,
    Operand,
    Problem,
    Routine,
    acted_on,
    taus,
)
from .workspace import Region

_PANEL_COLUMNS = 64  # that larfb takes at a time

LARFG = Routine(
    name="larfg",
    summary="Makes the reflector H = I - tau (1; v) (1; v)' for which H' (alpha; x) = (beta; 0). "
    "beta is real, with the sign opposite to that of alpha's real part. If x is 0 and alpha is "
    "real, tau is 0. In `execute`, the increment of x must be positive.",
    sizes="Size(n), which counts alpha",
    header="householder/single.cuh",
    entry="larfg",
    operands=(
        Operand("alpha", "io", lambda p: (), "a scalar; replaced by beta"),
        Operand("x", "io", lambda p: (p.m - 1,), "n - 1; replaced by v", has_increment=True),
        taus("tau", "out", lambda p: (), "a scalar"),
    ),
    flops=lambda p: 3 * p.m,
    rules=(ONE_LENGTH,),
    method="one_pass",
)

LARF = Routine(
    name="larf",
    summary="Applies H = I - tau x x': A <- H A (left) or A H (right). For H', pass the conjugate "
    "of tau. In `execute`, the increment of x may be negative but not 0.",
    sizes="Size(m, n), the shape of A",
    header="householder/single.cuh",
    entry="larf",
    operands=(
        Operand(
            "x",
            "in",
            lambda p: (p.order,),
            "m (left) or n (right), with no implicit 1",
            has_increment=True,
        ),
        taus("tau", "in", lambda p: (), "a scalar; 0 leaves A as it is"),
        acted_on("a"),
    ),
    flops=lambda p: 4 * p.m * p.n,
    options={"side": ANY},
    method="one_pass",
)


def _reflectors(order: str) -> Operand:
    return Operand(
        "v",
        "in",
        lambda p: (p.k, p.order) if p.is_row_wise else (p.order, p.k),
        f"{order} x k (column-wise) or k x {order} (row-wise). Reflector i has its 1 in place i "
        f"(forward) or {order} - k + i (backward); neither that nor its zeros are read",
        mirrored=lambda p: p.is_row_wise,
    )


def _other_extent(problem: Problem) -> int:
    return problem.m if problem.is_right else problem.n


LARFT = Routine(
    name="larft",
    summary="Forms the triangular T of a block reflector H = I - V T V' (column-wise) or "
    "I - V' T V (row-wise). Forward, H = H(1) ... H(k) and T is upper; backward, "
    "H = H(k) ... H(1) and T is lower.",
    sizes="Size(n, k=k), for k reflectors of order n",
    header="householder/compact.cuh",
    entry="larft",
    operands=(
        _reflectors("n"),
        taus("tau", "in", lambda p: (p.k,), "k factors of the reflectors"),
        Operand(
            "t",
            "out",
            lambda p: (p.k, p.k),
            "k x k. The other triangle is left alone by `execute`, and is 0 after a batched call",
            zero_filled=True,
        ),
    ),
    flops=lambda p: p.m * p.k**2 + p.k**3 / 3,
    options={"direct": ANY, "storev": ANY},
    rules=(ONE_LENGTH, REFLECTORS_FIT),
    uses_k=True,
    method="block_reflector",
)

LARFB = Routine(
    name="larfb",
    summary="Applies a block reflector from larft: A <- op(H) A (left, of order q = m) or "
    "A op(H) (right, q = n).",
    sizes="Size(m, n, k), the shape of A and the number of reflectors",
    header="householder/compact.cuh",
    entry="larfb",
    operands=(
        _reflectors("q"),
        Operand("t", "in", lambda p: (p.k, p.k), "k x k, upper (forward) or lower (backward)"),
        acted_on("a"),
    ),
    flops=lambda p: 2 * p.k * _other_extent(p) * (2 * p.order + p.k),
    options={"side": ANY, "transpose": ANY, "direct": ANY, "storev": ANY},
    rules=(REFLECTORS_FIT,),
    uses_k=True,
    method="block_reflector",
    workspace=lambda p: [
        Region("products", "data", 2 * p.k, min(_other_extent(p), _PANEL_COLUMNS))
    ],
)

ROUTINES = (LARFG, LARF, LARFT, LARFB)
