"""Schedules for the inverse of a general matrix (inverse/matinv_registers.cuh)."""

from collections.abc import Iterator

from ..._architectures import ARCHITECTURES, DEFAULT_SM
from ..._routines.workspace import Workspace
from ..._spec import Spec
from ..model import Effort, PlanRequest, Schedule, total
from .lu_grid import eliminations, register_cap, slabs_after, with_squeezed
from .lu_steps import instructions

MAX_LONE_REGISTERS = 144  # of a matrix in one thread
MAX_ALWAYS_STAGED = 32 << 10  # bytes of a matrix, which any GPU has room for
_HEADER = "inverse/matinv_registers.cuh"


def _alone(request: PlanRequest) -> Iterator[Schedule]:
    n, words = request.spec.m, request.words
    if n * n * words <= MAX_LONE_REGISTERS:
        selections = 2 * words * n**3  # each issues at half the rate of a multiply-add
        others = instructions(request, 2 * selections + 30 * n)
        yield Schedule(
            name="registers",
            parameters=(("p", 1), ("q", 1)),
            tag="{detail}MatinvAlone",
            header=_HEADER,
            team=1,
            registers=24 + (n + 3) * n * words,
            effort=Effort(n**3 + 4 * n * n + others, 0, 60 * n),
            patches=((1, 1),),
            workspace=Workspace(()),
        )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    yield from _alone(request)
    has_room = request.main.elements * request.main.dtype.itemsize <= MAX_ALWAYS_STAGED
    for tile, registers, effort, static in eliminations(request):
        slabs = next(s for s in slabs_after(request, tile, request.spec.m) if s.rounds == 1)
        schedule = Schedule(
            name="grid",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}MatinvGrid<{tile.p}, {tile.q}, {slabs.lanes}>",
            header=_HEADER,
            team=tile.team,
            registers=registers,
            effort=total(effort, slabs.effort.times(0.75)),  # L's inverse is a triangle
            patches=(tile.patch,),
            is_always_staged=has_room,  # the pivots permute its stores
            static_shared=static,
            register_cap=register_cap(registers, tile.team),
            workspace=Workspace(()),
        )
        yield from with_squeezed(request, schedule)


def fits_in_registers(spec: Spec) -> bool:
    """On any GPU, since all have the same registers."""
    return any(schedules(PlanRequest.for_packed(spec, ARCHITECTURES[DEFAULT_SM], by_rows=True)))
