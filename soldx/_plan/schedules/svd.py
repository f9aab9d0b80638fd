"""Schedules for gesvd: one thread's registers, or a schedule for each phase of a team."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..._routines.svd import rotated_rows
from ..._routines.workspace import Region, Workspace
from ..model import Schedule, Setting, Work, ceil_div, total
from . import bidiagonal_qr, bidiagonalisation, general, jacobi_svd, reflection
from .tile import POWERS

GRIDS_FOR_A_TEAM = 2
MAX_FORMED_ROWS = 8  # for each lane; the text grows with their square


def _cost(work: Work) -> float:
    return work.issued + work.latency / 8


def _left_columns(setting: Setting) -> int:
    """Of the factor on the longer side."""
    spec = setting.spec
    is_full = (spec.jobu if spec.m >= spec.n else spec.jobvt) == "all_vectors"
    return max(spec.m, spec.n) if is_full else min(spec.m, spec.n)


def _scratch(setting: Setting, team: int, *more: Region) -> Workspace:
    assert setting.spec.routine.workspace
    return Workspace((*setting.spec.routine.workspace(setting.spec), *more), 16, team < WARP)


def _in_registers(setting: Setting, reducing: Schedule) -> Iterator[Schedule]:
    spec = setting.spec
    order, rows = sorted((spec.m, spec.n))
    held = sum(rotated_rows(spec)) * order + rows * (_left_columns(setting) - order)
    for schedule in bidiagonal_qr.in_registers(setting, order, held):
        yield replace(
            schedule,
            registers=max(schedule.registers, reducing.registers),
            work=total(schedule.work, *[reducing.work] * (1 + spec.has_vectors)),
            workspace=Workspace(()),
        )


def _bisection(setting: Setting, team: int) -> Work:
    spec = setting.spec
    order = min(spec.m, spec.n)
    rounds = ceil_div(order, 4 * team)
    bits, step, wait = (28, 8, 45) if spec.precision == "f32" else (59, 8, 90)
    steps = bits * rounds * (order + 2)
    arithmetic = steps * ceil_div(order, rounds * team) * step
    return Work(arithmetic * bidiagonal_qr.real_share(setting), steps, steps * wait)


def _forming(setting: Setting, team: int, registers: int) -> Schedule:
    """The best way for this team to form the larger factor, in about so many registers."""
    spec = setting.spec
    order, rows = sorted((spec.m, spec.n))
    task = reflection.Reflection(rows, _left_columns(setting), order, forms=True)
    slabs = [
        schedule
        for p in POWERS
        for columns in (1, 2, 4, 8)
        if p < 2 * rows and columns <= task.sides and ceil_div(rows, p) <= MAX_FORMED_ROWS
        for schedule in reflection.slabs(setting, task, p, columns)
        if schedule.team == team and schedule.registers <= max(registers, 96)
    ]
    fallback = _in_memory(setting, team)
    return min(slabs, key=lambda schedule: _cost(schedule.work), default=fallback)


def _in_memory(setting: Setting, team: int) -> Schedule:
    """A phase of reflectors in its general form."""
    order, rows = sorted((setting.spec.m, setting.spec.n))
    products = 2 * order**2 * (rows - order / 3)
    rounds = products / team + 8 * order
    return Schedule(
        name="general",
        parameters=(("team", team),),
        tag="{detail}General",
        header="core/loops.cuh",
        team=team,
        registers=48,
        work=Work(4 * rounds, 3 * rounds, 30 * rounds + 1000 * order, rereads=products),
        static_shared=general.reduction_bytes(setting, team),
    )


def _phases(setting: Setting, reducing: Schedule) -> Iterator[Schedule]:
    team, in_tile = reducing.team, reducing.name == "tile"

    def joined(forming_tag: str, iterating_tag: str) -> str:
        return f"{{detail}}SvdPhases<{reducing.tag}, {forming_tag}, {iterating_tag}>"

    base = replace(reducing, header="svd/phases.cuh")
    if not setting.spec.has_vectors:
        base = replace(base, workspace=_scratch(setting, team))
        yield replace(
            base,
            name="tile_bisected" if in_tile else "bisected",
            tag=joined("{detail}General", "{detail}Bisected"),
            work=total(reducing.work, _bisection(setting, team)),
        )
        if team < WARP:
            yield replace(
                base,
                name="tile_serial",
                tag=joined("{detail}General", "{detail}General"),
                work=total(reducing.work, bidiagonal_qr.serial_work(setting, WARP // team)),
            )
        return
    forming = _forming(setting, team, reducing.registers)
    log = bidiagonal_qr.Log(setting, team, bidiagonal_qr.sweeps_to_log(setting))
    yield replace(
        base,
        name="tile_logged" if in_tile else "logged",
        tag=joined(forming.tag, log.tag),
        registers=max(reducing.registers, forming.registers, log.registers),
        work=total(reducing.work, *[forming.work] * len(rotated_rows(setting.spec)), log.work),
        workspace=_scratch(setting, team, Region("log", "room", log.bytes)),
    )


def schedules(setting: Setting) -> Iterator[Schedule]:
    yield from jacobi_svd.schedules(setting)
    by_team: dict[int, list[Schedule]] = {}
    for reducing in sorted(bidiagonalisation.schedules(setting), key=lambda s: _cost(s.work)):
        by_team.setdefault(reducing.team, []).append(reducing)
    for reducing in by_team.pop(1, []):
        yield from _in_registers(setting, reducing)
    # With vectors the grid matters little, and other choices deserve the tuner's time.
    grids = 1 if setting.spec.has_vectors else GRIDS_FOR_A_TEAM
    for reductions in by_team.values():
        for reducing in reductions[:grids]:
            yield from _phases(setting, reducing)
    if max(setting.spec.m, setting.spec.n) > WARP:
        for team in setting.team_sizes:
            yield from _phases(setting, _in_memory(setting, team))
