"""What every schedule for LU counts of a problem, and of one step of elimination."""

from ..._architectures import WARP
from ..model import Effort, PlanRequest, round_up
from .register_caps import THREE_WARPS, cap_for

MAX_RIDING_SIDES = 8  # right-hand sides that may share the tile with the matrix
MAX_SLOT_ROWS = 6  # of a thread that keeps a predicate for each


def swaps(request: PlanRequest) -> bool:
    return any(argument.operand.role == "pivots" for argument in request.spec.arguments)


def step_count(request: PlanRequest) -> int:
    return min(request.spec.m, request.spec.n)


def sides(request: PlanRequest) -> int:
    return request.spec.k * request.spec.routine.uses_k


def riding_sides(request: PlanRequest) -> int:
    count = sides(request)
    return count if count <= MAX_RIDING_SIDES and not request.spec.is_transposed else 0


def instructions(request: PlanRequest, count: float) -> float:
    """Integer and control instructions, in the multiply-adds on elements that Effort counts."""
    spec = request.spec
    return count / (4 if spec.is_complex else 1) / (2 if spec.precision == "f64" else 1)


def pivot_step(request: PlanRequest, p: int, slot_rows: float) -> Effort:
    """Finding a pivot among p lanes, and dividing by it."""
    double = request.spec.precision == "f64"
    passes = (3 if double else 2) * swaps(request)
    exchanges = passes * {WARP: 1, WARP // 2: 2}.get(p, p.bit_length() - 1)
    chain = 1 if p >= WARP // 2 else p.bit_length() - 1
    return Effort(
        instructions(request, (40 if double else 22) + slot_rows * (3 + 7 * passes) + exchanges),
        exchanges / request.words,
        (150 if double else 80) + passes * (35 * chain + 10),
    )


def shared_row_bytes(request: PlanRequest, cols: int) -> int:
    return 2 * round_up(cols * request.spec.dtype.itemsize, 16) + 16


def total_of(*parts: Effort) -> Effort:
    """Without rereads: lu_panels counts what a blocked LU reads again on its own."""
    return Effort(
        sum(part.arithmetic for part in parts),
        sum(part.exchanges for part in parts),
        sum(part.latency for part in parts),
    )


def block_cap(registers: int, team: int) -> int:
    """Keeps the compiler from trading a resident block for registers that it does not need."""
    return cap_for(registers) if team > WARP and 80 < registers <= THREE_WARPS else 0
