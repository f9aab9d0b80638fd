"""Values without vectors in two phases: teams reduce a block's matrices in turn, and then each
thread iterates on one of them (templates/eigen/lanes.cuh, eigen/tile.cuh and svd/lanes.cuh)."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..._routines.workspace import ROOM_ALIGNMENT
from ..model import Schedule, SecondPhase, Setting, Work, ceil_div, total
from . import bidiagonal_qr, bidiagonalisation, hermitian_eigen, tridiagonalisation
from . import tridiagonal_eigen as band
from .general import diagonals_workspace, reduction_bytes

ORDERS = range(3, 129)  # beyond them, the diagonals leave room for too few blocks
LOAD = Work(0, 0, 800)  # nothing hides the wait for a round's matrices
GRIDS_FOR_A_TEAM = 2


def _eigenvalues(setting: Setting) -> Iterator[Schedule]:
    second = SecondPhase("{detail}IterateOnTridiagonal", band.iteration(setting, 1, 0, 4))
    for reducing in tridiagonalisation.schedules(setting, bisects=False):
        yield replace(reducing, work=total(LOAD, reducing.work), second_phase=second)
    in_work = setting.embedded  # where static shared memory is scarce
    for team in band.teams(setting):
        for held in hermitian_eigen.held_lengths(setting, team):
            room = hermitian_eigen.scratch_bytes(setting, team, held)
            reduction = hermitian_eigen.reduction(setting, team, ceil_div(setting.spec.m, team))
            yield Schedule(
                name="rows_then_lanes",
                parameters=(("team", team), ("held", held)),
                tag=f"{{detail}}TridiagonaliseRows<{held}, {room}, {str(in_work).lower()}>",
                header="eigen/lanes.cuh",
                team=team,
                registers=hermitian_eigen.row_registers(setting, team, held),
                work=total(LOAD, reduction),
                static_shared=reduction_bytes(setting, team) + (0 if in_work else room),
                workspace=diagonals_workspace(setting, (room - ROOM_ALIGNMENT) * in_work),
                second_phase=second,
            )


def _singular_values(setting: Setting) -> Iterator[Schedule]:
    dqds = bidiagonal_qr.by_dqds(setting)
    second = SecondPhase(
        f"{{detail}}IterateOnBidiagonal<{dqds.tag if dqds else '{detail}General'}>",
        dqds.work if dqds else bidiagonal_qr.serial_work(setting, WARP),
    )
    by_team: dict[int, list[Schedule]] = {}
    for reducing in bidiagonalisation.schedules(setting):
        if reducing.team > 1:
            by_team.setdefault(reducing.team, []).append(reducing)
    for grids in by_team.values():
        grids.sort(key=lambda grid: grid.work.issued)
        for reducing in grids[:GRIDS_FOR_A_TEAM]:
            yield replace(
                reducing,
                name="tile_then_lanes",
                tag=f"{{detail}}BidiagonaliseOnly<{reducing.tag}>",
                header="svd/lanes.cuh",
                registers=max(reducing.registers, dqds.registers if dqds else 0),
                work=total(LOAD, reducing.work),
                workspace=diagonals_workspace(setting),
                second_phase=second,
            )


_OF_METHOD = {"hermitian_eigen": _eigenvalues, "svd": _singular_values}


def schedules(setting: Setting, method: str) -> Iterator[Schedule]:
    spec = setting.spec
    if method in _OF_METHOD and not spec.has_vectors and min(spec.m, spec.n) in ORDERS:
        yield from _OF_METHOD[method](setting)
