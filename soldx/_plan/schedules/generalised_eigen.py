"""Schedules for hegv: those of heev, each with others of the same team for the steps around it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from ..._architectures import WARP
from ..._routines import ROUTINES
from ..estimate import CACHE_LINE
from ..model import Effort, PlanRequest, Schedule, total
from . import cholesky, congruence, hermitian_eigen, substitution, two_phases

HEADER = "eigen/congruence.cuh"  # it includes those of every step
# Beside a standard problem in registers, few warps hide the general form's barriers. That counts
# only without a stated execution, where a driver is the alternative.
GENERAL_STALLS = 8
# Along each side of a step's tile. All steps and phases share one kernel's time to compile.
MOST_SLOTS, MOST_SLOTS_IN_TWO_PHASES = 12, 10


def _general(request: PlanRequest, team: int, products: float) -> Schedule:
    stalls = 1 if team == 1 or request.spec.execution else GENERAL_STALLS
    rounds = (products / team + 3 * request.spec.m) * stalls
    # Unless they are staged, a lone thread takes a cache line for each access of a product.
    moved = 3 * CACHE_LINE / request.spec.dtype.itemsize if team == 1 else 1
    effort = Effort(6 * rounds, 4 * rounds, 40 * rounds, rereads=products * moved)
    return Schedule("general", (), "{detail}General", HEADER, team, 40, effort)


def _is_short(request: PlanRequest, schedule: Schedule) -> bool:
    grid = [lanes for name, lanes in schedule.parameters if name in ("p", "q")]
    most = MOST_SLOTS_IN_TWO_PHASES if schedule.second_phase else MOST_SLOTS
    return all(request.spec.m <= lanes * most for lanes in grid)


def _best_of_each_team(
    request: PlanRequest, schedules: Iterable[Schedule], name: str
) -> dict[int, Schedule]:
    fit = (s for s in schedules if s.name == name and _is_short(request, s))
    return {s.team: s for s in sorted(fit, key=lambda s: -s.effort.issued)}


def _for_routine(request: PlanRequest, name: str) -> PlanRequest:
    spec = replace(request.spec, routine=ROUTINES[name], k=request.spec.m)
    return replace(request, spec=spec, by_rows=(request.by_rows[0],) * len(spec.arguments))


def schedules(request: PlanRequest) -> Iterator[Schedule]:
    spec, n = request.spec, request.spec.m
    factors = _best_of_each_team(
        request, cholesky.schedules(_for_routine(request, "potrf")), "registers"
    )
    transforms = _best_of_each_team(request, congruence.schedules(request), "tile")
    solves = {}
    if spec.has_vectors and spec.eig_type != 3:
        solves = _best_of_each_team(
            request, substitution.schedules(_for_routine(request, "trsm")), "slabs"
        )
    in_two_phases = two_phases.schedules(request, "hermitian_eigen")
    for standard in *hermitian_eigen.schedules(request), *in_two_phases:
        team = standard.team
        is_tiled = team in factors and team in transforms
        if not _is_short(request, standard) or (1 < team < WARP and not is_tiled):
            continue
        factor = factors.get(team) or _general(request, team, n**3 / 6)
        transform = transforms.get(team) or _general(request, team, n**3 / 2)
        solve = solves.get(team) or _general(request, team, n**3 / 2 * spec.has_vectors)
        steps, second = (factor, transform, standard, solve), standard.second_phase
        # Each step after the first reads both matrices again.
        between = Effort(0, 0, 1000, rereads=2 * n * n * (CACHE_LINE / 16 if team == 1 else 1))
        registers = max(step.registers for step in steps)
        yield replace(
            standard,
            tag=f"{{detail}}AroundStandard<{', '.join(step.tag for step in steps)}>",
            header=HEADER,
            registers=min(registers, standard.register_cap or registers),
            effort=total(between, *(step.effort for step in steps)),
            patches=transform.patches,
            static_shared=sum(step.static_shared for step in steps),
            second_phase=second and replace(second, tag=f"{{detail}}IfDefinite<{second.tag}>"),
        )
