"""Schedules for gesvd: one thread's registers, or a schedule for each phase of a team."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..._routines.svd import rotated_rows
from ..._routines.workspace import Region, Workspace
from ..model import Effort, PlanRequest, Schedule, ceil_div, total
from . import bidiagonal_qr, bidiagonalisation, general, jacobi_svd, reflection
from .tile import POWERS

GRIDS_FOR_A_TEAM = 2
MAX_FORMED_ROWS = 8  # for each lane; the text grows with their square


def _cost(effort: Effort) -> float:
    return effort.issued + effort.latency / 8


def _left_columns(request: PlanRequest) -> int:
    """Of the factor on the longer side."""
    spec = request.spec
    is_full = (spec.jobu if spec.m >= spec.n else spec.jobvt) == "all_vectors"
    return max(spec.m, spec.n) if is_full else min(spec.m, spec.n)


def _scratch(request: PlanRequest, team: int, *more: Region) -> Workspace:
    assert request.spec.routine.workspace
    return Workspace((*request.spec.routine.workspace(request.spec), *more), 16, team < WARP)


def _in_registers(request: PlanRequest, reducing: Schedule) -> Iterator[Schedule]:
    spec = request.spec
    order, rows = sorted((spec.m, spec.n))
    held = sum(rotated_rows(spec)) * order + rows * (_left_columns(request) - order)
    for schedule in bidiagonal_qr.in_registers(request, order, held):
        yield replace(
            schedule,
            registers=max(schedule.registers, reducing.registers),
            effort=total(schedule.effort, *[reducing.effort] * (1 + spec.has_vectors)),
            workspace=Workspace(()),
            spares_inputs=True,
        )


def _bisection(request: PlanRequest, team: int) -> Effort:
    spec = request.spec
    order = min(spec.m, spec.n)
    rounds = ceil_div(order, 4 * team)
    bits, step, wait = (28, 8, 45) if spec.precision == "f32" else (59, 8, 90)
    steps = bits * rounds * (order + 2)
    arithmetic = steps * ceil_div(order, rounds * team) * step
    return Effort(arithmetic * bidiagonal_qr.real_share(request), steps, steps * wait)


def _forming(request: PlanRequest, team: int, registers: int) -> Schedule:
    """The best way for this team to form the larger factor, in about so many registers."""
    spec = request.spec
    order, rows = sorted((spec.m, spec.n))
    task = reflection.Reflection(rows, _left_columns(request), order, forms=True)
    slabs = [
        schedule
        for p in POWERS
        for columns in (1, 2, 4, 8)
        if p < 2 * rows and columns <= task.sides and ceil_div(rows, p) <= MAX_FORMED_ROWS
        for schedule in reflection.slabs(request, task, p, columns)
        if schedule.team == team and schedule.registers <= max(registers, 96)
    ]
    fallback = _in_memory(request, team)
    return min(slabs, key=lambda schedule: _cost(schedule.effort), default=fallback)


def _in_memory(request: PlanRequest, team: int) -> Schedule:
    """A phase of reflectors in its general form."""
    order, rows = sorted((request.spec.m, request.spec.n))
    products = 2 * order**2 * (rows - order / 3)
    rounds = products / team + 8 * order
    return Schedule(
        name="general",
        parameters=(("team", team),),
        tag="{detail}General",
        header="core/loops.cuh",
        team=team,
        registers=48,
        effort=Effort(4 * rounds, 3 * rounds, 30 * rounds + 1000 * order, rereads=products),
        static_shared=general.reduction_bytes(request, team),
    )


def _phases(request: PlanRequest, reducing: Schedule) -> Iterator[Schedule]:
    team, in_tile = reducing.team, reducing.name == "tile"

    def joined(forming_tag: str, iterating_tag: str) -> str:
        return f"{{detail}}SvdPhases<{reducing.tag}, {forming_tag}, {iterating_tag}>"

    base = replace(reducing, header="svd/phases.cuh")
    if not request.spec.has_vectors:
        base = replace(base, workspace=_scratch(request, team), spares_inputs=in_tile)
        yield replace(
            base,
            name="tile_bisected" if in_tile else "bisected",
            tag=joined("{detail}General", "{detail}Bisected"),
            effort=total(reducing.effort, _bisection(request, team)),
        )
        if team < WARP:
            yield replace(
                base,
                name="tile_serial",
                tag=joined("{detail}General", "{detail}General"),
                effort=total(reducing.effort, bidiagonal_qr.serial_effort(request, WARP // team)),
            )
        return
    forming = _forming(request, team, reducing.registers)
    log = bidiagonal_qr.Log(request, team, bidiagonal_qr.sweeps_to_log(request))
    yield replace(
        base,
        name="tile_logged" if in_tile else "logged",
        tag=joined(forming.tag, log.tag),
        registers=max(reducing.registers, forming.registers, log.registers),
        effort=total(
            reducing.effort, *[forming.effort] * len(rotated_rows(request.spec)), log.effort
        ),
        workspace=_scratch(request, team, Region("log", "room", log.bytes)),
    )


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    yield from jacobi_svd.schedules(request)
    by_team: dict[int, list[Schedule]] = {}
    for reducing in sorted(bidiagonalisation.reductions(request), key=lambda s: _cost(s.effort)):
        by_team.setdefault(reducing.team, []).append(reducing)
    for reducing in by_team.pop(1, []):
        yield from _in_registers(request, reducing)
    # With vectors the grid matters little, and other choices deserve the tuner's time.
    grids = 1 if request.spec.has_vectors else GRIDS_FOR_A_TEAM
    for reductions in by_team.values():
        for reducing in reductions[:grids]:
            yield from _phases(request, reducing)
    if max(request.spec.m, request.spec.n) > WARP:
        for team in request.team_sizes:
            yield from _phases(request, _in_memory(request, team))
