"""Values without vectors in two phases: teams reduce a block's matrices in turn, and then each
thread iterates on one of them (templates/eigen/lanes.cuh, eigen/tile.cuh and svd/lanes.cuh)."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..._routines.workspace import ROOM_ALIGNMENT
from ..model import Effort, PlanRequest, Schedule, SecondPhase, ceil_div, total
from . import bidiagonal_qr, bidiagonalisation, hermitian_eigen, tridiagonalisation
from . import tridiagonal_eigen as band
from .general import diagonals_workspace, reduction_bytes

ORDERS = range(3, 129)  # beyond them, the diagonals leave room for too few blocks
LOAD = Effort(0, 0, 800)  # nothing hides the wait for a round's matrices
GRIDS_FOR_A_TEAM = 2


def _eigenvalues(request: PlanRequest) -> Iterator[Schedule]:
    second = SecondPhase("{detail}IterateOnTridiagonal", band.iteration(request, 1, 0, 4))
    for reducing in tridiagonalisation.schedules(request, bisects=False):
        yield replace(reducing, effort=total(LOAD, reducing.effort), second_phase=second)
    in_effort = request.embedded  # where static shared memory is scarce
    for team in band.teams(request):
        for held in hermitian_eigen.held_lengths(request, team):
            room = hermitian_eigen.scratch_bytes(request, team, held)
            reduction = hermitian_eigen.reduction(request, team, ceil_div(request.spec.m, team))
            yield Schedule(
                name="rows_then_lanes",
                parameters=(("team", team), ("held", held)),
                tag=f"{{detail}}TridiagonaliseRows<{held}, {room}, {str(in_effort).lower()}>",
                header="eigen/lanes.cuh",
                team=team,
                registers=hermitian_eigen.row_registers(request, team, held),
                effort=total(LOAD, reduction),
                static_shared=reduction_bytes(request, team) + (0 if in_effort else room),
                workspace=diagonals_workspace(request, (room - ROOM_ALIGNMENT) * in_effort),
                second_phase=second,
                spares_inputs=True,
            )


def _singular_values(request: PlanRequest) -> Iterator[Schedule]:
    dqds = bidiagonal_qr.by_dqds(request)
    second = SecondPhase(
        f"{{detail}}IterateOnBidiagonal<{dqds.tag if dqds else '{detail}General'}>",
        dqds.effort if dqds else bidiagonal_qr.serial_effort(request, WARP),
    )
    by_team: dict[int, list[Schedule]] = {}
    for reducing in bidiagonalisation.reductions(request):
        if reducing.team > 1:
            by_team.setdefault(reducing.team, []).append(reducing)
    for grids in by_team.values():
        grids.sort(key=lambda grid: grid.effort.issued)
        for reducing in grids[:GRIDS_FOR_A_TEAM]:
            yield replace(
                reducing,
                name="tile_then_lanes",
                tag=f"{{detail}}BidiagonaliseOnly<{reducing.tag}>",
                header="svd/lanes.cuh",
                registers=max(reducing.registers, dqds.registers if dqds else 0),
                effort=total(LOAD, reducing.effort),
                workspace=diagonals_workspace(request),
                second_phase=second,
                spares_inputs=True,
            )


_OF_METHOD = {"hermitian_eigen": _eigenvalues, "svd": _singular_values}


def schedules(request: PlanRequest, method: str) -> Iterator[Schedule]:
    spec = request.spec
    if method in _OF_METHOD and not spec.has_vectors and min(spec.m, spec.n) in ORDERS:
        yield from _OF_METHOD[method](request)
