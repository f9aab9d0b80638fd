"""Schedules for hetrd: heev's reductions, keeping their reflectors (templates/eigen/kept.cuh)."""

from collections.abc import Iterator

from ..model import Effort, PlanRequest, Schedule, total
from . import tridiagonalisation
from .general import reduction_bytes
from .scattering import scattering
from .tile import MAX_TILE_REGISTERS, with_fetching

REFLECTOR = 25  # instructions that make one over the whole range, and report it
SLOT_COLUMN = 200  # instructions in the text of each, beside its products


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    n = request.spec.m
    if (held := (n * (n + 1) // 2 + n) * request.words) <= MAX_TILE_REGISTERS:
        yield Schedule(
            name="thread",
            parameters=(),
            tag="{detail}KeptByThread",
            header="eigen/kept.cuh",
            team=1,
            registers=28 + held,
            effort=Effort(2 * n**3 / 3 + 3 * n * n + 2 * REFLECTOR * n, 0, 150 * n),
        )
    for tile in tridiagonalisation.fitting_tiles(request, least_team=2):
        room = tridiagonalisation.exchange_bytes(request, tile)
        keeping = Effort(n * (REFLECTOR + tile.slot_rows), 3 * n, 50 * n)
        steps = total(tridiagonalisation.effort(request, tile), keeping)
        text = tridiagonalisation.products_in_text(request, tile) + SLOT_COLUMN * tile.slot_cols
        yield Schedule(
            name="tile",
            parameters=(("p", tile.p), ("q", tile.q)),
            tag=f"{{detail}}KeptInTile<{tile.p}, {tile.q}, {room}>",
            header="eigen/kept.cuh",
            team=tile.team,
            registers=tridiagonalisation.registers(request, tile),
            effort=total(
                with_fetching(steps, text, tile.team), scattering(request, tile.patch, n * n)
            ),
            patches=(tile.patch,),
            static_shared=room + reduction_bytes(request, tile.team),
        )
